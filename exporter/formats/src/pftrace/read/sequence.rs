//! Undoes the interning of strings and the incremental clocks.

use std::sync::Arc;

use foldhash::HashMap;
use rocspan_collector::record::{Nanos, Text};
use rocspan_protos::trace_packet::SequenceFlags;
use rocspan_protos::track_event::Type;
use rocspan_protos::{BuiltinClock, InternedData, InternedString};

use super::callstacks::Callstacks;
use super::packet::{Packet, kind_of};
use crate::import::importer::LATEST;
use crate::import::limits::MAX_NESTING;
use crate::pftrace::decoded::{DecodedEvent, Dictionary, Value, lossy};
use crate::pftrace::spelling::{Spelling, Words};
use crate::pftrace::wire::{Field, key, take_field};
use crate::varint::take_varint;

/// So many bytes of dictionaries are remembered. Decoded, they take some ten times as much.
const MAX_DICTIONARY_BYTES: usize = 1 << 19;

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
    /// By the bytes of their entries: programs repeat whole argument lists.
    dictionaries: HashMap<Box<[u8]>, Arc<Dictionary>>,
    dictionary_bytes: usize,
    /// The category or name of an event that has none.
    empty: Text,
}

/// Interned strings by their IDs, which writers mostly count up from 1.
#[derive(Default)]
struct Strings {
    counted: Vec<Text>,
    others: HashMap<u64, Text>,
}

impl Strings {
    fn insert(&mut self, id: u64, text: Text) {
        let (index, next) = (id.wrapping_sub(1) as usize, self.counted.len());
        match self.counted.get_mut(index) {
            Some(old) => *old = text,
            None if index == next => self.counted.push(text),
            None => _ = self.others.insert(id, text),
        }
    }

    #[inline(always)]
    fn get(&self, id: u64) -> Option<&Text> {
        self.counted.get(id.wrapping_sub(1) as usize).or_else(|| self.others.get(&id))
    }
}

/// An argument's name, as its packet has it.
enum Name<'a> {
    Interned(u64),
    Inline(&'a [u8]),
}

impl Sequence {
    pub fn new(spelling: Spelling) -> Self {
        Self { spelling, ..Self::default() }
    }

    /// Learns what the packet defines.
    #[inline]
    pub fn update(&mut self, packet: &Packet<'_>) {
        if packet.flags & SequenceFlags::SeqIncrementalStateCleared as u32 != 0 {
            *self = Self::new(self.spelling);
        }
        if let Some(snapshot) = packet.more.as_ref().and_then(|it| it.clock_snapshot.as_ref()) {
            let incremental = snapshot.clocks.iter().filter(|clock| clock.is_incremental());
            self.clocks.extend(incremental.map(|clock| (clock.clock_id(), clock.timestamp())));
        }
        if let Some(fresh) = &packet.interned {
            self.learn(fresh);
        }
    }

    fn learn(&mut self, fresh: &InternedData) {
        let learn = |known: &mut Strings, fresh: &[InternedString], words: Words| {
            fresh.iter().for_each(|entry| known.insert(entry.iid(), meant(entry.text(), words)));
        };
        let (spelling, verbatim) = (self.spelling, Words::default());
        learn(&mut self.categories, &fresh.event_categories, spelling.categories);
        learn(&mut self.names, &fresh.event_names, verbatim);
        learn(&mut self.argument_names, &fresh.debug_annotation_names, spelling.arguments);
        learn(&mut self.keys, &fresh.debug_annotation_names, verbatim);
        learn(&mut self.strings, &fresh.debug_annotation_string_values, verbatim);
        self.callstacks.learn(fresh);
    }

    /// `None` if the packet has no event, is damaged, or refers to what was never defined.
    pub fn resolve(&mut self, packet: &Packet<'_>) -> Option<DecodedEvent> {
        let mut event = self.blank();
        self.resolve_into(packet, &mut event).map(|()| event)
    }

    pub fn blank(&self) -> DecodedEvent {
        DecodedEvent::blank(&self.empty)
    }

