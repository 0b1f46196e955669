//! Undoes the interning of strings and the incremental clocks.

use foldhash::HashMap;
use rocspan_collector::record::{Nanos, Text};
use rocspan_protos::trace_packet::SequenceFlags;
use rocspan_protos::{BuiltinClock, DebugAnnotation, InternedString, TracePacket};

use super::callstacks::Callstacks;
use crate::import::importer::LATEST;
use crate::pftrace::decoded::{Args, DecodedEvent, Value, lossy};
use crate::pftrace::spelling::{Spelling, Words};

/// The state of a packet sequence. rocspan's files use one at a time.
#[derive(Default)]
pub struct Sequence {
    spelling: Spelling,
    categories: Strings,
    names: Strings,
    argument_names: Strings,
    /// The same as they are written, for the keys of dictionaries.
    keys: Strings,
    strings: Strings,
    callstacks: Callstacks,
    clocks: HashMap<u32, Nanos>,
    /// The category or name of an event that has none.
    empty: Text,
}

type Strings = HashMap<u64, Text>;

impl Sequence {
    pub fn new(spelling: Spelling) -> Self {
        Self { spelling, ..Self::default() }
    }

    /// Learns what the packet defines.
    pub fn update(&mut self, packet: &TracePacket) {
        if packet.sequence_flags() & SequenceFlags::SeqIncrementalStateCleared as u32 != 0 {
            *self = Self::new(self.spelling);
        }
        let clocks = packet.clock_snapshot.iter().flat_map(|snapshot| &snapshot.clocks);
        let incremental = clocks.filter(|clock| clock.is_incremental());
        self.clocks.extend(incremental.map(|clock| (clock.clock_id(), clock.timestamp())));
        if let Some(fresh) = &packet.interned_data {
            let learn = |known: &mut Strings, fresh: &[InternedString], words: Words| {
                known.extend(fresh.iter().map(|entry| (entry.iid(), meant(entry.text(), words))));
            };
            let (spelling, verbatim) = (self.spelling, Words::default());
            learn(&mut self.categories, &fresh.event_categories, spelling.categories);
            learn(&mut self.names, &fresh.event_names, verbatim);
            learn(&mut self.argument_names, &fresh.debug_annotation_names, spelling.arguments);
            learn(&mut self.keys, &fresh.debug_annotation_names, verbatim);
            learn(&mut self.strings, &fresh.debug_annotation_string_values, verbatim);
            self.callstacks.learn(fresh);
        }
    }

    /// `None` if the packet has no event, or refers to what was never defined.
    pub fn resolve(&mut self, packet: &TracePacket) -> Option<DecodedEvent> {
        let event = packet.track_event.as_ref()?;
        let mut time = packet.timestamp?;
        if let Some(id) =
            packet.timestamp_clock_id.filter(|id| *id != BuiltinClock::Boottime as u32)
        {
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
        let category = match event.categories.first() {
            Some(written) => meant(written, self.spelling.categories),
            None => text(&self.categories, event.category_iids.first().copied())?,
        };
        let args =
            self.args(&event.debug_annotations, &self.argument_names, self.spelling.arguments)?;
        Some(DecodedEvent {
            kind: event.r#type(),
            track: event.track_uuid?,
            time: Some(time).filter(|time| *time <= LATEST)?,
            category,
            name: event.name.as_deref().map(lossy).or_else(|| text(&self.names, event.name_iid))?,
            args: Args { stack, ..args },
            flows: event.flow_ids.len(),
            real_value: event.double_counter_value,
        })
    }

    fn args(&self, annotations: &[DebugAnnotation], names: &Strings, words: Words) -> Option<Args> {
        let entry = |annotation: &DebugAnnotation| {
            let value = match *annotation {
                DebugAnnotation { int_value: Some(value), .. } => Value::Int(value),
                DebugAnnotation { uint_value: Some(value), .. } => Value::Int(value.cast_signed()),
                DebugAnnotation { pointer_value: Some(value), .. } => Value::Pointer(value),
                DebugAnnotation { double_value: Some(value), .. } => Value::Real(value),
                DebugAnnotation { string_value_iid: Some(id), .. } => {
                    Value::Text(self.strings.get(&id)?.clone())
                }
                DebugAnnotation { string_value: Some(ref text), .. } => Value::Text(lossy(text)),
                _ => Value::Dict(self.args(
                    &annotation.dict_entries,
                    &self.keys,
                    Words::default(),
                )?),
            };
            let name = match &annotation.name {
                Some(written) => meant(written, words),
                None => names.get(&annotation.name_iid?)?.clone(),
            };
            Some((name, value))
        };
        Some(Args { named: annotations.iter().map(entry).collect::<Option<_>>()?, stack: None })
    }
}

fn meant(written: &[u8], words: Words) -> Text {
    words.meant(&String::from_utf8_lossy(written)).into()
}
