//! The state of one process's writer, and the one place that says how each kind of record is written.

use foldhash::{HashMap, HashSet};
use rocspan_collector::record::{Anchor, Event, Nanos, Process, Record, RecordId};
use rocspan_protos::{ProcessDescriptor, TrackDescriptor};

use super::flows::{FlowIds, Flows};
use super::gpu::Projection;
use super::host::OpenRange;
use super::indexer::Indexer;
use super::job::JobTracks;
use super::overview::Overview;
use super::samples::Samples;
use super::thread_trace::ThreadTraces;
use super::tracks::Tracks;
use crate::pftrace::Dialect;
use crate::pftrace::encoder::Encoder;
use crate::pftrace::schema::names::Names;
use crate::pftrace::schema::rocprofv3::Additions;
use crate::pftrace::schema::tracks::{process_name, short_process_name};

/// Above any ID that Linux gives to a process.
const FIRST_SUBSTITUTE_PID: u32 = 5_000_000;

/// What the processes of one file share.
#[derive(Default)]
pub struct Shared {
    pub dialect: Dialect,
    pub packets: Encoder,
    pub index: Indexer,
    pub flow_ids: FlowIds,
    pub names: Names,
    pub job: JobTracks,
    /// The file's latest tie to the wall clock.
    pub wall_clock: Option<Anchor>,
    pids: HashSet<u32>,
}

impl Shared {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, packets: Encoder::new(dialect.spelling()), ..Self::default() }
    }

    /// Perfetto would take two processes with one ID for one, so the second gets another.
    fn unused_pid(&mut self, pid: u32) -> u32 {
        if pid != 0 && self.pids.insert(pid) {
            return pid;
        }
        let first = FIRST_SUBSTITUTE_PID + self.pids.len() as u32;
        (first..).find(|substitute| self.pids.insert(*substitute)).unwrap_or(first)
    }
}

#[derive(Default)]
pub struct ProcessWriter {
    pub process: Process,
    pub start: Nanos,
    /// The end of its last record so far.
    pub latest: Nanos,
    pub tracks: Tracks,
    pub flows: Flows,
    pub additions: Additions,
    pub overview: Overview,
    pub open_ranges: HashMap<RecordId, OpenRange>,
    /// For each thread, its open ranges that nest, the outermost first.
    pub open_stacks: HashMap<u32, Vec<RecordId>>,
    pub projections: Vec<Projection>,
    pub samples: Samples,
    pub thread_traces: ThreadTraces,
    /// The last anchor that was written for this process.
    pub anchor: Option<Anchor>,
}

impl ProcessWriter {
    pub fn new(process: &Process, shared: &mut Shared) -> Self {
        let after_exec = process.properties.get(Process::AFTER_EXEC).is_some();
        let pid = if after_exec { process.pid } else { shared.unused_pid(process.pid) };
        let uuid = shared.packets.new_track_id();
        let sibling_order_rank = shared.job.place(process, &mut shared.packets);
        let process_name = Some(process_name(process, pid));
        shared.packets.describe_process(TrackDescriptor {
            uuid: Some(uuid),
            sibling_order_rank,
            process: Some(ProcessDescriptor { pid: Some(pid.cast_signed()), process_name }),
            ..Default::default()
        });
        let (start, tracks) = (process.start, Tracks::new(uuid, pid.cast_signed()));
        let (flows, process) = (Flows::new(uuid), process.clone());
        let mut writer = Self { process, start, latest: start, tracks, flows, ..Self::default() };
        writer.overview.name(short_process_name(&writer.process), &mut shared.packets);
        if let Dialect::Rocprofv3(style) = shared.dialect {
            writer.additions = Additions::new(style);
        }
        writer.introduce(shared);
        writer
    }

    /// Shows the title that the process has taken.
    fn rename(&mut self, shared: &mut Shared) {
        let name = process_name(&self.process, self.tracks.pid.cast_unsigned());
        shared.packets.rename_process(self.tracks.pid, name, self.latest);
        self.overview.name(short_process_name(&self.process), &mut shared.packets);
    }

    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    pub fn write(&mut self, record: &Record, shared: &mut Shared) {
        let links = &record.links;
        self.latest = self.latest.max(record.event.interval().unwrap_or_default().end);
        self.additions.take(record, &mut shared.names);
        match &record.event {
            Event::Call(call) => self.call(call, links, shared),
            Event::Range(_) if record.event.is_replay() => {} // its summary is drawn
            Event::Range(range) => self.range(range, links, shared),
            Event::RangeEnd(end) => self.range_end(end, links, shared),
            Event::Mark(mark) => self.mark(mark, links, shared),
            Event::HostCallback(callback) => self.host_callback(callback, shared),
            Event::Barrier(barrier) => self.simple(&**barrier, shared),
            Event::Work(work) => self.work(work, links, shared),
            Event::Unreported(missing) => self.unreported(missing, links, shared),
            Event::RangeSummary(summary) => self.project(summary, shared),
            Event::Memory(memory) => self.memory(memory, links, shared),
            Event::Process(_) => {} // `new` has written it
            Event::CodeObject(code) => self.simple(&**code, shared),
            Event::Counter(counter) => self.counter(counter, shared),
            Event::Sample(sample) => self.sample(sample, shared),
            Event::UntimedKernel(work) => self.untimed_kernel(work, shared),
            Event::ThreadTrace(trace) => self.thread_trace(trace, shared),
            Event::SideFile(file) => self.simple(&**file, shared),
            Event::Thread(thread) => {
                self.tracks.name_thread(thread.tid, &thread.name, &mut shared.packets);
                if self.process.rename(thread) {
                    self.rename(shared);
                }
            }
            Event::ThreadEnd(tid) => self.end_thread(*tid),
            Event::Agent(agent) => {
                self.overview.agent(agent);
                self.agent(agent, shared);
            }
            Event::Clock(anchor) => self.clock(*anchor, shared),
            Event::Pause(pause) => self.simple(pause, shared),
            Event::Loss(loss) => self.loss(loss, shared),
            Event::Gap(gap) => self.gap(gap, shared),
            Event::Pending(_) => {}
            Event::Wait(wait) => self.simple(&**wait, shared),
            Event::ProcessEnd(end) => {
                self.write_waiting_samples(shared);
                self.write_breakdowns(shared);
                self.flush(shared);
                self.end(end, shared);
            }
        }
    }

    /// Writes what was held back.
    pub fn flush(&mut self, shared: &mut Shared) {
        self.write_projections(shared);
        self.overview.flush(&mut shared.packets);
        self.write_waiting_samples(shared);
        self.tracks.flush(&mut shared.packets);
    }
}
