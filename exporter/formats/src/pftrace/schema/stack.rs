//! The stack from which work was launched.

use rocspan_collector::record::{Stack, Work};

use super::argument::Argument;
use crate::pftrace::decoded::Args;
use crate::pftrace::encoder::Draft;

pub struct Callstack;

impl Argument<Option<Stack>> for Callstack {
    #[inline]
    fn write(self, _: &Option<Stack>, _: &mut Draft<'_>) {}

    fn read(self, _: &Args) -> Option<Stack> {
        None
    }
}

/// Gives the stack of work its weight in a flame graph.
#[inline]
pub fn write_weight(_: &mut Draft<'_>, _: &Work) {}
