//! `--log-level`, with rocprofv3's values.

use std::sync::OnceLock;

use super::closing::say;

/// Variables with these beginnings steer rocspan or the runtimes.
const STEERING: [&str; 6] = ["ROCSPAN_", "OTEL_", "TRACE", "HIP_", "HSA_", "ROCR_"];

static LEVEL: OnceLock<LogLevel> = OnceLock::new();

/// How much a command says.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, clap::ValueEnum)]
pub enum LogLevel {
    /// Only errors
    #[value(alias = "fatal")]
    Error,
    /// Warnings too, and the closing line if records were lost
    Warning,
    /// The closing line too, trace IDs, and a live trace's short summary
    #[default]
    Info,
    /// Also the version, and the names of the variables that steer it
    #[value(aliases = ["env", "config"])]
    Trace,
}

impl LogLevel {
    pub fn set(self) {
        LEVEL.get_or_init(|| self);
        rocspan::otlp::warn_of_variables_with(say);
        if Self::Trace.is_on() {
            let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
            let steers = |name: &String| STEERING.iter().any(|start| name.starts_with(start));
            let names: Vec<_> = names.filter(steers).collect();
            say(format_args!("version {}; variables set: {names:?}", env!("CARGO_PKG_VERSION")));
        }
    }

    pub fn is_on(self) -> bool {
        self <= LEVEL.get().copied().unwrap_or_default()
    }
}
