//! A track event as it is read from a file, with its strings looked up and its time made absolute.

use std::fmt;
use std::sync::{Arc, OnceLock};

use rocspan_collector::record::{AgentId, Fields, Nanos, Stack, Text};
use rocspan_protos::track_event::Type;

pub struct DecodedEvent {
    pub kind: Type,
    pub track: u64,
    pub time: Nanos,
    pub category: Text,
    pub name: Text,
    pub args: Args,
    /// How many flows start at it.
    pub flows: usize,
    /// The value of a counter event, if it is a floating-point one.
    pub real_value: Option<f64>,
}

impl DecodedEvent {
    /// One to decode into. Any text will do.
    pub fn blank(text: &Text) -> Self {
        let (kind, track, time, args, flows, real_value) = Default::default();
        Self {
            kind,
            track,
            time,
            category: text.clone(),
            name: text.clone(),
            args,
            flows,
            real_value,
        }
    }
}

/// Bytes that are no UTF-8 are replaced.
pub fn lossy(bytes: &[u8]) -> Text {
    (*String::from_utf8_lossy(bytes)).into()
}

/// The value of an argument.
pub enum Value {
    Int(i64),
    Pointer(u64),
    Real(f64),
    Text(Text),
    Dict(Arc<Dictionary>),
}

#[derive(Default)]
pub struct Dictionary {
    entries: Vec<(Text, Value)>,
    fields: OnceLock<Fields>,
}

impl Dictionary {
    pub fn new(entries: Vec<(Text, Value)>) -> Self {
        Self { entries, fields: OnceLock::new() }
    }
}

/// An event's arguments.
#[derive(Default)]
pub struct Args {
    /// The first `len`. The rest are an earlier event's, whose names mostly come again.
    named: Vec<(Text, Value)>,
    len: usize,
    /// For each [`bucket`], where to start looking: from 1, or 0 if no name is in it.
    firsts: [[u8; 8]; 8],
    /// Perfetto has a field of its own for this.
    pub stack: Option<Stack>,
}

/// A kernel is asked for thirty names. For those that are constants, the compiler works this out.
#[inline(always)]
fn bucket(name: &str) -> usize {
    let byte = |byte: Option<&u8>| byte.map_or(0, |byte| usize::from(*byte));
    (5 * name.len() + 3 * byte(name.as_bytes().first()) + byte(name.as_bytes().last())) % 64
}

impl Args {
    #[inline]
    pub fn push(&mut self, name: &Text, value: Value) {
        match self.named.get_mut(self.len) {
            Some((old, place)) if old == name => *place = value,
            Some(entry) => *entry = (name.clone(), value),
            None => self.named.push((name.clone(), value)),
        }
        self.len += 1;
        let first = &mut self.firsts.as_flattened_mut()[bucket(name)];
        if *first == 0 {
            *first = self.len.try_into().unwrap_or(u8::MAX);
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        (self.len, self.firsts, self.stack) = (0, [[0; 8]; 8], None);
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Text, Value)> {
        self.named[..self.len].iter()
    }

    #[inline(always)]
    fn value(&self, name: &str) -> Option<&Value> {
        let first = usize::from(self.firsts.as_flattened()[bucket(name)]).checked_sub(1)?;
        self.named[first..self.len]
            .iter()
            .find_map(|(key, value)| (&**key == name).then_some(value))
    }

    #[inline(always)]
    pub fn has(&self, name: &str) -> bool {
        self.value(name).is_some()
    }

    /// Perfetto's integers are signed, so those from 2^63 on are stored as negative ones.
    #[inline(always)]
    pub fn int<T: TryFrom<u64>>(&self, name: &str) -> Option<T> {
        match self.value(name)? {
            Value::Int(value) => value.cast_unsigned().try_into().ok(),
            Value::Pointer(value) => (*value).try_into().ok(),
            _ => None,
        }
    }

    pub fn agent(&self, name: &str) -> Option<AgentId> {
        self.int(name).map(AgentId)
    }

    pub fn real(&self, name: &str) -> Option<f64> {
        if let Value::Real(value) = self.value(name)? { Some(*value) } else { None }
    }

    #[inline(always)]
    pub fn text(&self, name: &str) -> Option<&Text> {
        if let Value::Text(text) = self.value(name)? { Some(text) } else { None }
    }

    /// The entries of a dictionary. One that is missing has none.
    pub fn entries(&self, name: &str) -> &[(Text, Value)] {
        if let Some(Value::Dict(entries)) = self.value(name) { &entries.entries } else { &[] }
    }

    /// The same as text.
    #[inline]
    pub fn fields(&self, name: &str) -> Fields {
        let Some(Value::Dict(it)) = self.value(name) else { return Fields::default() };
        let new = || it.entries.iter().map(|(name, value)| (name.as_str(), value)).collect();
        it.fields.get_or_init(new).clone()
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::Pointer(value) => write!(f, "{value:#x}"),
            Self::Real(value) => write!(f, "{value}"),
            Self::Text(text) => f.write_str(text),
            Self::Dict(_) => Ok(()),
        }
    }
}
