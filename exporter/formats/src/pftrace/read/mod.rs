//! Reads our own Perfetto files, also when they are cut off.
//!
//! It takes back what a source gave. Flows, projections, memory in use and unreported work are
//! left to the correlator, which finds them again.

mod callstacks;
mod events;
mod info;
mod packets;
pub mod rocprofv3;
mod sequence;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use foldhash::HashMap;
pub use packets::leading_packets;
use packets::{Packets, damaged};
use prost::Message;
use rocspan_collector::record::{
    Counter, CounterValue, Event, Process, ProcessKey, Range, RangeEnd, RangeKind, Text, Thread,
    Tid,
};
use rocspan_protos::TrackDescriptor;
use rocspan_protos::track_event::Type;
use sequence::Sequence;

use super::Dialect;
use super::decoded::DecodedEvent;
use super::schema::signature::{
    Bracket, EXPORT_NAME, NEWEST_VERSION, SIGNATURE_NAME, SIGNATURE_TRACK, signature,
};
use super::schema::{self, common, gpu, host, tracks};
use crate::import::InputError;
use crate::import::content::Content;
use crate::import::importer::{Importer, InputFile};
use crate::import::order::sorter::Sorter;

/// No track of ours has so many above it.
const MAX_TRACK_DEPTH: usize = 16;

/// What the start of one of our files says.
#[derive(Clone, Copy)]
pub struct Signature {
    pub version: u32,
    /// 0 for a trace that was recorded, 1 for an export of recordings, 2 for an export of those.
    pub generation: u32,
}

impl Signature {
    pub fn of(path: &Path) -> Option<Self> {
        let head = Content::open(path).and_then(|content| content.head(256)).ok()?;
        let mut packets = leading_packets(&head);
        let mut number = |name| numbered(&packets.next()?.track_descriptor?, name);
        Some(Self {
            version: number(SIGNATURE_NAME)?,
            generation: number(EXPORT_NAME).unwrap_or(0),
        })
    }

    /// Why the file cannot be read.
    pub fn refusal(self) -> Option<String> {
        (self.version > NEWEST_VERSION).then(|| {
            format!(
                "it has rocspan's format {}, and this rocspan reads up to format {NEWEST_VERSION}: \
                use a newer one",
                self.version
            )
        })
    }
}

/// Whether the file ends before it has said that it is ours, as when a disk was full.
pub fn is_cut_off_in_signature(path: &Path) -> bool {
    let signature = signature().encode_to_vec();
    let head = Content::open(path).and_then(|content| content.head(signature.len() as u64));
    head.is_ok_and(|head| head.len() < signature.len() && signature.starts_with(&head))
}

fn numbered(track: &TrackDescriptor, name: &str) -> Option<u32> {
    track.name().strip_prefix(name)?.parse().ok()
}

pub fn read(file: &InputFile, importer: &mut Importer<'_>) -> Result<(), InputError> {
    let mut read = || {
        let mut packets = Packets::new(Content::open(&file.path)?);
        let (mut trace, mut sequence) = (Trace::default(), Sequence::default());
        while let Some(packet) = packets.next()? {
            importer.count_read(file, || packets.share_read());
            sequence.update(&packet);
            if let Some(track) = &packet.track_descriptor {
                // Files that were joined with `cat` each number their tracks afresh.
                if let (SIGNATURE_TRACK, Some(version)) =
                    (track.uuid(), numbered(track, SIGNATURE_NAME))
                {
                    Signature { version, generation: 0 }
                        .refusal()
                        .map_or(Ok(()), |cause| Err(io::Error::other(cause)))?;
                    sequence = Sequence::new(Dialect::of_version(version).spelling());
                    if !trace.tracks.is_empty() {
                        std::mem::take(&mut trace).finish(false, file, importer)?;
                    }
                }
                trace.describe(track, file, importer)?;
            } else if packet.track_event.is_some() {
                trace.take(sequence.resolve(&packet).ok_or_else(damaged)?, importer)?;
            }
        }
        trace.finish(packets.cut_off, file, importer)
    };
    read().map_err(|error| InputError::io(&file.path, &error))
}

