//! What a kernel does for RCCL.

use rocspan_collector::record::Collectives;

use super::argument::Argument;
use crate::pftrace::decoded::Args;
use crate::pftrace::encoder::Draft;

pub struct CollectiveArguments;

impl Argument<Option<Collectives>> for CollectiveArguments {
    #[inline]
    fn write(self, _: &Option<Collectives>, _: &mut Draft<'_>) {}

    fn read(self, _: &Args) -> Option<Collectives> {
        None
    }
}
