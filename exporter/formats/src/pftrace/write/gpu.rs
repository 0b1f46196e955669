//! GPU work, the ranges that launched it, memory and counters.

use std::cmp::Reverse;
use std::sync::Arc;

use rocspan_collector::record::{
    Counter, Damage, Dependency, Extent, Kernel, Launch, Links, Memory, Nanos, Operation, Owner,
    Placement, Pool, RangeKind, RangeSummary, Unreported, Work,
};
use rocspan_protos::track_event::Type;

use super::process::{ProcessWriter, Shared};
use super::samples::WrittenKernel;
use crate::pftrace::encoder::Slot;
use crate::pftrace::schema::tracks::TrackKey;
use crate::pftrace::schema::{common, derived, gpu, tracks};

/// So many projections are gathered and sorted before they are written. An inner range is summed
/// up before the outer one, and must be written after it to be drawn inside it.
const PROJECTIONS_HELD: usize = 1 << 14;

/// A range, over the work that it launched on one stream.
pub struct Projection {
    range: Arc<Owner>,
    depth: u32,
    extent: Extent,
}

impl ProcessWriter {
    pub fn work(&mut self, work: &Work, links: &Links, shared: &mut Shared) {
        let flow = links.launch.as_deref().and_then(|launch| {
            let id = self.flows.arrive(launch, 1);
            // Perfetto would reverse a flow that points back in time.
            let drawable = work.time.start >= launch.time.start;
            drawable.then(|| id.unwrap_or_else(|| self.late_flow(launch, shared)))
        });
        let Shared { packets, names, job, dialect, .. } = shared;
        let time = work.time.forward();
        let is_kernel = matches!(work.operation, Operation::Kernel(_));
        let line = match dialect.groups_by_queue() && (work.placement.queue.is_some() || !is_kernel)
        {
            true => Placement { stream: None, ..work.placement },
            false => self.tracks.line(work.placement, is_kernel),
        };
        let slot = self.tracks.for_slice(&TrackKey::Work(line), time, packets);
        if dialect.has_overview() {
            self.overview.work(work, packets);
        }
        let begin = packets.event(Type::SliceBegin, slot);
        let mut begin =
            gpu::write_work(begin, work, self.additions.name.as_ref(), links.damage, names);
        if let Some(collective) = &links.collective {
            derived::write_collective(&mut begin, collective);
        }
        if let Some(id) = flow {
            begin.terminating_flow(id);
        }
        common::write_correlation(&mut begin, work.correlation);
        self.additions.write(&mut begin);
        begin.at(time.start);
        packets.event(Type::SliceEnd, slot).at(time.end);
        if let Some(collective) = &links.collective
            && dialect.has_overview()
        {
            job.arrival(collective, packets);
        }
        if let Operation::Kernel(kernel) = &work.operation {
            self.measure(work, kernel, slot, shared);
        }
        if let Some(&Dependency::Event(Some((source, reached)))) = links.dependency.as_deref()
            && !shared.dialect.groups_by_queue()
            && source.line() != work.placement.line()
            && (1..=time.start).contains(&reached)
        {
            let source = self.tracks.line_so_far(source.line());
            self.event_wait([(source, reached), (line, time.start)], shared);
        }
    }

    /// Draws a flow between two streams. Its ends are instants, so that the only flow into a kernel
    /// is that from its launch.
    fn event_wait(&mut self, ends: [(Placement, Nanos); 2], shared: &mut Shared) {
        let Shared { packets, names, flow_ids, .. } = shared;
        let id = flow_ids.take(1).start;
        for ((line, time), is_start) in ends.into_iter().zip([true, false]) {
            let slot = self.tracks.for_point(&TrackKey::Work(line), packets);
            let mut end =
                derived::write_event_wait(packets.event(Type::Instant, slot), is_start, names);
            if is_start {
                end.flow(id)
            } else {
                end.terminating_flow(id)
            }
            end.at(time);
        }
    }

    /// Draws a kernel's counters over its time, and lets its samples find it.
    fn measure(&mut self, work: &Work, kernel: &Kernel, slot: Slot, shared: &mut Shared) {
        let (time, packets) = (work.time.forward(), &mut shared.packets);
        let counters = if time.start == 0 { &[][..] } else { &kernel.counters };
        for counter in counters {
            let name = self.additions.counter_track(work.placement.agent, &counter.name);
            let key = TrackKey::KernelCounter(work.placement.agent, name);
            let slot = self.tracks.for_point(&key, packets);
            packets.event(Type::Counter, slot).real_counter(counter.value).at(time.start);
            packets.event(Type::Counter, slot).real_counter(0.0).at(time.end);
        }
        if let Some(dispatch_id) = kernel.dispatch_id {
            let (name, line) = (kernel.name.clone(), work.placement.line());
            let correlation = work.correlation;
            self.samples.remember(WrittenKernel {
                dispatch_id,
                correlation,
                name,
                time,
                line,
                slot,
            });
        }
    }

