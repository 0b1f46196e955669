//! The requests that the text of a range names.

use opentelemetry::trace::{SpanContext, TraceFlags, TraceState};
use rocspan_collector::range_name::{self, Traceparent};

/// A range's text, taken apart.
#[derive(Debug, PartialEq)]
pub struct RangeText {
    /// The text without its traceparents, so that it is the same for every request.
    pub name: String,
    /// The requests that are sampled. The others have no trace to be in.
    pub requests: Vec<SpanContext>,
    /// Whether the text names only one request.
    pub single: bool,
}

impl RangeText {
    pub fn new(text: &str) -> Self {
        let (name, named) = range_name::split(text);
        let single = named.len() == 1;
        let requests = named.into_iter().map(context).filter(SpanContext::is_sampled).collect();
        Self { name, requests, single }
    }
}

/// Parses a W3C `traceparent` value.
pub fn traceparent(text: &str) -> Option<SpanContext> {
    Traceparent::parse(text).map(context)
}

fn context(Traceparent { trace, span, flags }: Traceparent) -> SpanContext {
    SpanContext::new(trace.into(), span.into(), TraceFlags::new(flags), true, TraceState::NONE)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const A: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    const B: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-03";

    fn read(text: &str) -> (String, usize) {
        let found = RangeText::new(text);
        (found.name, found.requests.len())
    }

    #[test]
    fn one_is_found_however_it_is_written() {
        for text in [
            format!("decode {A}"),
            format!("decode traceparent={A}"),
            format!("decode [Traceparent: {}]", A.to_uppercase()),
            format!("decode {{'traceparent': '{A}'}}"),
            format!("{A} decode"),
            format!("decode {A},{A}"),
        ] {
            assert_eq!(read(&text), ("decode".into(), 1), "{text}");
        }
        assert_eq!(read(A), ("request".into(), 1));
    }

    #[test]
    fn a_batch_has_several() {
        assert_eq!(read(&format!("step ['{A}', '{B}'] of 8")), ("step of 8".into(), 2));
        let with_unsampled = RangeText::new(&format!("{A} {}", B.replace("-03", "-00")));
        assert!(!with_unsampled.single && with_unsampled.requests.len() == 1);
    }

    #[test]
    fn what_only_looks_like_one_stays_text() {
        let zero = format!("00-{}-b7ad6b7169203331-01", "0".repeat(32));
        for text in [&zero, &A[..54], &format!("{A}0"), " 100-200, ", ""] {
            assert_eq!(read(text), (text.into(), 0));
        }
    }

    proptest! {

        #[test]
        fn any_text_around_one_leaves_it_found(before in "(00-|\\PC){0,30}", after in "(00-|\\PC){0,60}") {
            prop_assert_eq!(read(&format!("{before}{A} {after}")).1, 1);
        }
    }
}
