//! Encodes packets, with interned strings and incremental times. It knows nothing of GPUs.
//!
//! Track events are most of a file, so they are laid out here by hand, with what varies from one
//! to the next side by side, which is what compresses best. All else goes through prost.

mod callstacks;

use callstacks::Callstacks;
use foldhash::HashMap;
use prost::Message;
use prost::encoding::encoded_len_varint;
use rocspan_collector::record::{Fields, Nanos, Stack, Text};
use rocspan_protos::clock_snapshot::Clock;
use rocspan_protos::trace_packet::SequenceFlags;
use rocspan_protos::track_event::Type;
use rocspan_protos::{
    BuiltinClock, ClockSnapshot, InternedData, InternedString, ProcessTree, TracePacket,
    TrackDescriptor, process_tree,
};

use super::spelling::Spelling;
use super::wire::key;
use crate::varint::put_varint;

/// A track ID that the encoder never hands out. Its own follow it.
pub const RESERVED_TRACK: u64 = 1;
/// The sequence of descriptors and wall-clock readings. Events are on others, since Perfetto would
/// ascribe them to any thread that their own sequence had described.
const PLAIN_SEQUENCE: u32 = 1;
/// A sequence may have clocks of its own, with these IDs and the next 63.
const FIRST_CLOCK: usize = 64;
const CLOCKS: usize = 64;
/// A sequence that has interned this much gives way to a new one, which bounds our memory.
const MAX_INTERNED_BYTES: usize = 8 << 20;
/// The same for stacks. One step of a large model may have tens of thousands.
const MAX_STACK_BYTES: usize = 32 << 20;
/// About what an interned string takes beyond its text.
const BYTES_PER_ENTRY: usize = 48;
/// A sequence with this many event names also gives way, as they are then mostly names that never
/// repeat, such as `step 17`. It may have more if it has much else that would be interned again.
const MANY_NAMES: usize = 1 << 12;
/// The names lie side by side in the binary, so their addresses seldom collide in so many places.
const FIXED_NAMES: usize = 2048;
/// About how many more bytes an absolute time takes than an incremental one.
const ABSOLUTE_BYTES: usize = 4;

/// A track, and which clock its events use. Times on one clock should seldom go backwards.
#[derive(Clone, Copy)]
pub struct Slot {
    pub track: u64,
    pub clock: usize,
}

impl Slot {
    /// The same track on another clock, for instants, whose times need not follow the slices'.
    pub fn for_points(self) -> Self {
        Self { clock: self.clock + CLOCKS / 2, ..self }
    }
}

/// The value of an argument.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    /// Perfetto reads it as signed.
    Int(u64),
    Pointer(u64),
    Real(f64),
    Text(&'a str),
}

impl<'a> Value<'a> {
    /// A number if that prints as the same text, so that queries can compare and sum it.
    pub fn parse(text: &'a str) -> Self {
        let has_no_padding = |digits: &str| !digits.starts_with(['0', '+']);
        let is_plain = text == "0" || has_no_padding(text.strip_prefix('-').unwrap_or(text));
        let int = text.parse::<i64>().ok().filter(|_| is_plain);
        let pointer = || {
            let digits = text.strip_prefix("0x").filter(|it| *it == "0" || has_no_padding(it))?;
            let value = u64::from_str_radix(digits, 16).ok()?;
            (!digits.bytes().any(|it| it.is_ascii_uppercase())).then_some(Self::Pointer(value))
        };
        int.map(|value| Self::Int(value.cast_unsigned()))
            .or_else(pointer)
            .unwrap_or(Self::Text(text))
    }
}

#[derive(Default)]
pub struct Encoder {
    /// Whole packets, each as a field of the trace.
    pub bytes: Vec<u8>,
    sequence: Sequence,
    /// The track event that is being built.
    event: Vec<u8>,
    tracks: u64,
    /// Whether a track has been described since the last [`restart`](Self::restart).
    has_described: bool,
}

