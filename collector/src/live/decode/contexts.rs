//! Gives work its context, from the IDs that its record has.

use super::collectives::Defined;
use super::stacks::Stacks;
use crate::record::Context;

#[derive(Default)]
pub struct Contexts {
    pub stacks: Stacks,
    pub collectives: Defined,
}

impl Contexts {
    #[inline]
    pub fn of(&mut self, stack: u32, collectives: u32) -> Context {
        Context {
            stack: (stack != 0).then(|| self.stacks.get(stack)).flatten(),
            collectives: (collectives != 0).then(|| self.collectives.take(collectives)).flatten(),
            graph: None,
        }
    }
}
