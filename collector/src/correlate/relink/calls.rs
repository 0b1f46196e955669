//! The calls that were kept: which of them others are inside, and whose work is yet to come.

use foldhash::HashMap;

use super::queue::Queue;
use crate::record::{Call, Correlation, Event, Launch, Links, RecordId, Tid};

/// Threads come and go without notice, so their stacks are forgotten beyond this.
const MAX_THREADS: usize = 1 << 16;

/// A call that was kept, and whose flows have not all arrived.
pub struct InFlight {
    /// With the flow that comes next, as the correlator numbers them.
    pub launch: Launch,
    pub left: u32,
    pub correlation: Correlation,
    pub range: Option<RecordId>,
    /// Where it waits in the queue, if its flows are counted anew.
    place: Option<usize>,
}

#[derive(Default)]
pub struct Calls {
    /// For each thread, the calls in progress, each with the innermost that was kept.
    stacks: HashMap<Tid, Vec<(RecordId, Option<RecordId>)>>,
    pub in_flight: HashMap<RecordId, InFlight>,
}

impl Calls {
    /// Returns the innermost kept call around this one.
    pub fn enter(&mut self, call: &Call, links: &Links, kept: bool) -> Option<RecordId> {
        if self.stacks.len() > MAX_THREADS {
            self.stacks.clear();
        }
        let stack = self.stacks.entry(call.thread).or_default();
        while stack.pop_if(|(outer, _)| Some(*outer) != links.caller).is_some() {}
        let caller = stack.last().and_then(|(_, kept)| *kept);
        stack.push((links.id, if kept { Some(links.id) } else { caller }));
        caller
    }

    /// Notes the flows of a call that is about to be queued.
    pub fn expect(&mut self, call: &mut Call, links: &mut Links, queue: &mut Queue) {
        if links.expected_work > 0 {
            let (name, thread, time) = (call.name.clone(), call.thread, call.time);
            let flight = InFlight {
                launch: Launch { call: links.id, name, thread, time, flow: Some(0) },
                left: links.expected_work,
                correlation: call.correlation,
                range: links.range,
                place: queue.recounts.then(|| queue.hold_next()),
            };
            self.in_flight.insert(links.id, flight);
        }
        if queue.recounts {
            (call.launched, links.expected_work) = (0, 0);
        }
    }

    /// Whether the call was kept, and its thread may still be in it.
    pub fn is_inside(&self, thread: Tid, call: RecordId) -> bool {
        self.stacks.get(&thread).is_some_and(|stack| stack.contains(&(call, Some(call))))
    }

    /// Whether `call` is made inside one whose work is yet to come.
    pub fn is_part_of_a_launch(&self, call: &Call, links: &Links) -> bool {
        let stack = self.stacks.get(&call.thread).map_or(&[][..], Vec::as_slice);
        stack.iter().any(|(outer, _)| Some(*outer) == links.caller)
            && stack.iter().any(|(outer, _)| self.in_flight.contains_key(outer))
    }

    /// Uses up `count` of a call's flows. Returns the call's ID for its work, if it was in flight.
    pub fn arrive(
        &mut self,
        launch: &Launch,
        count: u32,
        queue: &mut Queue,
    ) -> Option<Correlation> {
        let flight = self.in_flight.get_mut(&launch.call)?;
        let correlation = flight.correlation;
        if let Some(flow) = launch.flow {
            flight.left = flight.left.saturating_sub(count);
            flight.launch.flow = Some(flow.saturating_add(count));
        }
        if flight.left == 0 {
            flight.place.into_iter().for_each(|place| queue.settle(place));
            self.in_flight.remove(&launch.call);
        }
        Some(correlation)
    }

    /// Which of its call's flows work that is kept gets. `correlation` is the work's.
    pub fn flow(
        &self,
        launch: &Launch,
        (correlation, count): (Correlation, u32),
        queue: &mut Queue,
    ) -> Option<u32> {
        let Some(place) = self.in_flight.get(&launch.call)?.place else { return launch.flow };
        let record = queue.get_mut(place)?;
        if let Event::Call(call) = &mut record.event
            && call.correlation == correlation
        {
            call.launched += count;
        }
        record.links.expected_work += count;
        Some(record.links.expected_work - count)
    }
}
