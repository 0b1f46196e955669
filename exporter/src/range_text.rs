//! What the text of a range says: its name, its kind, and the W3C trace contexts in it.

use opentelemetry::trace::{SpanContext, SpanId, TraceFlags, TraceId, TraceState};

/// The length of a traceparent: `00-`, the trace, `-`, the span, `-` and the flags.
const LENGTH: usize = 55;
const LABEL: &str = "traceparent";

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
        let (mut name, mut requests, mut rest) = (String::new(), Vec::new(), text);
        while let Some((at, found)) = find(rest) {
            let before = trim(&rest[..at]);
            let label =
                before.len().checked_sub(LABEL.len()).and_then(|at| before.split_at_checked(at));
            let unlabelled = label.filter(|(_, end)| end.eq_ignore_ascii_case(LABEL));
            name.push_str(unlabelled.map_or(before, |(start, _)| trim(start)));
            requests.push(found);
            rest = rest[at + LENGTH..].trim_start_matches(['"', '\'', ']', ')', '}']);
        }
        name.push_str(rest);
        requests.sort_by_key(|it| (it.trace_id().to_bytes(), it.span_id().to_bytes()));
        requests.dedup();
        let single = requests.len() == 1;
        if !requests.is_empty() {
            name = match name.trim_matches(|it: char| it.is_whitespace() || ",;:|".contains(it)) {
                "" if single => "request".into(),
                "" => "batch".into(),
                words => words.into(),
            };
        }
        requests.retain(SpanContext::is_sampled);
        Self { name, requests, single }
    }
}

/// What a range is called on every run of it: `step N` for `step 17`, and no traceparent.
pub fn kind(text: &str) -> String {
    without_numbers(&RangeText::new(text).name)
}

/// `step N` for `step 17`. Digits within a word, as in `conv2d`, stay.
pub fn without_numbers(name: &str) -> String {
    let words = name.split_inclusive(|c: char| !c.is_alphanumeric()).map(|word| {
        let rest = word.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_number = rest.len() < word.len() && !rest.starts_with(char::is_alphanumeric);
        if is_number { format!("N{rest}") } else { word.into() }
    });
    words.collect()
}

/// Removes the punctuation that stood before a traceparent.
fn trim(text: &str) -> &str {
    text.trim_end_matches(|it: char| it.is_whitespace() || "=:,;|@#\"'[({".contains(it))
}

/// The first traceparent in `text`, and its offset.
fn find(text: &str) -> Option<(usize, SpanContext)> {
    text.match_indices("00-").find_map(|(at, _)| {
        if text.as_bytes().get(at + LENGTH).is_some_and(u8::is_ascii_hexdigit) {
            return None;
        }
        Some((at, traceparent(text.get(at..at + LENGTH)?)?))
    })
}

/// Parses a W3C `traceparent` value.
pub fn traceparent(text: &str) -> Option<SpanContext> {
    let mut fields = text.split('-');
    let mut hex = |digits: usize| {
        let field = fields.next().filter(|it| it.len() == digits && !it.starts_with('+'))?;
        u128::from_str_radix(field, 16).ok()
    };
    let (_version, trace, span, flags) =
        (hex(2).filter(|it| *it != 0xff)?, hex(32)?, hex(16)?, hex(2)?);
    let (trace, span) = (TraceId::from(trace), SpanId::from(span as u64));
    let found = SpanContext::new(trace, span, TraceFlags::new(flags as u8), true, TraceState::NONE);
    found.is_valid().then_some(found)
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
