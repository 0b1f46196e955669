//! A demangled template argument, without its scopes, parameter lists and lambdas.

/// Arguments that are inside more lists than this are not read, which keeps the work linear.
pub const DEEPEST: usize = 8;

/// A type, a value or a function.
#[derive(PartialEq)]
pub struct Term<'a> {
    pub name: &'a str,
    pub arguments: Option<Vec<Term<'a>>>,
    /// Whether it is a function, or stands for a lambda in one.
    pub is_function: bool,
    /// The type that the lambda takes first, which is all that tells PyTorch's instances apart.
    pub operand: Option<&'a str>,
}

impl<'a> Term<'a> {
    /// Reads `text`, which is inside `depth` lists.
    pub fn new(text: &'a str, depth: usize) -> Self {
        let text = text.trim();
        let address = text.strip_prefix('&').map(|it| inside(it).map_or(it, |(inner, _)| inner));
        let uncast = text.starts_with('(').then(|| inside(text)).flatten().map(|(_, value)| value);
        let text = address.or(uncast).filter(|it| !it.is_empty()).unwrap_or(text);

        let (mut owner, mut lambda) = (text, None);
        for part in split(text, "::") {
            if part.starts_with("{lambda") || part.starts_with("'lambda") {
                lambda = Some(part);
            } else if lambda.is_none() && !part.starts_with("operator()") {
                owner = part;
            }
        }
        let (name, rest) = owner.split_at(owner.find(['<', '(']).unwrap_or(owner.len()));
        let arguments = rest.starts_with('<').then(|| match inside(rest) {
            Some((list, _)) if depth < DEEPEST => {
                split(list, ",").map(|argument| Self::new(argument, depth + 1)).collect()
            }
            _ => vec![Self::new("…", depth)],
        });
        Self {
            name: name.strip_prefix("void ").unwrap_or(name).trim_start_matches('{').trim_end(),
            is_function: address.is_some() || lambda.is_some(),
            operand: lambda.filter(|_| arguments.is_none()).and_then(operand),
            arguments,
        }
    }

    pub fn arguments(&self) -> &[Self] {
        self.arguments.as_deref().unwrap_or_default()
    }
}

/// `Half` for `{lambda(c10::Half, int)#1}`.
fn operand(lambda: &str) -> Option<&str> {
    let (parameters, _) = inside(&lambda[lambda.find('(')?..])?;
    let unscoped = split(split(parameters, ",").next()?, "::").last()?;
    unscoped.split('<').next().filter(|name| !name.is_empty())
}

fn depth_after(depth: usize, byte: u8) -> usize {
    match byte {
        b'<' | b'(' | b'{' | b'[' => depth + 1,
        b'>' | b')' | b'}' | b']' => depth.saturating_sub(1),
        _ => depth,
    }
}

/// What is in the brackets that `text` begins with, and what follows them.
pub fn inside(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    let end = text.bytes().position(|byte| {
        depth = depth_after(depth, byte);
        depth == 0
    })?;
    (end > 0).then(|| (&text[1..end], &text[end + 1..]))
}

/// Splits at each separator that is outside all brackets.
pub fn split<'a>(text: &'a str, separator: &'static str) -> impl Iterator<Item = &'a str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let (text, mut depth) = (rest?, 0);
        let end = text.bytes().enumerate().position(|(at, byte)| {
            depth = depth_after(depth, byte);
            depth == 0 && text.as_bytes()[at..].starts_with(separator.as_bytes())
        });
        rest = end.map(|end| &text[end + separator.len()..]);
        Some(&text[..end.unwrap_or(text.len())])
    })
}
