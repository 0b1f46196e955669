//! The tree of one process's tracks. Each is described when it is first used.

use foldhash::HashMap;
use rocspan_collector::record::{Agent, AgentId, AgentKind, Interval, Placement, Text, Tid};
use rocspan_protos::counter_descriptor::Unit;
use rocspan_protos::track_descriptor::ChildTracksOrdering;
use rocspan_protos::{CounterDescriptor, ThreadDescriptor, TrackDescriptor};

use super::lanes::{Lanes, Place};
use super::packets::{Packets, Slot};
use super::thread_trace::Branch;

/// What a track shows.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Topic {
    Thread(Tid),
    /// A thread's ranges that need not nest with its calls.
    ProcessRanges(Tid),
    Work(Placement),
    /// The ranges that launched that work.
    Ranges(Placement),
    Allocations(Option<AgentId>),
    Scratch(Option<AgentId>),
    MemoryInUse(AgentId),
    ScratchInUse(AgentId),
    Counter(Option<AgentId>, Text),
    CodeObjects,
    /// The hardware counters of a GPU's kernels.
    KernelCounter(AgentId, Text),
    /// The samples that lie in no kernel.
    Samples,
    /// The sums of each dispatch's samples, under its stream if that is known.
    Stalls(Option<Placement>),
    KernelStalls,
    UntimedKernels,
    SideFiles,
    ThreadTrace(Branch),
    Unreported,
    Pauses,
    Info,
}

/// The lanes of one topic. Perfetto draws siblings of one name as one track.
pub struct Track {
    pub lanes: Lanes,
    /// Each lane's ID.
    ids: Vec<u64>,
    /// Describes a further lane, but for its ID.
    descriptor: TrackDescriptor,
}

impl Track {
    /// One that belongs to no process.
    pub fn global(name: &str) -> Self {
        let descriptor = TrackDescriptor { name: Some(name.into()), ..Default::default() };
        Self { lanes: Lanes::flat(), ids: Vec::new(), descriptor }
    }

    pub fn slot(&mut self, place: Place, packets: &mut Packets) -> Slot {
        while self.ids.len() <= place.lane {
            let id = packets.new_track_id();
            packets.describe(TrackDescriptor { uuid: Some(id), ..self.descriptor.clone() });
            self.ids.push(id);
        }
        // Times only rise at one depth of one lane. The stride keeps neighbours' depths apart.
        let track = self.ids[place.lane];
        Slot { track, clock: track as usize + 11 * place.depth }
    }
}

struct AgentTrack {
    id: u64,
    described: bool,
}

pub struct Tracks {
    process: u64,
    pid: i32,
    tracks: Vec<Track>,
    /// Where each topic is in `tracks`.
    topics: HashMap<Topic, usize>,
    agents: HashMap<AgentId, AgentTrack>,
    agent_names: HashMap<AgentId, String>,
}

impl Tracks {
    pub fn new(process: u64, pid: i32) -> Self {
        let (tracks, topics, agents, agent_names) = Default::default();
        Self { process, pid, tracks, topics, agents, agent_names }
    }

    pub fn get(&mut self, topic: &Topic, packets: &mut Packets) -> &mut Track {
        let index = self.topics.get(topic).copied().unwrap_or_else(|| {
            let track = self.create(topic, packets);
            self.topics.insert(topic.clone(), self.tracks.len());
            self.tracks.push(track);
            self.tracks.len() - 1
        });
        &mut self.tracks[index]
    }

    /// Where a slice can be written whole.
    #[inline]
    pub fn for_slice(&mut self, topic: &Topic, time: Interval, packets: &mut Packets) -> Slot {
        let track = self.get(topic, packets);
        let place = track.lanes.place(time);
        track.slot(place, packets)
    }

    /// Where an instant or a counter's value can be written.
    pub fn for_point(&mut self, topic: &Topic, packets: &mut Packets) -> Slot {
        let slot = self.get(topic, packets).slot(Place { lane: 0, depth: 0 }, packets);
        Slot { clock: slot.clock + 32, ..slot }
    }

    pub fn name_thread(&mut self, tid: Tid, name: &str, packets: &mut Packets) {
        if tid != 0 {
            let id = self.get(&Topic::Thread(tid), packets).ids[0];
            packets.describe(self.thread(id, tid, Some(name.into())));
        }
    }

    pub fn name_agent(&mut self, agent: &Agent) {
        let architecture = Some(&*agent.name).filter(|_| agent.kind == AgentKind::Gpu);
        let facts = [Some(&*agent.product), architecture, agent.pci_address.as_deref()];
        let mut facts: Vec<_> = facts.into_iter().flatten().filter(|f| !f.is_empty()).collect();
        facts.dedup();
        let facts =
            if facts.is_empty() { String::new() } else { format!(" ({})", facts.join(", ")) };
        // Perfetto lists a process's tracks by name, and its GPUs should come first.
        let side = if agent.kind == AgentKind::Gpu { "" } else { "Host " };
        self.agent_names.insert(agent.id, format!("{side}{}{facts}", agent.label()));
    }

    /// Describes the agents that were never introduced and have run nothing.
    pub fn flush(&mut self, packets: &mut Packets) {
        let waiting = self.agents.iter().filter(|(_, track)| !track.described);
        let mut waiting: Vec<_> = waiting.map(|(agent, _)| *agent).collect();
        waiting.sort_unstable();
        for agent in waiting {
            self.agent(agent, Some(format!("Other agent {}", agent.0)), packets);
        }
    }

