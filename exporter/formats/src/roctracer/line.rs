//! The kinds of line that roctracer's file plugin writes.

use rocspan_collector::record::{Correlation, Interval, Nanos, Tid};

use crate::import::importer::LATEST;

#[derive(Debug, PartialEq)]
pub enum Line<'a> {
    /// `begin:end pid:tid name(args) = result kernel=name :id`, where all after `)` may be missing.
    Call(CallLine<'a>),
    /// `begin:end device:queue name:id:pid`, or `begin:end async-copy:id:pid`.
    Work { time: Interval, place: Option<(u32, u64)>, name: &'a str, id: Correlation, pid: u32 },
    /// `time pid:tid operation:id:"text"`.
    Marker { time: Nanos, pid: u32, thread: Tid, operation: u8, id: u64, text: &'a str },
    /// It starts as a record does, and goes on otherwise.
    Damaged,
    /// A banner, or the program's own output.
    Other,
}

#[derive(Debug, PartialEq)]
pub struct CallLine<'a> {
    pub time: Interval,
    pub pid: u32,
    pub thread: Tid,
    pub name: &'a str,
    pub args: &'a str,
    pub result: Option<i32>,
    pub kernel: &'a str,
    pub id: Correlation,
}

impl<'a> Line<'a> {
    pub fn parse(line: &'a str) -> Self {
        let (times, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        // So long a number is a time, and no part of what a program prints.
        let long = |time: Nanos| time > 999_999_999;
        match pair::<Nanos, Nanos>(times).filter(|(start, end)| *start.max(end) <= LATEST) {
            Some((start, end)) => {
                let time = Interval::new(start, end);
                let unread = if long(start) { Self::Damaged } else { Self::Other };
                work(time, rest).or_else(|| call(time, rest)).unwrap_or(unread)
            }
            None => marker(times, rest).unwrap_or(Self::Other),
        }
    }

    pub fn pid(&self) -> Option<u32> {
        match self {
            Self::Call(CallLine { pid, .. })
            | Self::Work { pid, .. }
            | Self::Marker { pid, .. } => Some(*pid),
            Self::Damaged | Self::Other => None,
        }
    }
}

fn pair<A: std::str::FromStr, B: std::str::FromStr>(text: &str) -> Option<(A, B)> {
    let (first, second) = text.split_once(':')?;
    Some((first.parse().ok()?, second.parse().ok()?))
}

/// A kernel's name has colons too, so this splits from the right.
fn work(time: Interval, rest: &str) -> Option<Line<'_>> {
    let (rest, pid) = rest.rsplit_once(':')?;
    let (rest, id) = rest.rsplit_once(':')?;
    let (id, pid) = (id.parse().ok()?, pid.parse().ok()?);
    let (place, name) = match rest.split_once(' ') {
        Some((place, name)) => (Some(pair(place)?), name),
        None => (None, Some(rest).filter(|name| *name == "async-copy")?),
    };
    Some(Line::Work { time, place, name, id, pid })
}

fn call(time: Interval, rest: &str) -> Option<Line<'_>> {
    let (who, rest) = rest.split_once(' ')?;
    let (pid, thread) = pair(who)?;
    // Some releases print HSA's IDs in hexadecimal.
    let number = |id: &str| id.parse().or_else(|_| u64::from_str_radix(id, 16)).ok();
    let with_id = rest.rsplit_once(" :").and_then(|(rest, id)| Some((rest, number(id)?)));
    let (rest, id) = with_id.unwrap_or((rest, 0));
    let (name, rest) = rest.split_once('(')?;
    let (rest, kernel) = rest.split_once(") kernel=").map_or((rest, None), |(a, k)| (a, Some(k)));
    let (args, after) = if kernel.is_some() { (rest, "") } else { rest.rsplit_once(')')? };
    let result = after.strip_prefix(" = ").and_then(|result| result.parse().ok());
    let kernel = kernel.unwrap_or_default();
    let is_name = !name.is_empty() && name.bytes().all(|b| b == b'_' || b.is_ascii_alphanumeric());
    is_name.then_some(Line::Call(CallLine { time, pid, thread, name, args, result, kernel, id }))
}

fn marker<'a>(time: &str, rest: &'a str) -> Option<Line<'a>> {
    let time = time.parse().ok().filter(|time| *time <= LATEST)?;
    let (who, rest) = rest.split_once(' ')?;
    let (what, text) = rest.split_once(":\"")?;
    let ((pid, thread), (operation, id)) = (pair(who)?, pair(what)?);
    // A text with a line break goes on in the next line.
    Some(Line::Marker {
        time,
        pid,
        thread,
        operation,
        id,
        text: text.strip_suffix('"').unwrap_or(text),
    })
}

/// Splits `a=1, b={x=2, y=3}` at its outer commas. HSA's arguments have no names.
pub fn arguments(list: &str) -> impl Iterator<Item = (Option<&str>, &str)> {
    let (mut depth, mut quoted) = (0_usize, false);
    let ends_one = move |character| {
        match character {
            '"' => quoted = !quoted,
            '{' | '(' | '[' if !quoted => depth += 1,
            '}' | ')' | ']' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == ',' && depth == 0 && !quoted
    };
    list.split_terminator(ends_one).map(str::trim).map(|argument| {
        let named = argument.split_once('=').filter(|(name, _)| !name.contains(['{', '"', ' ']));
        named.map_or((None, argument), |(name, value)| (Some(name), value))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn arguments_keep_their_inner_commas() {
        let found: Vec<_> = arguments(r#"n={z=1, x=2}, {handle=3}, s="a, }", 4"#).collect();
        let named =
            [(Some("n"), "{z=1, x=2}"), (None, "{handle=3}"), (Some("s"), "\"a, }\""), (None, "4")];
        assert_eq!(found, named);
    }

    #[test]
    fn a_programs_output_is_no_record() {
        for line in ["12:30 lunch (late)", "628584618590744", "0xce5450 agent cpu", "1 2:3 four"] {
            assert_eq!(Line::parse(line), Line::Other, "{line}");
        }
        assert_eq!(
            Line::parse("6503198510997400:6503198759089756 35231:35231 hipMem"),
            Line::Damaged
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(500))]

        #[test]
        fn any_kernel_name_comes_back(name in "[a-z][a-z0-9:<>(), *]{0,20}[a-z)]", id: u64, pid: u32) {
            let time = Interval::new(5, 6);
            let ran = format!("5:6 2:1 {name}:{id}:{pid}");
            prop_assert_eq!(Line::parse(&ran), Line::Work { time, place: Some((2, 1)), name: &name, id, pid });

            let launched = format!("5:6 {pid}:7 hipLaunchKernel(stream=0) kernel={name} :{id}\r\n");
            let (args, kernel) = ("stream=0", &*name);
            let call = CallLine { time, pid, thread: 7, name: "hipLaunchKernel", args, result: None, kernel, id };
            prop_assert_eq!(Line::parse(&launched), Line::Call(call));
        }
    }
}
