//! Which calls are in progress on each thread.

use foldhash::HashMap;

use super::window::Position;
use crate::record::{Call, Fields, Interval, Nanos, Owners, RecordId, Text, Tid};

/// A call that later ones may be inside.
pub struct Frame {
    pub id: RecordId,
    pub position: Position,
    pub name: Text,
    pub time: Interval,
    pub args: Fields,
    pub owners: Owners,
    /// The depth of the innermost HIP call around it, or its own if it is one.
    hip: Option<usize>,
}

/// Where a call stands among those of its thread.
pub struct Nesting<'a> {
    /// The call that it is inside.
    pub caller: Option<RecordId>,
    pub owners: &'a Owners,
    /// The call that a person would say launched its work: the HIP call around an HSA call.
    pub launcher: &'a Frame,
}

#[derive(Default)]
pub struct CallStacks(HashMap<Tid, Vec<Frame>>);

impl CallStacks {
    /// `owners` finds the call's owners, given the call that it is inside.
    pub fn enter(
        &mut self,
        call: &Call,
        id: RecordId,
        position: Position,
        owners: impl FnOnce(Option<&Frame>) -> Owners,
    ) -> Nesting<'_> {
        let stack = self.0.entry(call.thread).or_default();
        let time = call.time.forward();
        let inside = |outer: &Frame| outer.time.contains(time) && time.start < outer.time.end;
        while stack.pop_if(|outer| !inside(outer)).is_some() {}

        let depth = stack.len();
        let caller = stack.last().map(|outer| outer.id);
        let outer_hip = stack.last().and_then(|outer| outer.hip);
        let hip = if call.domain.is_hip() { Some(depth) } else { outer_hip };
        let (name, args, owners) = (call.name.clone(), call.args.clone(), owners(stack.last()));
        stack.push(Frame { id, position, name, time: call.time, args, owners, hip });
        let launcher = hip.filter(|_| call.domain.is_hsa()).unwrap_or(depth);
        Nesting { caller, owners: &stack[depth].owners, launcher: &stack[launcher] }
    }

    /// For when no later call is inside an earlier one.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Forgets the threads that have been in no call since `time`.
    pub fn forget_idle_since(&mut self, time: Nanos) {
        self.0.retain(|_, stack| stack.first().is_some_and(|outer| outer.time.end >= time));
    }
}