/// What the packets so far have told Perfetto, and later ones may refer to.
struct Sequence {
    id: u32,
    spelling: Spelling,
    clocks: [Option<Nanos>; CLOCKS],
    categories: HashMap<Box<str>, u64>,
    names: HashMap<Text, u64>,
    argument_names: HashMap<Box<str>, u64>,
    /// The latest static argument names and their IDs, by address, which saves hashing their text.
    fixed_names: Box<[(&'static str, u64); FIXED_NAMES]>,
    strings: HashMap<Box<str>, u64>,
    /// The encoded entries of dictionaries.
    entries: HashMap<Fields, Box<[u8]>>,
    callstacks: Callstacks,
    /// Strings that the next packet introduces.
    fresh: Option<InternedData>,
    interned_bytes: usize,
    /// The next event is to begin a new one.
    is_over: bool,
    /// The extra bytes of the times that were before their clock's, and so had to be absolute.
    wasted_bytes: usize,
}

impl Default for Sequence {
    fn default() -> Self {
        Self {
            id: 0,
            spelling: Spelling::default(),
            clocks: [None; CLOCKS],
            categories: HashMap::default(),
            names: HashMap::default(),
            argument_names: HashMap::default(),
            fixed_names: Box::new([("", 0); FIXED_NAMES]),
            strings: HashMap::default(),
            entries: HashMap::default(),
            callstacks: Callstacks::default(),
            fresh: None,
            interned_bytes: 0,
            is_over: true,
            wasted_bytes: 0,
        }
    }
}

impl Encoder {
    pub fn new(spelling: Spelling) -> Self {
        Self { sequence: Sequence { spelling, ..Sequence::default() }, ..Self::default() }
    }

    /// An ID that no track has yet.
    pub fn new_track_id(&mut self) -> u64 {
        self.tracks += 1;
        RESERVED_TRACK + self.tracks
    }

    /// Lets no later packet refer to an earlier one's strings or clocks. Returns whether tracks
    /// have been described since the last time.
    pub fn restart(&mut self) -> bool {
        self.sequence.is_over = true;
        std::mem::take(&mut self.has_described)
    }

    /// About what a restart would have to write again.
    pub fn interned_bytes(&self) -> usize {
        self.sequence.interned_bytes + self.sequence.callstacks.bytes
    }

    pub fn describe(&mut self, track: TrackDescriptor) {
        self.write(
            PLAIN_SEQUENCE,
            TracePacket { track_descriptor: Some(track), ..Default::default() },
        );
    }

    /// The trace processor numbers processes by their descriptors' times, and shuffles those with
    /// equal ones. The track's ID serves as a time that keeps them in order.
    pub fn describe_process(&mut self, track: TrackDescriptor) {
        let (timestamp, track_descriptor) = (track.uuid, Some(track));
        self.write(
            PLAIN_SEQUENCE,
            TracePacket { timestamp, track_descriptor, ..Default::default() },
        );
    }

    /// Only a command line replaces the name in a process's descriptor. Perfetto would cut one
    /// that has a single part at its first space.
    pub fn rename_process(&mut self, pid: i32, name: String, time: Nanos) {
        let process = process_tree::Process { pid: Some(pid), cmdline: vec![name, String::new()] };
        let process_tree = Some(ProcessTree { processes: vec![process] });
        let timestamp = Some(time.min(i64::MAX.cast_unsigned()));
        self.write(PLAIN_SEQUENCE, TracePacket { timestamp, process_tree, ..Default::default() });
    }

    /// Ties the trace's clock to the wall clock. Perfetto refuses a pair earlier than the last.
    pub fn wall_clock(&mut self, time: Nanos, unix_ns: u64) {
        self.snapshot(PLAIN_SEQUENCE, time, clock(BuiltinClock::Realtime as u32, unix_ns));
    }

    /// Starts an event. Nothing is written before [`Draft::at`].
    #[inline]
    pub fn event(&mut self, kind: Type, slot: Slot) -> Draft<'_> {
        self.renew_if_due();
        self.event.clear();
        field(&mut self.event, key::TYPE, kind as u64);
        field(&mut self.event, key::TRACK, slot.track);
        Draft { packets: self, clock: slot.clock % CLOCKS, ends: kind == Type::SliceEnd }
    }

    /// A new sequence has fresh clocks, at the price of interning everything again.
    #[inline]
    fn renew_if_due(&mut self) {
        let Sequence { id, spelling, is_over, interned_bytes, wasted_bytes, .. } = self.sequence;
        let stack_bytes = self.sequence.callstacks.bytes;
        let all_bytes = self.interned_bytes();
        let is_full = interned_bytes > MAX_INTERNED_BYTES
            || stack_bytes > MAX_STACK_BYTES
            || self.sequence.names.len() > MANY_NAMES.max(all_bytes / (4 * BYTES_PER_ENTRY));
        if is_over || is_full || wasted_bytes > all_bytes + 4096 {
            let id = id.max(PLAIN_SEQUENCE) + 1;
            self.sequence = Sequence { id, spelling, is_over: false, ..Sequence::default() };
            let sequence_flags = Some(SequenceFlags::SeqIncrementalStateCleared as u32);
            self.write(id, TracePacket { sequence_flags, ..Default::default() });
        }
    }

    fn write(&mut self, sequence: u32, mut packet: TracePacket) {
        packet.trusted_packet_sequence_id = Some(sequence);
        self.has_described |= packet.track_descriptor.is_some();
        prost::encoding::message::encode(1, &packet, &mut self.bytes);
    }

    fn snapshot(&mut self, sequence: u32, time: Nanos, other: Clock) {
        let clocks = vec![clock(BuiltinClock::Boottime as u32, time), other];
        let clock_snapshot = Some(ClockSnapshot { clocks });
        self.write(sequence, TracePacket { clock_snapshot, ..Default::default() });
    }

    /// The incremental clock's ID with the time since its last event; or, for a time before that
    /// event, no ID and the time itself.
    #[inline]
    fn read_clock(&mut self, index: usize, time: Nanos) -> (Option<u64>, u64) {
        let id = (FIRST_CLOCK + index) as u32;
        let last = self.sequence.clocks[index].unwrap_or_else(|| {
            self.snapshot(
                self.sequence.id,
                time,
                Clock { is_incremental: Some(true), ..clock(id, time) },
            );
            time
        });
        if time < last {
            self.sequence.wasted_bytes += ABSOLUTE_BYTES;
            return (None, time);
        }
        self.sequence.clocks[index] = Some(time);
        (Some(id.into()), time - last)
    }
}

fn clock(id: u32, time: Nanos) -> Clock {
    Clock { clock_id: Some(id), timestamp: Some(time), is_incremental: None }
}

/// Finds a string's ID in one of the sequence's tables, and introduces the string if it is new.
macro_rules! intern {
    ($sequence:expr, $table:ident, $list:ident, $text:expr, $owned:expr) => {
        intern!($sequence, $table, $list, $text, $owned, $text)
    };
    ($sequence:expr, $table:ident, $list:ident, $text:expr, $owned:expr, $written:expr) => {
        match $sequence.$table.get($text) {
            Some(iid) => *iid,
            None => {
                let iid = $sequence.$table.len() as u64 + 1;
                $sequence.$table.insert($owned, iid);
                $sequence.interned_bytes += $text.len() + BYTES_PER_ENTRY;
                let entry =
                    InternedString { iid: Some(iid), text: Some($written.as_bytes().into()) };
                $sequence.fresh.get_or_insert_default().$list.push(entry);
                iid
            }
        }
    };
}

impl Sequence {
    fn argument_name(&mut self, name: &str) -> u64 {
        intern!(self, argument_names, debug_annotation_names, name, name.into())
    }