    fn create(&mut self, topic: &Topic, packets: &mut Packets) -> Track {
        // Ranks order an agent's tracks: streams, each under its ranges, and then the rest.
        const AFTER_STREAMS: i32 = i32::MAX - 8;
        let mut under = |agent: Option<AgentId>, name: &str, rank: i32| TrackDescriptor {
            parent_uuid: Some(agent.map_or(self.process, |a| self.agent(a, None, packets))),
            name: Some(name.into()),
            sibling_order_rank: Some(rank),
            ..Default::default()
        };
        let counter = |unit: Unit, track| {
            let counter = Some(CounterDescriptor { unit: Some(unit.into()) });
            TrackDescriptor { counter, ..track }
        };
        let mut ids = Vec::new();
        let descriptor = match topic {
            Topic::Thread(0) | Topic::ProcessRanges(0) => under(None, "Unknown thread", 0),
            Topic::Thread(tid) => {
                ids.push(packets.new_track_id());
                packets.describe(self.thread(ids[0], *tid, None));
                let name = Some(format!("Overlaps on thread {tid}"));
                TrackDescriptor { parent_uuid: Some(ids[0]), name, ..Default::default() }
            }
            Topic::ProcessRanges(tid) => {
                let parent_uuid = Some(self.get(&Topic::Thread(*tid), packets).ids[0]);
                let name = Some(format!("Ranges from thread {tid}"));
                TrackDescriptor { parent_uuid, name, ..Default::default() }
            }
            Topic::Work(line) | Topic::Ranges(line) | Topic::Stalls(Some(line)) => {
                let (name, number) = match (line.stream, line.queue) {
                    (Some(stream), _) => (format!("Stream {stream}"), stream),
                    (None, Some(queue)) => (format!("Queue {queue}"), queue),
                    (None, None) => ("Copies".into(), u64::MAX),
                };
                let rank = 3 * number.min(1 << 29) as i32;
                let track = match topic {
                    Topic::Work(_) => under(Some(line.agent), &name, rank + 1),
                    Topic::Stalls(_) => {
                        under(Some(line.agent), &format!("{name} stalls"), rank + 2)
                    }
                    _ => under(Some(line.agent), &format!("{name} ranges"), rank),
                };
                self.agent(line.agent, Some(format!("GPU (agent {})", line.agent.0)), packets);
                track
            }
            Topic::MemoryInUse(agent) => {
                counter(Unit::SizeBytes, under(Some(*agent), "Memory in use", AFTER_STREAMS))
            }
            Topic::Allocations(None) => under(None, "Other allocations", 0),
            Topic::Allocations(agent) => under(*agent, "Allocations", AFTER_STREAMS + 1),
            Topic::ScratchInUse(agent) => {
                counter(Unit::SizeBytes, under(Some(*agent), "Scratch in use", AFTER_STREAMS + 2))
            }
            Topic::Scratch(agent) => under(*agent, "Scratch", AFTER_STREAMS + 3),
            Topic::Counter(agent, name) => {
                counter(Unit::Unspecified, under(*agent, name, AFTER_STREAMS + 4))
            }
            Topic::CodeObjects => under(None, "Loaded code", 0),
            Topic::KernelCounter(agent, name) => {
                counter(Unit::Unspecified, under(Some(*agent), name, AFTER_STREAMS + 5))
            }
            Topic::Samples => under(None, "PC samples", 0),
            Topic::Stalls(None) => under(None, "Stalls by dispatch", 0),
            Topic::KernelStalls => under(None, "Stalls by kernel", 0),
            Topic::UntimedKernels => under(None, "Kernels without times", 0),
            Topic::SideFiles => under(None, "Side files", 0),
            Topic::ThreadTrace(branch) => {
                let (above, name, rank) = branch.describe();
                let child_ordering = Some(ChildTracksOrdering::Explicit.into());
                let mut track = TrackDescriptor { child_ordering, ..under(None, &name, rank) };
                if let Some(above) = above {
                    track.parent_uuid =
                        Some(self.for_point(&Topic::ThreadTrace(above), packets).track);
                }
                if branch.is_counter() { counter(Unit::Unspecified, track) } else { track }
            }
            Topic::Unreported => under(None, "Unreported work", 0),
            Topic::Pauses => under(None, "Paused", 0),
            Topic::Info => under(None, "Trace info", 0),
        };
        let nests = matches!(topic, Topic::Thread(_) | Topic::Ranges(_))
            || matches!(topic, Topic::ThreadTrace(branch) if branch.nests());
        Track { lanes: if nests { Lanes::nesting() } else { Lanes::flat() }, ids, descriptor }
    }

    fn thread(&self, id: u64, tid: Tid, thread_name: Option<String>) -> TrackDescriptor {
        let (pid, tid) = (Some(self.pid), Some(tid.cast_signed()));
        let thread = Some(ThreadDescriptor { pid, tid, thread_name });
        TrackDescriptor { uuid: Some(id), thread, ..Default::default() }
    }

    /// The agent's track. It can be named only once, so without an introduction that waits for
    /// `fallback`: a descriptor may follow its children.
    fn agent(&mut self, agent: AgentId, fallback: Option<String>, packets: &mut Packets) -> u64 {
        let new = || AgentTrack { id: packets.new_track_id(), described: false };
        let track = self.agents.entry(agent).or_insert_with(new);
        if !track.described
            && let Some(name) = self.agent_names.get(&agent).cloned().or(fallback)
        {
            track.described = true;
            packets.describe(TrackDescriptor {
                uuid: Some(track.id),
                parent_uuid: Some(self.process),
                name: Some(name),
                child_ordering: Some(ChildTracksOrdering::Explicit.into()),
                ..Default::default()
            });
        }
        track.id
    }
}
