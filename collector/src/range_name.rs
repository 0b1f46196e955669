//! What the text of a range says: its name, its family, and the W3C traceparents in it.

/// The length of a traceparent: `00-`, the trace, `-`, the span, `-` and the flags.
const LENGTH: usize = 55;
const LABEL: &str = "traceparent";

/// A W3C `traceparent`, which names a span of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Traceparent {
    /// The trace's ID, which is not 0.
    pub trace: u128,
    /// The span's ID, which is not 0.
    pub span: u64,
    /// The lowest bit says that the request is sampled.
    pub flags: u8,
}

impl Traceparent {
    /// From its text, with nothing around it.
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split('-');
        let mut hex = |digits: usize| {
            let field = fields.next().filter(|it| it.len() == digits && !it.starts_with('+'))?;
            u128::from_str_radix(field, 16).ok()
        };
        let (_version, trace, span, flags) =
            (hex(2).filter(|it| *it != 0xff)?, hex(32)?, hex(16)?, hex(2)?);
        (trace != 0 && span != 0).then_some(Self { trace, span: span as u64, flags: flags as u8 })
    }
}

/// The text without its traceparents, so that it is the same for every request; and each of those
/// once.
pub fn split(text: &str) -> (String, Vec<Traceparent>) {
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
    requests.sort_unstable();
    requests.dedup();
    if !requests.is_empty() {
        name = match name.trim_matches(|it: char| it.is_whitespace() || ",;:|".contains(it)) {
            "" if requests.len() == 1 => "request".into(),
            "" => "batch".into(),
            words => words.into(),
        };
    }
    (name, requests)
}

/// `step N` for `step 17`. Digits within a word stay, as in `conv2d`, unless they count
/// steps, as in `iter3`, or are in parentheses, where vLLM gives the sizes of each step.
///
/// ```
/// use rocspan_collector::range_name::without_numbers;
///
/// assert_eq!(without_numbers("conv2d of layer_12"), "conv2d of layer_N");
/// assert_eq!(without_numbers("epoch2 Step40"), "epochN StepN");
/// assert_eq!(without_numbers("generation_32(sq32sk5120)"), "generation_N(sqNskN)");
/// ```
pub fn without_numbers(name: &str) -> String {
    let (mut family, mut depth) = (String::with_capacity(name.len()), 0usize);
    for word in name.split_inclusive(|c: char| !c.is_alphanumeric()) {
        let rest = word.trim_start_matches(|c: char| c.is_ascii_digit());
        let stem = word.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
        let counts = ["step", "iter", "iteration", "epoch", "batch"]
            .iter()
            .any(|it| stem.eq_ignore_ascii_case(it));
        if depth > 0 || counts || !rest.starts_with(char::is_alphanumeric) {
            let mut in_number = false;
            for character in word.chars() {
                let was_in_number = std::mem::replace(&mut in_number, character.is_ascii_digit());
                match (was_in_number, in_number) {
                    (_, false) => family.push(character),
                    (false, true) => family.push('N'),
                    (true, true) => {}
                }
            }
        } else {
            family.push_str(word);
        }
        depth =
            (depth + usize::from(word.ends_with('('))).saturating_sub(word.ends_with(')').into());
    }
    family
}

/// Removes the punctuation that stood before a traceparent.
fn trim(text: &str) -> &str {
    text.trim_end_matches(|it: char| it.is_whitespace() || "=:,;|@#\"'[({".contains(it))
}

/// The first traceparent in `text`, and its offset.
fn find(text: &str) -> Option<(usize, Traceparent)> {
    text.match_indices("00-").find_map(|(at, _)| {
        if text.as_bytes().get(at + LENGTH).is_some_and(u8::is_ascii_hexdigit) {
            return None;
        }
        Some((at, Traceparent::parse(text.get(at..at + LENGTH)?)?))
    })
}
