//! The stacks that a process has defined.

use super::Shared;
use crate::record::Stack;

#[derive(Default)]
pub struct Stacks {}

impl Stacks {
    /// Takes a `StackDefined` of the process with this ID.
    pub fn define(&mut self, _id: u32, _tail: &[u8], _pid: u32, _shared: &mut Shared) {}

    pub fn get(&self, _id: u32) -> Option<Stack> {
        None
    }
}
