//! A track event as it is read from a file, with its strings looked up and its time made absolute.

use std::fmt;

use rocspan_collector::record::{AgentId, Nanos, Stack, Text};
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
    Dict(Args),
}

/// An event's arguments, or the entries of a dictionary.
#[derive(Default)]
pub struct Args {
    pub named: Vec<(Text, Value)>,
    /// Perfetto has a field of its own for this.
    pub stack: Option<Stack>,
}

impl Args {
    fn value(&self, name: &str) -> Option<&Value> {
        self.named.iter().find_map(|(key, value)| (&**key == name).then_some(value))
    }

    pub fn has(&self, name: &str) -> bool {
        self.value(name).is_some()
    }

    /// Perfetto's integers are signed, so those from 2^63 on are stored as negative ones.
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

    pub fn text(&self, name: &str) -> Option<&Text> {
        if let Value::Text(text) = self.value(name)? { Some(text) } else { None }
    }

    /// The entries of a dictionary. One that is missing has none.
    pub fn entries(&self, name: &str) -> &[(Text, Value)] {
        if let Some(Value::Dict(entries)) = self.value(name) { &entries.named } else { &[] }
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