    #[inline(always)]
    fn fixed_name(&mut self, name: &'static str) -> u64 {
        let place = name.as_ptr().addr() / 2 % FIXED_NAMES;
        if !std::ptr::eq(self.fixed_names[place].0, name) {
            self.fix_name(place, name);
        }
        self.fixed_names[place].1
    }

    #[cold]
    fn fix_name(&mut self, place: usize, name: &'static str) {
        self.fixed_names[place] = (name, self.argument_name(self.spelling.arguments.written(name)));
    }

    #[inline(always)]
    fn annotate(&mut self, out: &mut Vec<u8>, under: u64, name: u64, value: Value<'_>) {
        let length_at = out.len() + 1;
        // A name and a value take far fewer than 128 bytes.
        out.extend_from_slice(&[under as u8, 0, key::ANNOTATION_NAME as u8]);
        put_varint(out, name);
        match value {
            Value::Int(value) => field(out, key::INT, value),
            Value::Pointer(value) => field(out, key::POINTER, value),
            Value::Real(value) => fixed(out, key::REAL, value.to_bits()),
            Value::Text(text) => {
                let iid = intern!(self, strings, debug_annotation_string_values, text, text.into());
                field(out, key::STRING, iid);
            }
        }
        out[length_at] = (out.len() - length_at - 1) as u8;
    }

    fn encode_entries<'a>(&mut self, all: impl Iterator<Item = (&'a str, Value<'a>)>) -> Vec<u8> {
        let mut out = Vec::new();
        for (name, value) in all {
            out.reserve(64);
            let name = self.argument_name(name);
            self.annotate(&mut out, key::DICT_ENTRY, name, value);
        }
        out
    }
}

/// A track event that is not yet written.
#[must_use]
pub struct Draft<'a> {
    packets: &'a mut Encoder,
    clock: usize,
    ends: bool,
}

