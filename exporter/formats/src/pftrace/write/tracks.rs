//! The tracks that one process has in the file. Each is described when it is first used.

use foldhash::HashMap;
use rocspan_collector::record::{Agent, AgentId, Interval, Placement, Tid};
use rocspan_protos::track_descriptor::{ChildTracksOrdering, SiblingMergeBehavior};
use rocspan_protos::{CounterDescriptor, ThreadDescriptor, TrackDescriptor};

use super::lanes::{Lanes, Place};
use crate::pftrace::encoder::{Encoder, Slot};
use crate::pftrace::schema::tracks::{
    Parent, TrackKey, agent_name, unknown_agent_name, unknown_gpu_name,
};

/// So many streams of a GPU get their track from a copy.
const MAX_COPYING_STREAMS: u64 = 8;

/// What the viewer shows as one track. In the file each lane is a track of its own, and Perfetto
/// merges them since they are siblings of one name.
pub struct Track {
    pub lanes: Lanes,
    /// It is kept only for its open slices.
    pub has_ended: bool,
    /// Each lane's ID.
    ids: Vec<u64>,
    /// The descriptor of any further lane, without its ID.
    descriptor: TrackDescriptor,
}

impl Track {
    /// One that belongs to no process.
    pub fn global(name: &str) -> Self {
        let descriptor = TrackDescriptor { name: Some(name.into()), ..Default::default() };
        Self { lanes: Lanes::flat(), has_ended: false, ids: Vec::new(), descriptor }
    }

    /// One that belongs to no process, and may have others under it. Its further lanes are such.
    pub fn top(name: String, further_lanes: &str, packets: &mut Encoder) -> Self {
        let id = packets.new_track_id();
        let mut track = Self::global(further_lanes);
        (track.ids, track.descriptor.parent_uuid) = (vec![id], Some(id));
        track.name(name, packets);
        track
    }

    /// Names a [`top`](Self::top) track. Perfetto renames only a track that it does not merge.
    pub fn name(&self, name: String, packets: &mut Encoder) {
        packets.describe(TrackDescriptor {
            uuid: self.ids.first().copied(),
            name: Some(name),
            sibling_merge_behavior: Some(SiblingMergeBehavior::None.into()),
            ..Default::default()
        });
    }

    /// One under a [`top`](Self::top) track.
    pub fn child(&self, name: &str) -> Self {
        let mut track = Self::global(name);
        track.descriptor.parent_uuid = self.ids.first().copied();
        track
    }

    /// Where a slice can be written whole.
    #[inline]
    pub fn for_slice(&mut self, time: Interval, packets: &mut Encoder) -> Slot {
        let place = self.lanes.place(time);
        self.slot(place, packets)
    }

    pub fn slot(&mut self, place: Place, packets: &mut Encoder) -> Slot {
        while self.ids.len() <= place.lane {
            let id = packets.new_track_id();
            packets.describe(TrackDescriptor { uuid: Some(id), ..self.descriptor.clone() });
            self.ids.push(id);
        }
        // Times never fall at one depth of one lane, so each gets an incremental clock. With a step
        // of 11, the depths of neighbouring tracks seldom share one.
        let track = self.ids[place.lane];
        Slot { track, clock: track as usize + 11 * place.depth }
    }
}

struct AgentTrack {
    id: u64,
    is_named: bool,
}

#[derive(Default)]
pub struct Tracks {
    /// The ID of its own track.
    pub process: u64,
    /// The ID that the process is shown under.
    pub pid: i32,
    tracks: Vec<Track>,
    /// Where each track is in `tracks`.
    indices: HashMap<TrackKey, usize>,
    /// The places there of the tracks that were forgotten.
    vacant: Vec<usize>,
    agents: HashMap<AgentId, AgentTrack>,
    agent_names: HashMap<AgentId, String>,
    /// How often each GPU has had a copy on a stream without a track.
    copying_streams: HashMap<AgentId, u64>,
}

impl Tracks {
    pub fn new(process: u64, pid: i32) -> Self {
        Self { process, pid, ..Self::default() }
    }

    pub fn get(&mut self, key: &TrackKey, packets: &mut Encoder) -> &mut Track {
        let index = self.indices.get(key).copied().unwrap_or_else(|| {
            let track = self.create(key, packets);
            let index = self.vacant.pop().unwrap_or(self.tracks.len());
            match self.tracks.get_mut(index) {
                Some(forgotten) => *forgotten = track,
                None => self.tracks.push(track),
            }
            self.indices.insert(key.clone(), index);
            index
        });
        &mut self.tracks[index]
    }

    /// Forgets a track that is to get no further slice, unless one is still open on it.
    pub fn end(&mut self, key: &TrackKey) {
        let Some(&index) = self.indices.get(key) else { return };
        self.tracks[index].has_ended = true;
        if !self.tracks[index].lanes.has_open() {
            self.vacant.extend(self.indices.remove(key));
        }
    }

    /// Where a slice can be written whole.
    #[inline]
    pub fn for_slice(&mut self, key: &TrackKey, time: Interval, packets: &mut Encoder) -> Slot {
        self.get(key, packets).for_slice(time, packets)
    }

