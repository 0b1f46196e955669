//! The rows that Perfetto opens with: each process's steps, and what each of its GPUs was busy with.
//!
//! Perfetto folds a process's tracks away, and lists its threads before its GPUs. It shows a track
//! that belongs to no process above all that, provided that the track has another under it.

use std::collections::BTreeMap;

use rocspan_collector::classify::{Activities, Activity};
use rocspan_collector::record::{
    Agent, AgentId, AgentKind, Interval, Nanos, RangeSummary, Undecided, Work,
};
use rocspan_protos::track_event::Type;

use super::tracks::Track;
use crate::pftrace::encoder::Encoder;
use crate::pftrace::schema::derived;
use crate::pftrace::schema::tracks::unknown_gpu_name;

/// So many operations of a GPU, or steps, are gathered and sorted before they are written.
const HELD: usize = 1 << 14;
/// Those operations are drawn as at most so many stretches on a row, about one for each pixel.
const STRETCHES: u64 = 500;
/// Operations that are closer than this are always in one stretch.
const NEAR_NS: u64 = 10_000;

/// A GPU's own row has all its work. Each of these has a row under that.
const PARTS: [(Activity, &str, &str); 3] = [
    (Activity::Compute, "Compute", "Compute"),
    (Activity::Collective, "Collectives", "Collective"),
    (Activity::Copy, "Copies", "Copy"),
];

#[derive(Default)]
struct Gpu {
    name: Option<String>,
    is_host: bool,
    held: Vec<(Interval, Activity)>,
    /// Its own row and those of the parts, each with the end of its last stretch.
    rows: [Option<(Track, Nanos)>; 4],
}

#[derive(Default)]
pub struct Overview {
    /// What the process is called.
    title: String,
    activities: Activities,
    gpus: BTreeMap<AgentId, Gpu>,
    undecided: Undecided<RangeSummary>,
    steps: Vec<RangeSummary>,
    /// For the steps until their work is done, and for the same on the host.
    step_rows: Option<[Track; 2]>,
    steps_until: Nanos,
}

impl Overview {
    /// Says what the process is called, from now on.
    pub fn name(&mut self, title: String, packets: &mut Encoder) {
        self.title = title;
        self.step_rows.iter().for_each(|[whole, _]| whole.name(steps_name(&self.title), packets));
        for (id, gpu) in &self.gpus {
            gpu.rows[0]
                .iter()
                .for_each(|(row, _)| row.name(gpu.row_name(*id, &self.title), packets));
        }
    }

    /// A bound on the slices that are yet to be written.
    pub fn held(&self) -> usize {
        let stretches =
            self.gpus.values().map(|gpu| 2 * gpu.held.len().min(2 * STRETCHES as usize));
        stretches.sum::<usize>() + 2 * self.steps.len()
    }

    pub fn agent(&mut self, agent: &Agent) {
        let gpu = self.gpus.entry(agent.id).or_default();
        (gpu.name, gpu.is_host) = (Some(agent.label()), agent.kind != AgentKind::Gpu);
    }

    #[inline]
    pub fn work(&mut self, work: &Work, packets: &mut Encoder) {
        let gpu = self.gpus.entry(work.placement.agent).or_default();
        if work.time.usable_duration().is_some_and(|ns| ns > 0) && !gpu.is_host {
            gpu.held.push((work.time, self.activities.of(&work.operation)));
            if gpu.held.len() == HELD {
                gpu.write(work.placement.agent, &self.title, packets);
            }
        }
    }

    pub fn range(&mut self, range: &RangeSummary, packets: &mut Encoder) {
        if let (Some(candidate), Some(_)) = (&range.owner.candidate, &range.step) {
            let step = RangeSummary { extents: Vec::new(), ..range.clone() };
            self.undecided.push(candidate, step, |it, own, step| {
                self.steps.extend(own.is(step).then_some(it))
            });
            if self.steps.len() >= HELD {
                self.write_steps(packets);
            }
        }
    }

