//! The rows of calls, markers, GPU work, memory and counters. Each has a row of `rocpd_event`,
//! whose `stack_id` is the correlation ID.

use rocspan_collector::record::{
    AgentKind, Call, Counter, Direction, Memory, MemoryAction, Placement, Pool, Transfer,
};
use serde_json::json;

use super::batch::row;
use super::catalogue::Catalogue;
use crate::rocprofv3::rows::{Dispatch, Head};
use crate::rocprofv3::vocabulary;

/// The `extdata` of a row that has none.
const NOTHING: &str = "{}";
/// The category of a counter's reading over time.
const READING: &str = "COUNTER";

pub struct Records {
    pub catalogue: Catalogue,
    last_event: u64,
}

impl Records {
    pub fn new(catalogue: Catalogue) -> Self {
        Self { catalogue, last_event: 0 }
    }

    /// rocprofv3 keeps the column `correlation_id` for IDs that the program gave, so it is 0.
    fn event(&mut self, category: &str, [id, parent]: [u64; 2], extdata: &str) -> u64 {
        self.last_event += 1;
        let category = self.catalogue.string(category);
        row!(self.catalogue.batch, Event: self.last_event, category, id, parent, 0u32, extdata);
        self.last_event
    }

    fn region(&mut self, head: &Head, name: &str, event: u64) {
        let it = &mut self.catalogue;
        row!(it.batch, Region: it.node, it.pid, it.thread(head.thread), head.time.start,
            head.time.end, it.string(name), event);
    }

    pub fn call(&mut self, head: &Head, category: &str, call: &Call) {
        let event = self.event(category, [head.correlation, head.ancestor], NOTHING);
        self.region(head, &call.name, event);
        for (position, (name, value)) in (0u32..).zip(call.args.iter()) {
            row!(self.catalogue.batch, Argument: event, position, "", name, value);
        }
    }

    /// A marker's row is named after the function that made it, and its text is in its event.
    pub fn marker(&mut self, head: &Head, function: &str, message: &str) {
        let text = json!({"message": message}).to_string();
        let event = self.event(vocabulary::MARKER, [head.correlation, head.ancestor], &text);
        if function != vocabulary::MARK {
            return self.region(head, function, event);
        }
        let it = &mut self.catalogue;
        row!(it.batch, Sample: it.track(head.thread, vocabulary::MARKER), head.time.start, event);
    }

    /// AMD's view drops a kernel that has no queue or region, so those are 0 and empty at least.
    pub fn dispatch(&mut self, dispatch: &Dispatch<'_>) {
        let Dispatch { head, placement, kernel, shown, timed, .. } = dispatch;
        let region = if shown.is_renamed { &shown.text } else { "" };
        let [start, end] = [head.time.start, head.time.end].map(|time| timed.then_some(time));
        let event = self.event(vocabulary::KERNEL, [head.correlation; 2], NOTHING);
        let it = &mut self.catalogue;
        let grid = |axis: usize| kernel.grid.map(|grid| grid[axis]);
        let group = |axis: usize| kernel.workgroup.map(|workgroup| workgroup[axis]);
        row!(it.batch, Dispatch: it.node, it.pid, it.thread(head.thread),
            it.agent(Some(placement.agent), AgentKind::Gpu), it.symbol(dispatch),
            dispatch.dispatch_id, it.queue(placement.queue.or(Some(0))), it.stream(placement.stream),
            start, end, kernel.scratch_bytes, kernel.lds_bytes,
            group(0), group(1), group(2), grid(0), grid(1), grid(2), it.string(region), event);
        for counter in &kernel.counters {
            let id = it.counter(Some(placement.agent), &counter.name);
            row!(it.batch, Reading: event, id, counter.value);
        }
    }

    pub fn copy(&mut self, head: &Head, copy: &Transfer, placement: Placement) {
        use Direction::{DeviceToHost, HostToDevice, HostToHost};
        let event = self.event(vocabulary::COPY, [head.correlation; 2], NOTHING);
        let it = &mut self.catalogue;
        let kind = |on_host: [Direction; 2]| match on_host.contains(&copy.direction) {
            true => AgentKind::Cpu,
            false => AgentKind::Gpu,
        };
        row!(it.batch, Copy: it.node, it.pid, it.thread(head.thread), head.time.start,
            head.time.end, it.string(vocabulary::direction(copy.direction)),
            it.agent(copy.destination, kind([HostToHost, DeviceToHost])), copy.destination_address,
            it.agent(copy.source, kind([HostToHost, HostToDevice])), copy.source_address,
            copy.bytes, it.queue(placement.queue), it.stream(placement.stream), event);
    }

    pub fn memory(&mut self, head: &Head, memory: &Memory) {
        let (category, _) = vocabulary::memory(memory);
        let event = self.event(category, [head.correlation, head.ancestor], NOTHING);
        let action = match memory.action {
            MemoryAction::Allocate => "ALLOC",
            MemoryAction::Free => "FREE",
            MemoryAction::Reclaim => "RECLAIM",
        };
        let level = match memory.pool {
            Pool::Heap => "REAL",
            Pool::Virtual => "VIRTUAL",
            Pool::Scratch => "SCRATCH",
        };
        // As in rocprofv3's, the sizes add up to what was allocated.
        let bytes = if memory.action == MemoryAction::Allocate { memory.bytes } else { Some(0) };
        let flags = memory.flags.map(|flags| json!({"flags": flags.to_string()}).to_string());
        let agent = memory
            .agent
            .or(memory.usage.filter(|_| memory.pool == Pool::Scratch).map(|it| it.agent));
        let it = &mut self.catalogue;
        row!(it.batch, Memory: it.node, it.pid, it.thread(head.thread),
            agent.map(|agent| it.agent(Some(agent), AgentKind::Gpu)), action, level,
            head.time.start, head.time.end, memory.address, bytes, it.queue(memory.queue), event,
            flags.as_deref().unwrap_or(NOTHING));
    }

    /// A sample on a track of the counter's name, as rocprofiler-systems has them.
    pub fn reading(&mut self, Counter { time, agent, reading }: &Counter) {
        let event = self.event(READING, [0, 0], NOTHING);
        let it = &mut self.catalogue;
        row!(it.batch, Sample: it.track(it.pid, &reading.name), *time, event);
        row!(it.batch, Reading: event, it.counter(*agent, &reading.name), reading.value);
    }
}
