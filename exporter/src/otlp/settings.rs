//! OpenTelemetry's environment variables.
//!
//! As its specification asks, a malformed value is warned about and ignored. Addresses and
//! certificates are the exception: without them, data would go where nobody meant it to.

use std::io::{Write, stderr};
use std::sync::{Mutex, OnceLock, PoisonError};

use opentelemetry::trace::SpanContext;
use percent_encoding::percent_decode_str;

use crate::otlp::range_text::traceparent;

/// A setting that cannot be used. No message quotes a value that may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say what the fields are")]
pub enum SettingError {
    /// The receiver's address. Without a `variable`, it is the one that was passed in.
    #[error("{} is not a URL such as http://localhost:4318",
        variable.as_deref().unwrap_or("the OTLP address"))]
    Url { variable: Option<String> },
    #[error("{variable} is not a URL such as http://proxy:3128")]
    Proxy { variable: String },
    #[error("{variable} is `{value}`, and must be {expected}")]
    Value { variable: String, value: String, expected: &'static str },
    #[error("{variable}: entry {entry} is not NAME=VALUE")]
    Pair { variable: String, entry: usize },
    #[error("{variable}: entry {entry} is no valid header")]
    Header { variable: String, entry: usize },
    #[error("cannot use the file that {variable} names: {cause}")]
    File { variable: String, cause: String },
    #[error("{variable}: a client needs both a certificate and a key")]
    IncompleteIdentity { variable: String },
}

static WARN: OnceLock<fn(String)> = OnceLock::new();

/// Has `warn` told of each variable that is ignored, in place of standard error. Only the first
/// call counts.
pub fn warn_of_variables_with(warn: fn(String)) {
    WARN.get_or_init(|| warn);
}

/// The value, or else `None` after a warning. Each signal reads the variables, and only the first
/// to find a fault warns of it.
pub fn or_ignored<T>(parsed: Result<T, SettingError>) -> Option<T> {
    static SAID: Mutex<Vec<SettingError>> = Mutex::new(Vec::new());
    let warn = |error: SettingError| {
        let mut said = SAID.lock().unwrap_or_else(PoisonError::into_inner);
        if !said.contains(&error) {
            let plain: fn(String) = |line| _ = writeln!(stderr(), "rocspan: {line}");
            WARN.get().unwrap_or(&plain)(format!("{error}; it is ignored"));
            said.push(error);
        }
    };
    parsed.map_err(warn).ok()
}

/// Whether `OTEL_SDK_DISABLED` says that nothing is to be sent.
pub fn is_disabled() -> bool {
    let setting = Setting::from_environment("OTEL_SDK_DISABLED");
    setting.and_then(|it| or_ignored(it.flag())).unwrap_or(false)
}

/// A variable's value. By OpenTelemetry's rule, an empty one is not set.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// A variable that is set. Its name is for messages.
pub struct Setting {
    pub name: String,
    pub value: String,
}

impl Setting {
    /// The first of these variables that `lookup` finds.
    pub fn first(
        names: impl IntoIterator<Item = String>,
        lookup: impl Fn(&str) -> Option<String>,
    ) -> Option<Self> {
        names.into_iter().find_map(|name| Some(Self { value: lookup(&name)?, name }))
    }

    pub fn from_environment(name: &str) -> Option<Self> {
        Self::first([name.into()], variable)
    }

    /// The error for a value that is not what was `expected`. It quotes the value.
    pub fn invalid(self, expected: &'static str) -> SettingError {
        SettingError::Value { variable: self.name, value: self.value, expected }
    }

    pub fn flag(self) -> Result<bool, SettingError> {
        self.value.to_ascii_lowercase().parse().map_err(|_| self.invalid("true or false"))
    }

    /// Reads `name=value,name=value`, whose values are percent-encoded.
    pub fn pairs(&self) -> impl Iterator<Item = Result<(String, String), SettingError>> {
        let entries = self.value.split(',').zip(1..).filter(|(text, _)| !text.trim().is_empty());
        entries.map(|(text, entry)| match text.split_once('=') {
            Some((name, value)) if !name.trim().is_empty() => {
                Ok((name.trim().to_owned(), decoded(value.trim())))
            }
            _ => Err(SettingError::Pair { variable: self.name.clone(), entry }),
        })
    }
}

/// `text` without its percent-encoding.
pub fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The span that `TRACEPARENT` and `TRACESTATE` name, if it is sampled. By the W3C's rule, a value
/// that is not valid starts a new trace.
pub fn parent_span() -> Option<SpanContext> {
    let setting = Setting::from_environment("TRACEPARENT")?;
    let parent = traceparent(&setting.value).ok_or_else(|| setting.invalid("a W3C traceparent"));
    let parent = or_ignored(parent).filter(SpanContext::is_sampled)?;
    let read = |it: Setting| it.value.parse().map_err(|_| it.invalid("a W3C tracestate"));
    let state = Setting::from_environment("TRACESTATE").map(read).and_then(or_ignored);
    let state = state.unwrap_or_default();
    Some(SpanContext::new(parent.trace_id(), parent.span_id(), parent.trace_flags(), true, state))
}