    pub fn flush(&mut self, packets: &mut Encoder) {
        self.write_steps(packets);
        self.gpus.iter_mut().for_each(|(id, gpu)| gpu.write(*id, &self.title, packets));
    }

    fn write_steps(&mut self, packets: &mut Encoder) {
        self.undecided.release(|it, own, step| self.steps.extend(own.is(step).then_some(it)));
        self.steps.sort_by_key(|step| step.time.start);
        for step in self.steps.drain(..) {
            let Some(time) = &step.step else { continue };
            let [whole, host] = self.step_rows.get_or_insert_with(|| {
                let whole = Track::top(steps_name(&self.title), "Overlapping steps", packets);
                let host = whole.child("On the host");
                [whole, host]
            });
            // A step whose first work is hidden by the one before it is drawn after that one.
            let Interval { start, end } = time.time;
            let follows = (start..start.midpoint(end)).contains(&self.steps_until);
            let drawn = Interval::new(if follows { self.steps_until } else { start }, end);
            self.steps_until = end;
            let slot = whole.for_slice(drawn, packets);
            derived::write_step(packets.event(Type::SliceBegin, slot), &step, time).at(drawn.start);
            packets.event(Type::SliceEnd, slot).at(drawn.end);
            let slot = host.for_slice(step.time, packets);
            derived::write_host_step(packets.event(Type::SliceBegin, slot), &step)
                .at(step.time.start);
            packets.event(Type::SliceEnd, slot).at(step.time.end);
        }
    }
}

fn steps_name(process: &str) -> String {
    format!("{process} steps")
}

impl Gpu {
    fn row_name(&self, id: AgentId, process: &str) -> String {
        format!("{process} {}", self.name.clone().unwrap_or_else(|| unknown_gpu_name(id)))
    }

    fn write(&mut self, id: AgentId, process: &str, packets: &mut Encoder) {
        self.held.sort_by_key(|(time, _)| time.start);
        let (Some((first, _)), Some((last, _))) = (self.held.first(), self.held.last()) else {
            return;
        };
        let near = NEAR_NS.max((last.start - first.start) / STRETCHES);
        let name = self.row_name(id, process);
        let [all, parts @ ..] = &mut self.rows;
        let all = all.get_or_insert_with(|| (Track::top(name, "Busy", packets), 0));
        write_stretches(self.held.iter().map(|(time, _)| *time), near, "Busy", all, packets);
        for (row, (activity, name, title)) in parts.iter_mut().zip(PARTS) {
            let mut times =
                self.held.iter().filter(|it| it.1 == activity).map(|it| it.0).peekable();
            if times.peek().is_some() {
                write_stretches(
                    times,
                    near,
                    title,
                    row.get_or_insert_with(|| (all.0.child(name), 0)),
                    packets,
                );
            }
        }
        self.held.clear();
    }
}

/// `times` are in the order of their starts. What lies before `reached` is not drawn again.
fn write_stretches(
    times: impl Iterator<Item = Interval>,
    near: u64,
    title: &str,
    (track, reached): &mut (Track, Nanos),
    packets: &mut Encoder,
) {
    let mut times = times.peekable();
    while let Some(first) = times.peek() {
        let (start, mut busy_ns, mut operations) = (first.start.max(*reached), 0, 0);
        *reached = start;
        while let Some(time) = times.next_if(|time| time.start <= reached.saturating_add(near)) {
            busy_ns += time.end.saturating_sub(time.start.max(*reached));
            (*reached, operations) = (time.end.max(*reached), operations + 1);
        }
        let time = Interval::new(start, *reached);
        if time.duration() > 0 {
            let slot = track.for_slice(time, packets);
            let begin = packets.event(Type::SliceBegin, slot);
            derived::write_stretch(begin, title, time, busy_ns, operations).at(time.start);
            packets.event(Type::SliceEnd, slot).at(time.end);
        }
    }
}