struct Track {
    parent: Option<u64>,
    process: Option<ProcessKey>,
    thread: Option<Tid>,
    name: Text,
}

#[derive(Default)]
struct Trace {
    tracks: HashMap<u64, Track>,
    /// The track of each process, by the ID that it is shown under.
    pids: HashMap<i32, u64>,
    /// The processes that have not ended.
    running: BTreeSet<ProcessKey>,
    /// The process that was introduced last.
    latest: Option<ProcessKey>,
    bracket: Option<Bracket>,
    /// For each track, the slices that have begun.
    open: BTreeMap<u64, Vec<DecodedEvent>>,
    /// By their track. rocspan 0.1.0 described an agent's track after its children had events.
    unplaced: Sorter<1, Event>,
}

impl Trace {
    fn describe(
        &mut self,
        track: &TrackDescriptor,
        file: &InputFile,
        importer: &mut Importer<'_>,
    ) -> io::Result<()> {
        let process =
            track.process.as_ref().map(|_| importer.add_process(Process::default(), file));
        self.running.extend(process);
        self.latest = process.or(self.latest);
        self.bracket = Bracket::of(track).or(self.bracket);
        let (mut parent, mut thread) =
            (track.parent_uuid, (track.name() == tracks::UNKNOWN_THREAD).then_some(0));
        if let Some(described) = &track.thread {
            // A thread's track names its process by ID, and follows that process's own.
            parent = Some(*self.pids.get(&described.pid()).ok_or_else(damaged)?);
            thread = Some(described.tid().cast_unsigned());
        }
        self.pids.extend(track.process.as_ref().map(|process| (process.pid(), track.uuid())));
        self.tracks
            .insert(track.uuid(), Track { parent, process, thread, name: track.name().into() });
        let name = track.thread.as_ref().and_then(|thread| thread.thread_name.as_deref());
        if let (Some(tid), Some(name)) = (thread, name) {
            self.push(track.uuid(), Event::Thread(Thread { tid, name: name.into() }), importer)?;
        }
        Ok(())
    }

    /// Asks the track, and then those above it.
    fn inherited<T>(&self, track: u64, get: impl Fn(&Track) -> Option<T>) -> Option<T> {
        let above = |track: &&Track| self.tracks.get(&track.parent?);
        std::iter::successors(self.tracks.get(&track), above).take(MAX_TRACK_DEPTH).find_map(get)
    }

    fn push(&mut self, track: u64, event: Event, importer: &mut Importer<'_>) -> io::Result<()> {
        match self.inherited(track, |track| track.process) {
            Some(key) => importer.push(key, event),
            None => self.unplaced.push([track], &event),
        }
    }

    fn take(&mut self, decoded: DecodedEvent, importer: &mut Importer<'_>) -> io::Result<()> {
        let track = decoded.track;
        let thread = self.inherited(track, |track| track.thread);
        let event = match decoded.kind {
            Type::SliceBegin => {
                self.open.entry(track).or_default().push(decoded);
                None
            }
            Type::SliceEnd => return self.end(&decoded, thread, importer),
            Type::Instant if &*decoded.category == schema::info::CATEGORY => {
                let key = self.inherited(track, |track| track.process).ok_or_else(damaged)?;
                if info::take(&decoded, importer.traced(key)) {
                    self.running.remove(&key);
                } else if &*decoded.name == schema::info::PROCESS
                    && let Some(earlier) = importer.join_piece(key)
                {
                    let own = self.inherited(track, |track| track.parent);
                    self.tracks
                        .entry(own.unwrap_or(track))
                        .and_modify(|it| it.process = Some(earlier));
                    self.running.remove(&key);
                    self.running.insert(earlier);
                    self.latest = Some(earlier);
                }
                None
            }
            Type::Instant => events::instant(&decoded, thread),
            Type::Counter => self.reading(&decoded).or_else(|| events::thread_trace(&decoded, 0)),
            Type::Unspecified => None,
        };
        event.map_or(Ok(()), |event| self.push(track, event, importer))
    }

