//! Reads the Perfetto files that rocprofv3 and `rocpd convert` write.
//!
//! Their counter tracks are sums in kilobytes, and hold no record. The command's arguments, which
//! a process's descriptor has, are never decoded.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use foldhash::{HashMap, HashSet};
use rocspan_collector::record::{
    Agent, AgentId, Event, Nanos, Operation, Process, ProcessKey, Text, Work,
};
use rocspan_protos::track_event::Type;
use rocspan_protos::{TraceStats, TrackDescriptor};

use super::packet::Packet;
use super::packets::Packets;
use super::sequence::Sequence;
use super::tracks::MAX_TRACK_DEPTH;
use crate::import::InputError;
use crate::import::content::Content;
use crate::import::importer::{Importer, InputFile};
use crate::pftrace::decoded::DecodedEvent;
use crate::pftrace::schema::rocprofv3::{SPELLING, read as slices};

/// The first slice comes after a descriptor for each thread and stream.
const MAX_PACKETS_BEFORE_A_SLICE: usize = 1 << 18;
/// rocprofv3 writes on one sequence, and Perfetto's service on another.
const MAX_SEQUENCES: usize = 1 << 10;
/// The rest are counted together.
const MAX_UNKNOWN_CATEGORIES: usize = 16;
/// What the names of the tracks of allocated memory start with.
const MEMORY_TRACKS: [&str; 2] = ["ALLOCATE BYTES on ", "SCRATCH MEMORY on "];
const DAMAGED: &str = "damaged events of a Perfetto file";

/// Whether the first slice of a Perfetto file is one of rocprofv3's.
pub fn recognise(path: &Path) -> bool {
    let first_slice = || {
        let (mut packets, mut sequences) =
            (Packets::new(Content::open(path).ok()?), Sequences::default());
        for _ in 0..MAX_PACKETS_BEFORE_A_SLICE {
            if let Some(packet) = Packet::decode(packets.next_frame().ok()??)
                && let Some(Some(begin)) = sequences.take(&packet)
            {
                return Some(begin);
            }
        }
        None
    };
    first_slice().is_some_and(|begin| slices::is_theirs(&begin))
}

pub fn read(file: &InputFile, importer: &mut Importer<'_>) -> Result<(), InputError> {
    let mut read = || {
        let mut packets = Packets::new(Content::open(&file.path)?);
        let (mut trace, mut sequences) = (Trace::default(), Sequences::default());
        while let Some(frame) = packets.next_frame()? {
            let Some(packet) = Packet::decode(frame) else {
                trace.damaged += 1;
                continue;
            };
            match sequences.take(&packet) {
                Some(Some(begin)) => trace.take(&begin, file, importer)?,
                Some(None) => trace.damaged += 1,
                None => {}
            }
            packet.track_descriptor().into_iter().for_each(|track| trace.describe(track));
            trace.stats = packet.more.and_then(|more| more.trace_stats).or(trace.stats);
            importer.count_read(file, || packets.share_read());
        }
        trace.finish(packets.cut_off, file, importer);
        io::Result::Ok(())
    };
    read().map_err(|error| InputError::io(&file.path, &error))
}

#[derive(Default)]
struct Sequences(HashMap<u32, Sequence>);

impl Sequences {
    /// `Some` for the begin of a slice and for an instant, with that if it is not damaged.
    fn take(&mut self, packet: &Packet<'_>) -> Option<Option<DecodedEvent>> {
        if self.0.len() > MAX_SEQUENCES {
            self.0.clear();
        }
        let sequence = self.0.entry(packet.sequence);
        let sequence = sequence.or_insert_with(|| Sequence::new(SPELLING));
        sequence.update(packet);
        packet.event?;
        let may_begin = matches!(packet.kind(), Some(Type::SliceBegin | Type::Instant) | None);
        may_begin.then(|| sequence.resolve(packet))
    }
}

