//! Undoes the interning of strings and the incremental clocks.

use foldhash::HashMap;
use rocspan_collector::record::{AgentId, Fields, Nanos, Text};
use rocspan_protos::trace_packet::SequenceFlags;
use rocspan_protos::track_event::Type;
use rocspan_protos::{DebugAnnotation, InternedString, TracePacket};

use crate::import::importer::LATEST;

/// A track event, with its strings and its time.
pub struct Drawn {
    pub kind: Type,
    pub track: u64,
    pub time: Nanos,
    pub category: Text,
    pub name: Text,
    pub args: Args,
    /// How many flows leave it.
    pub flows: usize,
    pub real_value: Option<f64>,
}

pub enum Value {
    Int(i64),
    Pointer(u64),
    Real(f64),
    Text(Text),
    Dict(Args),
}

#[derive(Default)]
pub struct Args(pub Vec<(Text, Value)>);

impl Args {
    fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find_map(|(key, value)| (&**key == name).then_some(value))
    }

    /// Perfetto's integers are signed, so those from 2^63 on are stored as negative ones.
    pub fn int<T: TryFrom<u64>>(&self, name: &str) -> Option<T> {
        match self.get(name)? {
            Value::Int(value) => value.cast_unsigned().try_into().ok(),
            Value::Pointer(value) => (*value).try_into().ok(),
            _ => None,
        }
    }

    pub fn agent(&self, name: &str) -> Option<AgentId> {
        self.int(name).map(AgentId)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn text(&self, name: &str) -> Option<Text> {
        if let Value::Text(text) = self.get(name)? { Some(text.clone()) } else { None }
    }

    pub fn entries(&self, name: &str) -> &[(Text, Value)] {
        if let Some(Value::Dict(entries)) = self.get(name) { &entries.0 } else { &[] }
    }

    pub fn fields(&self, name: &str) -> Fields {
        self.entries(name).iter().map(|(name, value)| (name.as_str(), value)).collect()
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::Pointer(value) => write!(f, "{value:#x}"),
            Self::Real(value) => write!(f, "{value}"),
            Self::Text(text) => f.write_str(text),
            Self::Dict(_) => Ok(()),
        }
    }
}

/// Our files have their events on one sequence at a time.
#[derive(Default)]
pub struct Sequence {
    categories: Strings,
    names: Strings,
    argument_names: Strings,
    strings: Strings,
    clocks: HashMap<u32, Nanos>,
    nothing: Text,
}

type Strings = HashMap<u64, Text>;

impl Sequence {
    /// Learns what the packet defines.
    pub fn update(&mut self, packet: &TracePacket) {
        if packet.sequence_flags() & SequenceFlags::SeqIncrementalStateCleared as u32 != 0 {
            *self = Self::default();
        }
        let clocks = packet.clock_snapshot.iter().flat_map(|snapshot| &snapshot.clocks);
        let incremental = clocks.filter(|clock| clock.is_incremental());
        self.clocks.extend(incremental.map(|clock| (clock.clock_id(), clock.timestamp())));
        if let Some(fresh) = &packet.interned_data {
            let learn = |known: &mut Strings, fresh: &[InternedString]| {
                known.extend(fresh.iter().map(|entry| (entry.iid(), entry.text().into())));
            };
            learn(&mut self.categories, &fresh.event_categories);
            learn(&mut self.names, &fresh.event_names);
            learn(&mut self.argument_names, &fresh.debug_annotation_names);
            learn(&mut self.strings, &fresh.debug_annotation_string_values);
        }
    }

    /// `None` if the packet has no event, or refers to what was never defined.
    pub fn resolve(&mut self, packet: &TracePacket) -> Option<Drawn> {
        let event = packet.track_event.as_ref()?;
        let mut time = packet.timestamp?;
        if let Some(id) = packet.timestamp_clock_id {
            let clock = self.clocks.get_mut(&id)?;
            time = clock.checked_add(time)?;
            *clock = time;
        }
        let text = |known: &Strings, id: Option<u64>| {
            id.map_or(Some(&self.nothing), |id| known.get(&id)).cloned()
        };
        Some(Drawn {
            kind: event.r#type(),
            track: event.track_uuid?,
            time: Some(time).filter(|time| *time <= LATEST)?,
            category: text(&self.categories, event.category_iids.first().copied())?,
            name: text(&self.names, event.name_iid)?,
            args: self.args(&event.debug_annotations)?,
            flows: event.flow_ids.len(),
            real_value: event.double_counter_value,
        })
    }

    fn args(&self, annotations: &[DebugAnnotation]) -> Option<Args> {
        let entry = |annotation: &DebugAnnotation| {
            let value = match *annotation {
                DebugAnnotation { int_value: Some(value), .. } => Value::Int(value),
                DebugAnnotation { pointer_value: Some(value), .. } => Value::Pointer(value),
                DebugAnnotation { double_value: Some(value), .. } => Value::Real(value),
                DebugAnnotation { string_value_iid: Some(id), .. } => {
                    Value::Text(self.strings.get(&id)?.clone())
                }
                _ => Value::Dict(self.args(&annotation.dict_entries)?),
            };
            Some((self.argument_names.get(&annotation.name_iid?)?.clone(), value))
        };
        annotations.iter().map(entry).collect::<Option<_>>().map(Args)
    }
}
