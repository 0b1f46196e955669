//! The tracks of a process: what each is called, and where it stands in the tree.

use rocspan_collector::record::{Agent, AgentId, AgentKind, Placement, Process, Text, Tid};
use rocspan_protos::counter_descriptor::Unit;

use super::wave_tracks::WaveTrack;

/// The track of the calls and ranges whose thread was not recorded.
pub const UNKNOWN_THREAD: &str = "Unknown thread";
pub const UNTIMED_KERNELS: TrackKey = TrackKey::Named("Kernels without times");

/// Identifies a track of a process by what it shows.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum TrackKey {
    Thread(Tid),
    /// A thread's ranges that need not nest with its calls.
    ProcessRanges(Tid),
    /// The kernels and copies of one stream or queue.
    Work(Placement),
    /// The ranges that launched that work.
    Ranges(Placement),
    /// The sums of each dispatch's samples, under its stream if that is known.
    Stalls(Option<Placement>),
    Barriers(AgentId),
    Allocations(Option<AgentId>),
    Scratch(Option<AgentId>),
    MemoryInUse(AgentId),
    ScratchInUse(AgentId),
    Counter(Option<AgentId>, Text),
    /// The hardware counters of a GPU's kernels.
    KernelCounter(AgentId, Text),
    ThreadTrace(WaveTrack),
    /// A track of this name, right under the process.
    Named(&'static str),
}

/// What a track stands under.
pub enum Parent {
    Process,
    Agent(AgentId),
    /// An agent that runs work, and so is a GPU even if the recording does not describe it.
    Gpu(AgentId),
    /// The thread's own track, which is this one's first lane. The layout is that of the others.
    Thread(Tid),
    Track(TrackKey),
}

pub struct TrackLayout {
    pub parent: Parent,
    pub name: String,
    /// Its place among its siblings, the lowest first.
    pub order: Option<i32>,
    /// That of its values, if it is a counter track.
    pub unit: Option<Unit>,
    /// Whether its children are shown by their `order`, and not by name.
    pub orders_children: bool,
}

impl TrackLayout {
    fn new(parent: Parent, name: impl Into<String>, order: Option<i32>) -> Self {
        Self { parent, name: name.into(), order, unit: None, orders_children: false }
    }
}

impl TrackKey {
    /// Whether a slice may be drawn inside another.
    pub fn nests(&self) -> bool {
        matches!(self, Self::Thread(_) | Self::Ranges(_))
            || matches!(self, Self::ThreadTrace(track) if track.nests())
    }

    pub fn layout(&self) -> TrackLayout {
        // An agent's streams come first, and then its other tracks in the order of `place`.
        let after_streams = |agent: Option<AgentId>, name: &str, place: i32| {
            let parent = agent.map_or(Parent::Process, Parent::Agent);
            TrackLayout::new(parent, name, Some(i32::MAX - 8 + place))
        };
        let under_process = |name: &str| TrackLayout::new(Parent::Process, name, Some(0));
        let counter = |unit, layout| TrackLayout { unit: Some(unit), ..layout };
        match self {
            Self::Thread(0) | Self::ProcessRanges(0) => under_process(UNKNOWN_THREAD),
            Self::Thread(tid) => {
                TrackLayout::new(Parent::Thread(*tid), format!("Overlaps on thread {tid}"), None)
            }
            Self::ProcessRanges(tid) => {
                let parent = Parent::Track(Self::Thread(*tid));
                TrackLayout::new(parent, format!("Ranges from thread {tid}"), None)
            }
            Self::Ranges(line) => of_stream(line, " ranges", 0),
            Self::Work(line) => of_stream(line, "", 1),
            Self::Stalls(Some(line)) => of_stream(line, " stalls", 2),
            Self::Stalls(None) => under_process("Stalls by dispatch"),
            Self::Barriers(agent) => after_streams(Some(*agent), "HIP events", -1),
            Self::MemoryInUse(agent) => {
                counter(Unit::SizeBytes, after_streams(Some(*agent), "Memory in use", 0))
            }
            Self::Allocations(None) => under_process("Other allocations"),
            Self::Allocations(agent) => after_streams(*agent, "Allocations", 1),
            Self::ScratchInUse(agent) => {
                counter(Unit::SizeBytes, after_streams(Some(*agent), "Scratch in use", 2))
            }
            Self::Scratch(agent) => after_streams(*agent, "Scratch", 3),
            Self::Counter(agent, name) => {
                counter(Unit::Unspecified, after_streams(*agent, name, 4))
            }
            Self::KernelCounter(agent, name) => {
                counter(Unit::Unspecified, after_streams(Some(*agent), name, 5))
            }
            Self::ThreadTrace(track) => {
                let (above, name, order) = track.describe();
                let parent = above.map(Self::ThreadTrace).map_or(Parent::Process, Parent::Track);
                let unit = track.is_counter().then_some(Unit::Unspecified);
                TrackLayout { parent, name, order: Some(order), unit, orders_children: true }
            }
            Self::Named(name) => under_process(name),
        }
    }
}