impl Draft<'_> {
    #[inline]
    pub fn named(self, category: &str, name: &Text) -> Self {
        let Encoder { sequence, event, .. } = &mut *self.packets;
        let category = intern!(
            sequence,
            categories,
            event_categories,
            category,
            category.into(),
            sequence.spelling.categories.written(category)
        );
        field(event, key::CATEGORY, category);
        field(event, key::NAME, intern!(sequence, names, event_names, name, name.clone()));
        self
    }

    #[inline(always)]
    pub fn arg(&mut self, name: &'static str, value: Value<'_>) {
        let Encoder { sequence, event, .. } = &mut *self.packets;
        let name = sequence.fixed_name(name);
        sequence.annotate(event, key::ANNOTATION, name, value);
    }

    /// Adds the number, if there is one.
    #[inline]
    pub fn int(&mut self, name: &'static str, value: Option<impl Into<u64>>) {
        if let Some(value) = value {
            self.arg(name, Value::Int(value.into()));
        }
    }

    /// Adds the text, if there is one.
    pub fn text(&mut self, name: &'static str, value: Option<&str>) {
        if let Some(value) = value {
            self.arg(name, Value::Text(value));
        }
    }

    /// Adds a dictionary, unless it would be empty.
    pub fn dict<'a>(&mut self, name: &str, all: impl Iterator<Item = (&'a str, Value<'a>)>) {
        let Encoder { sequence, event, .. } = &mut *self.packets;
        let entries = sequence.encode_entries(all);
        if !entries.is_empty() {
            dictionary(event, sequence.argument_name(name), &entries);
        }
    }

    /// The same for fields, which are encoded once however often they come.
    #[inline]
    pub fn fields(&mut self, name: &'static str, fields: &Fields) {
        if fields.is_empty() {
            return;
        }
        let Encoder { sequence, event, .. } = &mut *self.packets;
        let name = sequence.fixed_name(name);
        if let Some(entries) = sequence.entries.get(fields) {
            return dictionary(event, name, entries);
        }
        let entries = sequence.encode_entries(fields.iter().map(|(n, v)| (n, Value::parse(v))));
        dictionary(event, name, &entries);
        sequence.interned_bytes += entries.len() + fields.bytes() + 2 * BYTES_PER_ENTRY;
        sequence.entries.insert(fields.clone(), entries.into());
    }

    #[inline]
    pub fn callstack(&mut self, stack: &Stack) {
        let Encoder { sequence, event, .. } = &mut *self.packets;
        field(event, key::CALLSTACK, sequence.callstacks.intern(stack, &mut sequence.fresh));
    }

    /// What the event's stack counts for in a flame graph.
    #[inline]
    pub fn callstack_weight(&mut self, weight: f64) {
        fixed(&mut self.packets.event, key::CALLSTACK_WEIGHT, weight.to_bits());
    }

    /// A flow starts here.
    pub fn flow(&mut self, id: u64) {
        fixed(&mut self.packets.event, key::FLOW, id);
    }

    /// A flow ends here.
    pub fn terminating_flow(&mut self, id: u64) {
        fixed(&mut self.packets.event, key::TERMINATING_FLOW, id);
    }

    pub fn counter(self, value: u64) -> Self {
        field(&mut self.packets.event, key::COUNTER, value);
        self
    }

    pub fn real_counter(self, value: f64) -> Self {
        fixed(&mut self.packets.event, key::REAL_COUNTER, value.to_bits());
        self
    }

    /// Writes the event. Perfetto holds no time beyond 2^63.
    #[inline]
    pub fn at(self, time: Nanos) {
        let (clock, time) = self.packets.read_clock(self.clock, time.min(i64::MAX.cast_unsigned()));
        let Encoder { bytes, sequence, event, .. } = self.packets;
        let fresh = sequence.fresh.as_ref().map(Message::encode_to_vec);
        let nested_len = |body: &Vec<u8>| 1 + encoded_len_varint(body.len() as u64) + body.len();
        let len = 1
            + encoded_len_varint(time)
            + 1
            + encoded_len_varint(sequence.id.into())
            + clock.map_or(0, |_| 3)
            + fresh.as_ref().map_or(0, nested_len)
            + nested_len(event);
        field(bytes, key::PACKET, len as u64);
        // A begin has its time last and an end has it first, so that the two stand side by side.
        if self.ends {
            field(bytes, key::TIMESTAMP, time);
        }
        field(bytes, key::SEQUENCE_ID, sequence.id.into());
        if let Some(id) = clock {
            field(bytes, key::CLOCK_ID, id);
        }
        if let Some(fresh) = &fresh {
            nested(bytes, key::INTERNED_DATA, fresh);
            sequence.fresh = None;
        }
        nested(bytes, key::TRACK_EVENT, event);
        if !self.ends {
            field(bytes, key::TIMESTAMP, time);
        }
    }
}

#[inline(always)]
fn field(out: &mut Vec<u8>, key: u64, value: u64) {
    put_varint(out, key);
    put_varint(out, value);
}

fn fixed(out: &mut Vec<u8>, key: u64, value: u64) {
    put_varint(out, key);
    out.extend_from_slice(&value.to_le_bytes());
}

#[inline]
fn nested(out: &mut Vec<u8>, key: u64, body: &[u8]) {
    field(out, key, body.len() as u64);
    out.extend_from_slice(body);
}

fn dictionary(out: &mut Vec<u8>, name: u64, entries: &[u8]) {
    field(out, key::ANNOTATION, (1 + encoded_len_varint(name) + entries.len()) as u64);
    field(out, key::ANNOTATION_NAME, name);
    out.extend_from_slice(entries);
}
