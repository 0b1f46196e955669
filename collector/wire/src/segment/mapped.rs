//! The rings that a traced process has mapped. A thread that ends leaves its ring mapped, for the
//! next thread of the process that gets the same slot.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

struct Node {
    slot: usize,
    data: *mut u8,
    next: *mut Node,
}

/// A list that only grows. It has no lock, which a fork could leave held.
#[derive(Default)]
pub struct MappedRings(AtomicPtr<Node>);

impl MappedRings {
    pub fn add(&self, slot: usize, data: *mut u8) {
        let node = Box::leak(Box::new(Node { slot, data, next: ptr::null_mut() }));
        _ = self.0.fetch_update(Release, Relaxed, |first| {
            node.next = first;
            Some(&raw mut *node)
        });
    }

    /// Each ring's slot and address.
    pub fn iter(&self) -> impl Iterator<Item = (usize, *mut u8)> {
        // SAFETY: nodes are leaked, and do not change once they are in the list.
        let at = |node: *mut Node| unsafe { node.as_ref() };
        let nodes = std::iter::successors(at(self.0.load(Acquire)), move |node| at(node.next));
        nodes.map(|node| (node.slot, node.data))
    }

    pub fn find(&self, slot: usize) -> Option<*mut u8> {
        self.iter().find(|(known, _)| *known == slot).map(|(_, data)| data)
    }
}