/// One of the three tracks of a stream or queue, which stand together in the order of `place`.
fn of_stream(line: &Placement, suffix: &str, place: i32) -> TrackLayout {
    let (name, number) = match (line.stream, line.queue) {
        (Some(stream), _) => (format!("Stream {stream}"), stream),
        (None, Some(queue)) => (format!("Queue {queue}"), queue),
        (None, None) => ("Copies".into(), u64::MAX),
    };
    let order = 3 * number.min(1 << 29) as i32 + place;
    TrackLayout::new(Parent::Gpu(line.agent), name + suffix, Some(order))
}

/// `GPU 0 (AMD Instinct MI300X, gfx942, 0000:c1:00.0)`.
pub fn agent_name(agent: &Agent) -> String {
    let is_gpu = agent.kind == AgentKind::Gpu;
    let facts =
        [Some(&*agent.product), is_gpu.then_some(&*agent.name), agent.pci_address.as_deref()];
    let mut facts: Vec<_> = facts.into_iter().flatten().filter(|it| !it.is_empty()).collect();
    facts.dedup();
    let facts = if facts.is_empty() { String::new() } else { format!(" ({})", facts.join(", ")) };
    // Perfetto lists a process's tracks by name, and its GPUs should come first.
    let side = if is_gpu { "" } else { "Host " };
    format!("{side}{}{facts}", agent.label())
}

/// For an agent that runs work, and that the recording does not describe.
pub fn unknown_gpu_name(agent: AgentId) -> String {
    format!("GPU (agent {})", agent.0)
}

/// For an agent that runs no work, and that the recording does not describe.
pub fn unknown_agent_name(agent: AgentId) -> String {
    format!("Other agent {}", agent.0)
}

/// `Rank 3: train on node1`. Perfetto adds `shown_pid` to it, so the process's own ID is in the
/// name only where it differs.
pub fn process_name(process: &Process, shown_pid: u32) -> String {
    let mut title = match (rank_label(process), process.name.as_deref()) {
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

/// `Rank 3: train 4711`. Several processes may have inherited one rank.
pub fn short_process_name(process: &Process) -> String {
    match (rank_label(process), process.name.as_deref()) {
        (Some(rank), Some(name)) => format!("{rank}: {name} {}", process.pid),
        (Some(rank), None) => rank,
        (None, name) => format!("{} {}", name.unwrap_or("Process"), process.pid),
    }
}

/// `Rank 007`, as wide as the job's other ranks, since older viewers sort processes by name.
fn rank_label(process: &Process) -> Option<String> {
    let job = &process.job;
    let highest = job.world_size.map(|size| size.saturating_sub(1)).or(job.highest_rank);
    let width = highest.unwrap_or(0).to_string().len();
    Some(format!("Rank {:0width$}", job.rank?))
}
