//! The collectives that a process has defined, until their kernels come.

use crate::record::Collectives;

#[derive(Default)]
pub struct Defined {}

impl Defined {
    /// Takes a `CollectivesDefined`.
    pub fn define(&mut self, _id: u32, _tail: &[u8]) {}

    /// For the one kernel or captured node with this ID.
    pub fn take(&mut self, _id: u32) -> Option<Collectives> {
        None
    }
}
