//! GPU work, the ranges that launched it, memory and counters.

use std::cmp::Reverse;

use rocspan_collector::record::{
    CodeObject, Counter, Damage, Extent, Kernel, Launch, Links, Memory, MemoryAction, Operation,
    Pool, RangeSummary, Text, Unreported, Work,
};
use rocspan_protos::track_event::Type;

use super::packets::Slot;
use super::process::{ProcessWriter, Shared};
use super::samples::Drawn;
use super::tracks::Topic;
use super::{details, job};

/// So many projections are gathered and sorted before they are written. An inner range is summed
/// up before the outer one, and must be written after it to be drawn inside it.
const PROJECTIONS_HELD: usize = 1 << 14;

/// A range, over the work that it launched on one stream.
pub struct Projection {
    name: Text,
    depth: u32,
    extent: Extent,
}

impl ProcessWriter {
    pub fn work(&mut self, work: &Work, links: &Links, shared: &mut Shared) {
        let flow = links.launch.as_deref().and_then(|launch| {
            let id = self.flows.arrive(launch, 1);
            // Perfetto would turn a flow round that points back in time.
            let drawable = work.time.start >= launch.time.start;
            drawable.then(|| id.unwrap_or_else(|| self.late_flow(launch, shared)))
        });
        let (category, name, full_name) = match &work.operation {
            Operation::Kernel(kernel) => {
                let name = shared.kernel_names.get(&kernel.name);
                ("kernel", name.short.clone(), name.full.clone())
            }
            Operation::Transfer(copy) => {
                let name = shared.label(copy.direction.label());
                ("copy", name.clone(), name)
            }
        };
        let packets = &mut shared.packets;
        let time = work.time.forward();
        let slot = self.tracks.for_slice(&Topic::Work(work.placement.line()), time, packets);
        let mut begin = packets.event(Type::SliceBegin, slot).named(category, &name);
        details::damage(&mut begin, links.damage, work.time);
        details::work(&mut begin, work, &name, &full_name);
        links.collective.iter().for_each(|collective| job::describe(&mut begin, collective));
        flow.into_iter().for_each(|id| begin.terminating_flow(id));
        details::correlation(&mut begin, work.correlation);
        begin.at(time.start);
        packets.event(Type::SliceEnd, slot).at(time.end);
        links.collective.iter().for_each(|collective| shared.job.arrival(collective, packets));
        if let Operation::Kernel(kernel) = &work.operation {
            self.measure(work, kernel, slot, shared);
        }
    }

    /// Draws a kernel's counters over its time, and lets its samples find it.
    fn measure(&mut self, work: &Work, kernel: &Kernel, slot: Slot, shared: &mut Shared) {
        let (time, packets) = (work.time.forward(), &mut shared.packets);
        for counter in kernel.counters.iter().filter(|_| time.start != 0) {
            let topic = Topic::KernelCounter(work.placement.agent, counter.name.clone());
            let slot = self.tracks.for_point(&topic, packets);
            packets.event(Type::Counter, slot).real_counter(counter.value).at(time.start);
            packets.event(Type::Counter, slot).real_counter(0.0).at(time.end);
        }
        if let Some(dispatch_id) = kernel.dispatch_id {
            let (name, line) = (kernel.name.clone(), work.placement.line());
            let correlation = work.correlation;
            self.samples.remember(Drawn { dispatch_id, correlation, name, time, line, slot });
        }
    }

    pub fn unreported(&mut self, missing: &Unreported, links: &Links, shared: &mut Shared) {
        let launch = links.launch.as_deref();
        let flow = launch.map(|launch| {
            let id = self.flows.arrive(launch, missing.count);
            id.unwrap_or_else(|| self.late_flow(launch, shared))
        });
        let name = shared.label("Unreported work");
        let slot = self.tracks.for_point(&Topic::Unreported, &mut shared.packets);
        let mut instant = shared.packets.event(Type::Instant, slot).named("unreported", &name);
        instant.text("launch", launch.map(|launch| &*launch.name));
        instant.int("count", Some(missing.count));
        instant.int("awaited_until", Some(missing.until));
        flow.into_iter().for_each(|id| instant.terminating_flow(id));
        details::correlation(&mut instant, missing.correlation);
        instant.at(launch.map_or(missing.until, |launch| launch.time.forward().end));
    }

