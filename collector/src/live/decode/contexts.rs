//! Gives work its context, from the IDs that its record has.

use super::collectives::Defined;
use super::held::Held;
use super::stacks::Stacks;
use crate::live::bounds::Bounds;
use crate::record::{Collectives, Context};

#[derive(Default)]
pub struct Contexts {
    pub stacks: Stacks,
    pub collectives: Defined,
    pub held: Held,
}

impl Contexts {
    pub fn new(bounds: &Bounds) -> Self {
        Self { held: Held::within(bounds.held_bytes / 2), ..Self::default() }
    }

    #[inline]
    pub fn of(&mut self, stack: u32, collectives: u32) -> Context {
        Context {
            stack: (stack != 0).then(|| self.stacks.get(stack)).flatten(),
            collectives: (collectives != 0).then(|| self.take_collectives(collectives)).flatten(),
            graph: None,
        }
    }

    /// Those of a kernel that is still to come.
    pub fn awaited_collectives(&mut self, id: u32) -> Option<Collectives> {
        self.collectives.get(id).and_then(|it| self.admit(it))
    }

    fn take_collectives(&mut self, id: u32) -> Option<Collectives> {
        self.collectives.take(id).and_then(|it| self.admit(it))
    }

    fn admit(&mut self, collectives: Collectives) -> Option<Collectives> {
        let bytes = size_of_val(collectives.all());
        self.held.admit(collectives, bytes)
    }
}