    /// The stream on whose track work is drawn. Libraries make hundreds of streams for a copy or
    /// two, so those after the first few share one track until they run a kernel.
    #[inline]
    pub fn line(&mut self, placement: Placement, is_kernel: bool) -> Placement {
        let line = placement.line();
        if is_kernel || line.stream.is_none() || self.indices.contains_key(&TrackKey::Work(line)) {
            return line;
        }
        let count = self.copying_streams.entry(line.agent).or_default();
        *count += 1;
        if *count <= MAX_COPYING_STREAMS { line } else { Placement { stream: None, ..line } }
    }

    /// The stream on whose track the work of `line` has been drawn so far.
    pub fn line_so_far(&self, line: Placement) -> Placement {
        let shared = Placement { stream: None, ..line };
        if self.indices.contains_key(&TrackKey::Work(line)) { line } else { shared }
    }

    /// Where an instant or a counter's value can be written.
    pub fn for_point(&mut self, key: &TrackKey, packets: &mut Encoder) -> Slot {
        self.get(key, packets).slot(Place { lane: 0, depth: 0 }, packets).for_points()
    }

    pub fn name_thread(&mut self, tid: Tid, name: &str, packets: &mut Encoder) {
        if tid != 0 {
            let id = self.get(&TrackKey::Thread(tid), packets).ids[0];
            packets.describe(self.thread(id, tid, Some(name.into())));
        }
    }

    pub fn name_agent(&mut self, agent: &Agent) {
        self.agent_names.insert(agent.id, agent_name(agent));
    }

    /// Names the agents that were never introduced and have run nothing.
    pub fn flush(&mut self, packets: &mut Encoder) {
        let waiting = self.agents.iter().filter(|(_, track)| !track.is_named);
        let mut waiting: Vec<_> = waiting.map(|(agent, _)| *agent).collect();
        waiting.sort_unstable();
        for agent in waiting {
            self.agent(agent, Some(unknown_agent_name(agent)), packets);
        }
    }

    fn create(&mut self, key: &TrackKey, packets: &mut Encoder) -> Track {
        let layout = key.layout();
        let mut ids = Vec::new();
        let parent = match layout.parent {
            Parent::Process => self.process,
            Parent::Agent(agent) => self.agent(agent, None, packets),
            Parent::Gpu(agent) => self.agent(agent, Some(unknown_gpu_name(agent)), packets),
            Parent::Thread(tid) => {
                let id = packets.new_track_id();
                packets.describe(self.thread(id, tid, None));
                ids.push(id);
                id
            }
            Parent::Track(above) => self.for_point(&above, packets).track,
        };
        let descriptor = TrackDescriptor {
            parent_uuid: Some(parent),
            name: Some(layout.name),
            sibling_order_rank: layout.order,
            counter: layout.unit.map(|unit| CounterDescriptor { unit: Some(unit.into()) }),
            child_ordering: layout.orders_children.then_some(ChildTracksOrdering::Explicit.into()),
            ..Default::default()
        };
        let lanes = if key.nests() { Lanes::nesting() } else { Lanes::flat() };
        Track { lanes, has_ended: false, ids, descriptor }
    }

    fn thread(&self, id: u64, tid: Tid, thread_name: Option<String>) -> TrackDescriptor {
        let (pid, tid) = (Some(self.pid), Some(tid.cast_signed()));
        let thread = Some(ThreadDescriptor { pid, tid, thread_name });
        TrackDescriptor { uuid: Some(id), thread, ..Default::default() }
    }

    /// The ID of the agent's track. That is described at once, so that its children have their
    /// process in a file that is cut off. But a track can be named only once, so it has no name
    /// until the agent is introduced or a `fallback` is given.
    fn agent(&mut self, agent: AgentId, fallback: Option<String>, packets: &mut Encoder) -> u64 {
        let is_new = !self.agents.contains_key(&agent);
        let new = || AgentTrack { id: packets.new_track_id(), is_named: false };
        let track = self.agents.entry(agent).or_insert_with(new);
        let name = self.agent_names.get(&agent).cloned().or(fallback).filter(|_| !track.is_named);
        if is_new || name.is_some() {
            track.is_named = name.is_some();
            packets.describe(TrackDescriptor {
                uuid: Some(track.id),
                parent_uuid: Some(self.process),
                name,
                child_ordering: Some(ChildTracksOrdering::Explicit.into()),
                ..Default::default()
            });
        }
        track.id
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ended_track_gives_way_unless_a_slice_is_open_on_it() {
        let (mut tracks, packets) = (Tracks::new(2, 7), &mut Encoder::default());
        for tid in 1..1000 {
            let lanes = &mut tracks.get(&TrackKey::Thread(tid), packets).lanes;
            let place = lanes.open(10, tid % 2 == 0);
            if tid > 2 {
                lanes.close(place, 20);
            }
            tracks.end(&TrackKey::Thread(tid));
        }
        assert_eq!([tracks.indices.len(), tracks.tracks.len()], [2, 3]);
    }
}