    /// The other counter tracks are derived from records.
    fn reading(&self, decoded: &DecodedEvent) -> Option<Event> {
        let name = self
            .tracks
            .get(&decoded.track)
            .filter(|_| decoded.args.has(gpu::READING))?
            .name
            .clone();
        let (agent, reading) =
            (decoded.args.agent(gpu::AGENT_ID), CounterValue { name, value: decoded.real_value? });
        Some(Event::Counter(Box::new(Counter { time: decoded.time, agent, reading })))
    }

    fn end(
        &mut self,
        end: &DecodedEvent,
        thread: Option<Tid>,
        importer: &mut Importer<'_>,
    ) -> io::Result<()> {
        let begin = self.open.get_mut(&end.track).and_then(Vec::pop).ok_or_else(damaged)?;
        let time = end.args.int(common::RECORDED_END).unwrap_or(end.time);
        let unfinished = end.args.has(host::UNFINISHED);
        let mut event = events::slice(&begin, time, thread);
        if let Some(Event::Range(range)) = &mut event
            && !begin.args.has(host::KIND)
            && let Some(key) = self.inherited(end.track, |track| track.process)
            && &*importer.traced(key).process.source == Process::PYTORCH
        {
            range.kind = RangeKind::in_pytorch(&range.name);
        }
        match event {
            Some(Event::Range(range)) if self.share(end.track, &range, unfinished, importer) => {
                Ok(())
            }
            // The correlator treats these otherwise than a range that came whole.
            Some(Event::Range(range))
                if unfinished || begin.args.has(host::BEGUN_OPEN) && time > range.start =>
            {
                let correlation = range.correlation;
                self.push(end.track, Event::Range(Range { end: None, ..range }), importer)?;
                self.push(
                    end.track,
                    Event::RangeEnd(RangeEnd { correlation, time, unfinished }),
                    importer,
                )
            }
            event => event.map_or(Ok(()), |event| self.push(end.track, event, importer)),
        }
    }

    fn share(
        &self,
        track: u64,
        range: &Range,
        unfinished: bool,
        importer: &mut Importer<'_>,
    ) -> bool {
        let key = self.inherited(track, |track| track.process);
        key.is_some_and(|key| importer.pieces.share(key, range, unfinished))
    }

    /// `in_packet` says that the file ends within a packet.
    fn finish(
        mut self,
        in_packet: bool,
        file: &InputFile,
        importer: &mut Importer<'_>,
    ) -> io::Result<()> {
        for begin in std::mem::take(&mut self.open).into_values().flatten() {
            let thread = self.inherited(begin.track, |track| track.thread);
            let range = thread
                .filter(|_| &*begin.category == host::ROCTX)
                .map(|t| host::read_range(&begin, t));
            // One that has no ID came whole, and its end is what was cut off.
            if let Some(range) = range.filter(|range| range.correlation != 0)
                && !self.share(begin.track, &range, true, importer)
            {
                self.push(begin.track, Event::Range(range), importer)?;
            }
        }
        let mut unplaced = std::mem::take(&mut self.unplaced).finish()?;
        while let Some(([track], event)) = unplaced.next()? {
            match (self.inherited(track, |track| track.process), self.running.last()) {
                (Some(key), _) => importer.push(key, event)?,
                (None, Some(&only)) if self.running.len() == 1 => importer.push(only, event)?,
                (None, Some(&any)) => importer.lose(any, "records whose process was cut off", 1),
                (None, None) => return Err(damaged()),
            }
        }
        if let (Some(key), Some(Bracket::End(Some(piece)))) = (self.latest, self.bracket) {
            importer.pieces.end(key, piece);
        }
        let has_its_end = match self.bracket {
            Some(bracket) => bracket != Bracket::Begin,
            None => self.latest.is_some(),
        };
        if in_packet || !has_its_end || !self.running.is_empty() {
            let any = self.running.last().copied().or(self.latest);
            let unknown = Process { source: "pftrace".into(), ..Process::default() };
            self.running.insert(any.unwrap_or_else(|| importer.add_process(unknown, file)));
            let cause = format!("{} is cut off or still being written", file.name());
            self.running.into_iter().for_each(|key| importer.gap(key, &cause));
        }
        Ok(())
    }
}