    /// The same as [`resolve`](Self::resolve), in the memory of an earlier event. An end has no
    /// category or name, and keeps that event's.
    pub fn resolve_into(&mut self, packet: &Packet<'_>, event: &mut DecodedEvent) -> Option<()> {
        let mut rest = packet.event?;
        let (mut track, mut category, mut name) = (None, None, None);
        (event.kind, event.flows, event.real_value) = (Type::Unspecified, 0, None);
        event.time = self.time(packet)?;
        event.args.clear();
        while !rest.is_empty() {
            let Field { key, number, mut bytes } = take_field(&mut rest)?;
            match key {
                key::ANNOTATION => {
                    let (name, value) = self.annotation(bytes, 0)?;
                    match name {
                        Name::Interned(id) => event.args.push(self.argument_names.get(id)?, value),
                        Name::Inline(name) => {
                            event.args.push(&meant(name, self.spelling.arguments), value)
                        }
                    }
                }
                key::TYPE => event.kind = kind_of(number),
                key::TRACK => track = Some(number),
                key::NAME => name = Some(self.names.get(number)?.clone()),
                key::INLINE_NAME => name = Some(lossy(bytes)),
                key::CATEGORY | key::PACKED_CATEGORIES if category.is_none() => {
                    let id = if bytes.is_empty() { number } else { take_varint(&mut bytes)? };
                    category = Some(self.categories.get(id)?.clone());
                }
                key::INLINE_CATEGORY if category.is_none() => {
                    category = Some(meant(bytes, self.spelling.categories));
                }
                key::FLOW => event.flows += 1,
                key::PACKED_FLOWS => event.flows += bytes.len() / size_of::<u64>(),
                key::REAL_COUNTER => event.real_value = Some(f64::from_bits(number)),
                key::CALLSTACK => event.args.stack = Some(self.callstacks.get(number)?),
                _ => {}
            }
        }
        event.track = track?;
        if event.kind != Type::SliceEnd {
            event.category = category.unwrap_or_else(|| self.empty.clone());
            event.name = name.unwrap_or_else(|| self.empty.clone());
        }
        Some(())
    }

    #[inline]
    fn time(&mut self, packet: &Packet<'_>) -> Option<Nanos> {
        let mut time = packet.timestamp?;
        if let Some(id) = packet.clock.filter(|id| *id != BuiltinClock::Boottime as u32) {
            let clock = self.clocks.get_mut(&id)?;
            time = clock.checked_add(time)?;
            *clock = time;
        }
        (time <= LATEST).then_some(time)
    }

    /// An argument, or at a `depth` above 0 an entry of a dictionary.
    #[inline(always)]
    fn annotation<'a>(&mut self, mut rest: &'a [u8], depth: usize) -> Option<(Name<'a>, Value)> {
        let (mut name, mut value) = (None, None);
        while !rest.is_empty() {
            let from_here = rest;
            let Field { key, number, bytes } = take_field(&mut rest)?;
            match key {
                key::ANNOTATION_NAME => name = Some(Name::Interned(number)),
                key::INLINE_ANNOTATION_NAME => name = Some(Name::Inline(bytes)),
                key::INT | key::UINT => value = Some(Value::Int(number.cast_signed())),
                key::POINTER => value = Some(Value::Pointer(number)),
                key::REAL => value = Some(Value::Real(f64::from_bits(number))),
                key::STRING => value = Some(Value::Text(self.strings.get(number)?.clone())),
                key::INLINE_STRING => value = Some(Value::Text(lossy(bytes))),
                key::DICT_ENTRY if value.is_none() => {
                    value = Some(Value::Dict(self.dictionary(from_here, depth + 1)?));
                    if name.is_some() {
                        break;
                    }
                }
                _ => {}
            }
        }
        Some((name?, value.unwrap_or_else(|| Value::Dict(Arc::default()))))
    }

    #[inline(never)]
    fn dictionary(&mut self, fields: &[u8], depth: usize) -> Option<Arc<Dictionary>> {
        if let Some(known) = self.dictionaries.get(fields) {
            return Some(known.clone());
        }
        let (mut rest, mut entries) = (Some(fields).filter(|_| depth < MAX_NESTING)?, Vec::new());
        while !rest.is_empty() {
            if let Field { key: key::DICT_ENTRY, bytes, .. } = take_field(&mut rest)? {
                entries.push(match self.annotation(bytes, depth)? {
                    (Name::Interned(id), value) => (self.keys.get(id)?.clone(), value),
                    (Name::Inline(name), value) => (lossy(name), value),
                });
            }
        }
        if self.dictionary_bytes > MAX_DICTIONARY_BYTES {
            self.dictionaries.clear();
            self.dictionary_bytes = 0;
        }
        self.dictionary_bytes += fields.len();
        let dictionary = Arc::new(Dictionary::new(entries));
        self.dictionaries.insert(fields.into(), dictionary.clone());
        Some(dictionary)
    }
}

fn meant(written: &[u8], words: Words) -> Text {
    words.meant(&String::from_utf8_lossy(written)).into()
}
