//! OpenTelemetry's environment variables.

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

    /// Reads `name=value,name=value`, whose values are percent-encoded.
    pub fn pairs(&self) -> Result<Vec<(String, String)>, SettingError> {
        let entries = self.value.split(',').zip(1..).filter(|(text, _)| !text.trim().is_empty());
        let pairs = entries.map(|(text, entry)| match text.split_once('=') {
            Some((name, value)) if !name.trim().is_empty() => {
                Ok((name.trim().to_owned(), decoded(value.trim())))
            }
            _ => Err(SettingError::Pair { variable: self.name.clone(), entry }),
        });
        pairs.collect()
    }
}

/// `text` without its percent-encoding.
pub fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The span that `TRACEPARENT` and `TRACESTATE` name, if it is sampled. By the W3C's rule, a value
/// that is not valid starts a new trace.
pub fn parent_span() -> Option<SpanContext> {
    let parent = traceparent(&variable("TRACEPARENT")?).filter(SpanContext::is_sampled)?;
    let state = variable("TRACESTATE").and_then(|it| it.parse().ok()).unwrap_or_default();
    Some(SpanContext::new(parent.trace_id(), parent.span_id(), parent.trace_flags(), true, state))
}

pub fn or_ignored<T>(parsed: Result<T, SettingError>) -> Option<T> {
    parsed.ok()
}
