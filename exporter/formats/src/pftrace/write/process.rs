//! What is kept while one process's records are written.

use foldhash::{HashMap, HashSet};
use rocspan_collector::kernel_name::KernelNames;
use rocspan_collector::record::{Anchor, Event, Nanos, Process, Record, RecordId, Text};
use rocspan_protos::{ProcessDescriptor, TrackDescriptor};

use super::flows::{FlowIds, Flows};
use super::gpu::Projection;
use super::host::OpenRange;
use super::job::{
    JobTracks, {self},
};
use super::packets::Packets;
use super::samples::Samples;
use super::thread_trace::ThreadTraces;
use super::tracks::Tracks;

/// Above any ID that Linux gives to a process.
const FIRST_SUBSTITUTE_PID: u32 = 5_000_000;

/// What the processes of one file share.
#[derive(Default)]
pub struct Shared {
    pub packets: Packets,
    pub flow_ids: FlowIds,
    pub kernel_names: KernelNames,
    pub job: JobTracks,
    /// The file's latest tie to the wall clock.
    pub wall_clock: Option<Anchor>,
    labels: HashMap<&'static str, Text>,
    pids: HashSet<u32>,
}

impl Shared {
    /// A fixed name, as events take it.
    pub fn label(&mut self, name: &'static str) -> Text {
        self.labels.entry(name).or_insert_with(|| name.into()).clone()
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

pub struct ProcessWriter {
    pub start: Nanos,
    /// The end of its last record so far.
    pub latest: Nanos,
    pub tracks: Tracks,
    pub flows: Flows,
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
        let process_name = Some(title(process, pid));
        let sibling_order_rank = shared.job.place(process, &mut shared.packets);
        shared.packets.describe_in_turn(TrackDescriptor {
            uuid: Some(uuid),
            sibling_order_rank,
            process: Some(ProcessDescriptor { pid: Some(pid.cast_signed()), process_name }),
            ..Default::default()
        });
        let (start, tracks) = (process.start, Tracks::new(uuid, pid.cast_signed()));
        let (flows, open_ranges, open_stacks, projections, anchor) = Default::default();
        let (latest, samples, thread_traces) = (start, Samples::default(), Default::default());
        let mut writer = Self {
            start,
            latest,
            tracks,
            flows,
            open_ranges,
            open_stacks,
            projections,
            samples,
            thread_traces,
            anchor,
        };
        writer.introduce(process, shared);
        writer
    }

    pub fn write(&mut self, record: &Record, shared: &mut Shared) {
        let links = &record.links;
        self.latest = self.latest.max(record.event.interval().unwrap_or_default().end);
        match &record.event {
            Event::Call(call) => self.call(call, links, shared),
            Event::Range(range) => self.range(range, links, shared),
            Event::RangeEnd(end) => self.range_end(end, links, shared),
            Event::Mark(mark) => self.mark(mark, links, shared),
            Event::Work(work) => self.work(work, links, shared),
            Event::Unreported(missing) => self.unreported(missing, links, shared),
            Event::RangeSummary(summary) => self.project(summary, shared),
            Event::Memory(memory) => self.memory(memory, links, shared),
            Event::CodeObject(code) => self.code_object(code, shared),
            Event::Counter(counter) => self.counter(counter, shared),
            Event::Sample(sample) => self.sample(sample, shared),
            Event::UntimedKernel(work) => self.untimed_kernel(work, shared),
            Event::ThreadTrace(trace) => self.thread_trace(trace, shared),
            Event::SideFile(file) => self.side_file(file, shared),
            Event::Thread(thread) => {
                self.tracks.name_thread(thread.tid, &thread.name, &mut shared.packets);
            }
            Event::Agent(agent) => self.agent(agent, shared),
            Event::Clock(anchor) => self.clock(*anchor, shared),
            Event::Pause(pause) => self.pause(pause, shared),
            Event::Loss(loss) => self.loss(loss, shared),
            Event::ProcessEnd(end) => {
                self.write_waiting_samples(shared);
                self.write_breakdowns(shared);
                self.flush(shared);
                self.account(end, shared);
            }
            _ => {}
        }
    }

    /// Writes what was held back.
    pub fn flush(&mut self, shared: &mut Shared) {
        self.write_projections(shared);
        self.write_waiting_samples(shared);
        self.tracks.flush(&mut shared.packets);
    }
}

/// Perfetto shows the ID that it was given after this.
fn title(process: &Process, shown_pid: u32) -> String {
    let mut title = match (job::rank_label(process), process.name.as_deref()) {
        (Some(rank), Some(name)) => format!("{rank}: {name}"),
        (rank, name) => rank.unwrap_or_else(|| name.unwrap_or("Process").into()),
    };
    if let Some(host) = process.node() {
        title += &format!(" on {host}");
    }
    match process.pid {
        0 => title + " (pid unknown)",
        pid if pid != shown_pid => format!("{title} (pid {pid})"),
        _ => title,
    }
}