    /// Perfetto needs a time, so it is an empty slice at the start of its process.
    pub fn untimed_kernel(&mut self, work: &Work, shared: &mut Shared) {
        let Operation::Kernel(kernel) = &work.operation else { return };
        let Shared { packets, names, .. } = shared;
        let slot = self.tracks.for_point(&tracks::UNTIMED_KERNELS, packets);
        let begin = packets.event(Type::SliceBegin, slot);
        gpu::write_untimed_kernel(begin, work, kernel, names).at(self.start);
        packets.event(Type::SliceEnd, slot).at(self.start);
    }

    pub fn unreported(&mut self, missing: &Unreported, links: &Links, shared: &mut Shared) {
        let launch = links.launch.as_deref();
        let flow = launch.map(|launch| {
            let id = self.flows.arrive(launch, missing.count);
            id.unwrap_or_else(|| self.late_flow(launch, shared))
        });
        let Shared { packets, names, .. } = shared;
        let slot = self.tracks.for_point(&derived::UNREPORTED_TRACK, packets);
        let instant = packets.event(Type::Instant, slot);
        let mut instant = derived::write_unreported(instant, missing, launch, names);
        if let Some(id) = flow {
            instant.terminating_flow(id);
        }
        common::write_correlation(&mut instant, missing.correlation);
        instant.at(launch.map_or(missing.until, |launch| launch.time.forward().end));
    }

    /// Starts a flow from an instant inside a call that is already written.
    fn late_flow(&mut self, launch: &Launch, shared: &mut Shared) -> u64 {
        let Shared { packets, names, flow_ids, .. } = shared;
        let id = flow_ids.take(1).start;
        let slot = self.tracks.for_point(&TrackKey::Thread(launch.thread), packets);
        let mut instant = derived::write_flow_start(packets.event(Type::Instant, slot), names);
        instant.flow(id);
        instant.at(launch.time.start);
        id
    }

    pub fn project(&mut self, range: &RangeSummary, shared: &mut Shared) {
        if range.kind() == RangeKind::Frame {
            return;
        }
        if shared.dialect.has_overview() {
            self.overview.range(range, &mut shared.packets);
        }
        // Its extents are on streams.
        if shared.dialect.groups_by_queue() {
            return;
        }
        let project = |extent: &Extent| {
            let extent = Extent { line: self.tracks.line_so_far(extent.line), ..*extent };
            Projection { range: range.owner.clone(), depth: range.depth, extent }
        };
        self.projections.extend(range.extents.iter().map(project));
        if self.projections.len() >= PROJECTIONS_HELD {
            self.write_projections(shared);
        }
    }

    pub fn write_projections(&mut self, shared: &mut Shared) {
        let packets = &mut shared.packets;
        self.projections
            .sort_by_key(|p| (p.extent.time.start, Reverse(p.extent.time.end), p.depth));
        for Projection { range, extent, .. } in self.projections.drain(..) {
            let slot = self.tracks.for_slice(&TrackKey::Ranges(extent.line), extent.time, packets);
            let begin = packets.event(Type::SliceBegin, slot);
            derived::write_projection(begin, &range, &extent).at(extent.time.start);
            packets.event(Type::SliceEnd, slot).at(extent.time.end);
        }
    }

    pub fn memory(&mut self, memory: &Memory, links: &Links, shared: &mut Shared) {
        let agent = memory.agent.or(memory.usage.map(|usage| usage.agent));
        let scratch = memory.pool == Pool::Scratch;
        let key = if scratch { TrackKey::Scratch(agent) } else { TrackKey::Allocations(agent) };
        let Shared { packets, names, .. } = shared;
        let time = memory.time.forward();
        let slot = self.tracks.for_slice(&key, time, packets);
        let begin = packets.event(Type::SliceBegin, slot);
        let mut begin = gpu::write_memory(begin, memory, links.damage, names);
        self.additions.write(&mut begin);
        begin.at(time.start);
        packets.event(Type::SliceEnd, slot).at(time.end);

        if let Some(usage) = memory.usage
            && links.damage != Some(Damage::NoStart)
        {
            let key =
                if scratch { TrackKey::ScratchInUse } else { TrackKey::MemoryInUse }(usage.agent);
            let slot = self.tracks.for_point(&key, packets);
            // A release of scratch may lie within the allocation that replaces it.
            let at = if scratch { time.end } else { time.start };
            packets.event(Type::Counter, slot).counter(usage.bytes).at(at);
        }
    }

    pub fn counter(&mut self, counter: &Counter, shared: &mut Shared) {
        let key = TrackKey::Counter(counter.agent, counter.reading.name.clone());
        let slot = self.tracks.for_point(&key, &mut shared.packets);
        gpu::write_counter(shared.packets.event(Type::Counter, slot), counter).at(counter.time);
    }
}
