//! The stack from which work was launched.

use rocspan_collector::record::{Stack, Work};

use super::argument::Argument;
use crate::pftrace::decoded::Args;
use crate::pftrace::encoder::Draft;

pub struct Callstack;

impl Argument<Option<Stack>> for Callstack {
    #[inline]
    fn write(self, stack: &Option<Stack>, event: &mut Draft<'_>) {
        if let Some(stack) = stack {
            event.callstack(stack);
        }
    }

    fn read(self, args: &Args) -> Option<Stack> {
        args.stack.clone()
    }
}

/// Gives the stack of work its weight in a flame graph: its nanoseconds on the GPU.
#[inline]
pub fn write_weight(event: &mut Draft<'_>, work: &Work) {
    if work.context.stack.is_some()
        && let Some(ns) = work.time.usable_duration()
    {
        event.callstack_weight(ns as f64);
    }
}
