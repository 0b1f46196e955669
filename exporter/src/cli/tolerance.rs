//! What becomes of an output that the machine or its environment does not allow.

use rocspan::otlp::SettingError;

use super::closing;

/// A job must not fail for a port that is busy, or for a variable that was meant for its program.
#[derive(Clone, Copy)]
pub struct Tolerance {
    /// There is a program to run. Otherwise such a fault is an error.
    pub goes_on: bool,
}

impl Tolerance {
    /// Says what went wrong and what the `effect` is, if the run goes on without it.
    pub fn of<T>(self, tried: anyhow::Result<T>, effect: &str) -> anyhow::Result<Option<T>> {
        let is_typo = |error: &anyhow::Error| {
            error.downcast_ref() == Some(&SettingError::Url { variable: None })
        };
        match tried {
            Err(error) if self.goes_on && !is_typo(&error) => {
                closing::say(format_args!("error: {error:#}; {effect}, and the program runs"));
                Ok(None)
            }
            tried => tried.map(Some),
        }
    }
}
