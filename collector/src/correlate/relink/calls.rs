//! The calls that were kept: which of them others are inside, and whose work is yet to come.

use super::Output;
use crate::cache::Cache;
use crate::correlate::Outstanding;
use crate::correlate::window::Position;
use crate::record::{Call, Correlation, Event, Launch, Links, Owners, RecordId, Tid};

/// Threads come and go without notice, so their stacks are forgotten beyond this.
const MAX_THREADS: usize = 1 << 16;

/// A call that was kept, and whose work has not all come.
#[derive(Clone)]
pub struct InFlight {
    pub launch: Launch,
    pub correlation: Correlation,
    pub range: Option<RecordId>,
    pub owners: Owners,
    /// Where it is held in the window, if its work is counted anew.
    held_at: Option<Position>,
}

/// A call that a thread is in.
#[derive(PartialEq)]
struct Frame {
    call: RecordId,
    /// The innermost call that was kept, from this one outwards.
    kept: Option<RecordId>,
}

#[derive(Default)]
pub struct Calls {
    stacks: Cache<Tid, Vec<Frame>, MAX_THREADS>,
    pub in_flight: Outstanding<RecordId, InFlight>,
}

impl Calls {
    /// Returns the innermost kept call around this one.
    pub fn enter(&mut self, call: &Call, links: &Links, is_kept: bool) -> Option<RecordId> {
        let stack = self.stacks.entry(call.thread).or_default();
        while stack.pop_if(|outer| Some(outer.call) != links.caller).is_some() {}
        let caller = stack.last().and_then(|outer| outer.kept);
        stack.push(Frame { call: links.id, kept: if is_kept { Some(links.id) } else { caller } });
        caller
    }

    /// Notes the work of a call that is about to enter the window.
    pub fn expect(&mut self, call: &mut Call, links: &mut Links, out: &mut Output) {
        if links.expected_work > 0 {
            let (name, thread, time) = (call.name.clone(), call.thread, call.time);
            let in_flight = InFlight {
                launch: Launch { call: links.id, name, thread, time, flow: None },
                correlation: call.correlation,
                range: links.range,
                owners: links.owners.clone(),
                held_at: out.recounts.then(|| out.window.next_position()),
            };
            out.holds.waiting.extend(in_flight.held_at);
            self.in_flight.expect(links.id, links.expected_work, in_flight);
        }
        if out.recounts {
            (call.launched, links.expected_work) = (0, 0);
        }
    }

    /// Whether the call was kept, and its thread may still be in it.
    pub fn is_inside(&self, thread: Tid, call: RecordId) -> bool {
        self.stack(thread).contains(&Frame { call, kept: Some(call) })
    }

    /// Whether `call` is made inside one whose work is yet to come.
    pub fn is_part_of_a_launch(&self, call: &Call, links: &Links) -> bool {
        let stack = self.stack(call.thread);
        stack.iter().any(|outer| Some(outer.call) == links.caller)
            && stack.iter().any(|outer| self.in_flight.get(outer.call).is_some())
    }

    /// Counts off work, kept or not. Returns the call's correlation ID, if it was in flight.
    pub fn arrive(&mut self, launch: &Launch, count: u32, out: &mut Output) -> Option<Correlation> {
        let arrival = self.in_flight.arrive(launch.call, launch.expected(count))?;
        if arrival.is_last
            && let Some(position) = arrival.launch.held_at
        {
            out.holds.waiting.remove(&position);
        }
        Some(arrival.launch.correlation)
    }

    /// The number of a kept operation's flow, among those of its call. `correlation` is the operation's.
    pub fn flow(
        &self,
        launch: &Launch,
        correlation: Correlation,
        count: u32,
        out: &mut Output,
    ) -> Option<u32> {
        let Some(position) = self.in_flight.get(launch.call)?.held_at else { return launch.flow };
        let record = out.window.get_mut(position)?;
        if let Event::Call(call) = &mut record.event
            && call.correlation == correlation
        {
            call.launched += count;
        }
        record.links.expected_work += count;
        Some(record.links.expected_work - count)
    }

    fn stack(&self, thread: Tid) -> &[Frame] {
        self.stacks.get(&thread).map_or(&[], Vec::as_slice)
    }
}