    /// Starts a flow from an instant inside a call that is already written.
    fn late_flow(&mut self, launch: &Launch, shared: &mut Shared) -> u64 {
        let (id, name) = (shared.flow_ids.take(1).start, shared.label("Launch"));
        let slot = self.tracks.for_point(&Topic::Thread(launch.thread), &mut shared.packets);
        let mut instant = shared.packets.event(Type::Instant, slot).named("rocspan", &name);
        instant.flow(id);
        instant.at(launch.time.start);
        id
    }

    pub fn project(&mut self, range: &RangeSummary, shared: &mut Shared) {
        let project = |&extent| Projection { name: range.name.clone(), depth: range.depth, extent };
        self.projections.extend(range.extents.iter().map(project));
        if self.projections.len() >= PROJECTIONS_HELD {
            self.write_projections(shared);
        }
    }

    pub fn write_projections(&mut self, shared: &mut Shared) {
        let packets = &mut shared.packets;
        self.projections
            .sort_by_key(|p| (p.extent.time.start, Reverse(p.extent.time.end), p.depth));
        for Projection { name, extent, .. } in self.projections.drain(..) {
            let slot = self.tracks.for_slice(&Topic::Ranges(extent.line), extent.time, packets);
            let mut begin = packets.event(Type::SliceBegin, slot).named("gpu_range", &name);
            begin.int("operations", Some(extent.operations));
            begin.at(extent.time.start);
            packets.event(Type::SliceEnd, slot).at(extent.time.end);
        }
    }

    pub fn memory(&mut self, memory: &Memory, links: &Links, shared: &mut Shared) {
        let name = shared.label(match (memory.pool, memory.action) {
            (Pool::Heap, MemoryAction::Allocate) => "Allocate",
            (Pool::Heap, _) => "Free",
            (Pool::Virtual, MemoryAction::Allocate) => "Allocate virtual",
            (Pool::Virtual, _) => "Free virtual",
            (Pool::Scratch, MemoryAction::Allocate) => "Allocate scratch",
            (Pool::Scratch, MemoryAction::Free) => "Free scratch",
            (Pool::Scratch, MemoryAction::Reclaim) => "Reclaim scratch",
        });
        let agent = memory.agent.or(memory.usage.map(|usage| usage.agent));
        let scratch = memory.pool == Pool::Scratch;
        let (category, topic) = match scratch {
            true => ("scratch", Topic::Scratch(agent)),
            false => ("memory", Topic::Allocations(agent)),
        };
        let packets = &mut shared.packets;
        let time = memory.time.forward();
        let slot = self.tracks.for_slice(&topic, time, packets);
        let mut begin = packets.event(Type::SliceBegin, slot).named(category, &name);
        details::damage(&mut begin, links.damage, memory.time);
        details::memory(&mut begin, memory);
        details::correlation(&mut begin, memory.correlation);
        begin.at(time.start);
        packets.event(Type::SliceEnd, slot).at(time.end);

        if let Some(usage) = memory.usage.filter(|_| links.damage != Some(Damage::NoStart)) {
            let topic = if scratch { Topic::ScratchInUse } else { Topic::MemoryInUse }(usage.agent);
            let slot = self.tracks.for_point(&topic, packets);
            // A release of scratch may lie within the allocation that replaces it.
            let at = if scratch { time.end } else { time.start };
            packets.event(Type::Counter, slot).counter(usage.bytes).at(at);
        }
    }

    pub fn code_object(&mut self, code: &CodeObject, shared: &mut Shared) {
        let name = shared.label("Load code object");
        let slot = self.tracks.for_point(&Topic::CodeObjects, &mut shared.packets);
        let mut instant = shared.packets.event(Type::Instant, slot).named("code_object", &name);
        details::code_object(&mut instant, code);
        instant.at(code.time);
    }

    pub fn counter(&mut self, counter: &Counter, shared: &mut Shared) {
        let topic = Topic::Counter(counter.agent, counter.reading.name.clone());
        let slot = self.tracks.for_point(&topic, &mut shared.packets);
        let mut event = shared.packets.event(Type::Counter, slot);
        event.int("rocspan.reading", Some(1u8));
        event.int("agent_id", counter.agent.map(|agent| agent.0));
        event.real_counter(counter.reading.value).at(counter.time);
    }
}
