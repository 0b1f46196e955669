//! Undoes the interning of strings and the incremental clocks.

use foldhash::HashMap;
use rocspan_collector::record::{Nanos, Text};
use rocspan_protos::trace_packet::SequenceFlags;
use rocspan_protos::{DebugAnnotation, InternedString, TracePacket};

use super::callstacks::Callstacks;
use crate::import::importer::LATEST;
use crate::pftrace::decoded::{Args, DecodedEvent, Value};

/// The state of the current packet sequence. rocspan's files use one at a time.
#[derive(Default)]
pub struct Sequence {
    categories: Strings,
    names: Strings,
    argument_names: Strings,
    strings: Strings,
    callstacks: Callstacks,
    clocks: HashMap<u32, Nanos>,
    /// The category or name of an event that has none.
    empty: Text,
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
            self.callstacks.learn(fresh);
        }
    }

    /// `None` if the packet has no event, or refers to what was never defined.
    pub fn resolve(&mut self, packet: &TracePacket) -> Option<DecodedEvent> {
        let event = packet.track_event.as_ref()?;
        let mut time = packet.timestamp?;
        if let Some(id) = packet.timestamp_clock_id {
            let clock = self.clocks.get_mut(&id)?;
            time = clock.checked_add(time)?;
            *clock = time;
        }
        let text = |known: &Strings, id: Option<u64>| {
            id.map_or(Some(&self.empty), |id| known.get(&id)).cloned()
        };
        let stack = match event.callstack_iid {
            Some(id) => Some(self.callstacks.get(id)?),
            None => None,
        };
        Some(DecodedEvent {
            kind: event.r#type(),
            track: event.track_uuid?,
            time: Some(time).filter(|time| *time <= LATEST)?,
            category: text(&self.categories, event.category_iids.first().copied())?,
            name: text(&self.names, event.name_iid)?,
            args: Args { stack, ..self.args(&event.debug_annotations)? },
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
        Some(Args { named: annotations.iter().map(entry).collect::<Option<_>>()?, stack: None })
    }
}