#[derive(Default)]
struct Trace {
    parents: HashMap<u64, u64>,
    /// By their tracks. `rocpd convert` describes its own process too, which has no slice.
    described: HashMap<u64, Process>,
    /// Those that have slices.
    processes: Vec<ProcessKey>,
    keys: HashMap<Option<u64>, ProcessKey>,
    agents: HashSet<(ProcessKey, AgentId)>,
    /// The end of each queue's last kernel.
    queues: HashMap<(ProcessKey, AgentId, Option<u64>), Nanos>,
    /// How many kernels start where the one before them ends.
    touching: u64,
    unknown_categories: BTreeSet<String>,
    damaged: u64,
    has_memory: bool,
    stats: Option<TraceStats>,
}

impl Trace {
    /// A track is described again before its first event, and then without its process.
    fn describe(&mut self, track: &TrackDescriptor) {
        self.has_memory |= MEMORY_TRACKS.iter().any(|start| track.name().starts_with(start));
        self.parents.extend(track.parent_uuid.map(|parent| (track.uuid(), parent)));
        if let Some(described) = &track.process {
            let program = described.process_name().split_whitespace().next();
            let process = Process {
                pid: described.pid().cast_unsigned(),
                name: program.and_then(|path| path.rsplit('/').next()).map(Text::from),
                ..Process::default()
            };
            self.described.insert(track.uuid(), process);
        }
    }

    fn process(&mut self, track: u64, file: &InputFile, importer: &mut Importer<'_>) -> ProcessKey {
        let above = std::iter::successors(Some(track), |track| self.parents.get(track).copied());
        let own = above.take(MAX_TRACK_DEPTH).find(|track| self.described.contains_key(track));
        *self.keys.entry(own).or_insert_with(|| {
            let process = own.and_then(|own| self.described.get(&own)).cloned().unwrap_or_default();
            let key = importer
                .add_process(Process { source: "rocprofv3-pftrace".into(), ..process }, file);
            self.processes.push(key);
            key
        })
    }

    fn take(
        &mut self,
        begin: &DecodedEvent,
        file: &InputFile,
        importer: &mut Importer<'_>,
    ) -> io::Result<()> {
        let key = self.process(begin.track, file, importer);
        if !slices::is_known(begin) {
            let (known, category) = (&mut self.unknown_categories, begin.category.as_str());
            if known.len() < MAX_UNKNOWN_CATEGORIES {
                known.insert(category.into());
            }
            let cause = match known.contains(category) {
                true => format!("slices of the category {category:?}, which is not read"),
                false => "slices of further categories, which are not read".into(),
            };
            importer.lose(key, &cause, 1);
            return Ok(());
        }
        let introduce = |agent: Agent| {
            if self.agents.insert((key, agent.id)) {
                importer.traced(key).preamble.push(Event::Agent(Box::new(agent)));
            }
        };
        let Some(event) = slices::record(begin, introduce) else {
            self.damaged += 1;
            return Ok(());
        };
        if let Event::Work(work) = &event
            && let Work { operation: Operation::Kernel(_), placement, time, .. } = **work
        {
            let before = self.queues.insert((key, placement.agent, placement.queue), time.end);
            self.touching += u64::from(before == Some(time.start));
        }
        importer.push(key, event)
    }

    fn finish(mut self, in_packet: bool, file: &InputFile, importer: &mut Importer<'_>) {
        let name = file.name();
        let buffers = self.stats.iter().flat_map(|stats| &stats.buffer_stats);
        let mut losses = buffers.flat_map(|it| {
            [it.chunks_discarded(), it.chunks_overwritten(), it.trace_writer_packet_loss()]
        });
        let gap = if in_packet || self.stats.is_none() {
            Some(format!("{name} is cut off"))
        } else {
            losses
                .any(|count| count > 0)
                .then(|| format!("rocprofv3's Perfetto buffer was too small for {name}"))
        };
        let first = self.processes.first().copied();
        let first = first.unwrap_or_else(|| self.process(0, file, importer));
        importer.lose(first, DAMAGED, self.damaged);
        for key in self.processes {
            gap.iter().for_each(|cause| importer.gap(key, cause));
        }
        let path = file.path.display();
        if self.touching > 0 {
            importer.note(format!(
                "in {path}, rocprofv3 has cut kernels that overlap: {} start just where another \
                ends. Its other formats have their true times",
                self.touching
            ));
        }
        if self.has_memory {
            importer.note(format!("{path} has only sums of allocations, which are left out"));
        }
    }
}
