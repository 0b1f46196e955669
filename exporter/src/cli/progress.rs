//! A progress bar, drawn only on a terminal.

use std::ops::Range;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const STEPS: u64 = 1000;

/// It is erased when it is dropped.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn new() -> Self {
        let bar = ProgressBar::new(STEPS).with_finish(ProgressFinish::AndClear);
        if let Ok(style) = ProgressStyle::with_template("{msg:8} {bar:40} {percent:>3}% {elapsed}")
        {
            bar.set_style(style);
        }
        Self(bar)
    }

    /// Starts a stage that fills `part` of the bar, and returns what takes its progress.
    pub fn stage(&self, name: &'static str, part: Range<f64>) -> impl Fn(f64) {
        self.0.set_message(name);
        move |done| {
            let share = part.start + (part.end - part.start) * done;
            self.0.set_position((share * STEPS as f64) as u64);
        }
    }
}
