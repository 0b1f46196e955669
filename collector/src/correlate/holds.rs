//! Tells when no more work can come for a range.
//!
//! A link of a list of owners is held by its thread while it is current, by each launch that waits
//! for work, and by the links inside it. A range is held while it is open, by its links, and by the
//! ranges whose parent it is.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;

use crate::record::{Owner, Owners, RecordId};

#[derive(Default)]
pub struct Holds {
    serial: u64,
    links: HashMap<u64, u32>,
    /// Each with its parent.
    ranges: HashMap<RecordId, (u32, Option<RecordId>)>,
    /// The ranges that nothing holds any longer, the inner ones first.
    pub free: Vec<RecordId>,
}

impl Holds {
    /// Takes a range that has begun, which is held once.
    pub fn open(&mut self, id: RecordId, parent: Option<RecordId>) {
        parent.into_iter().for_each(|parent| self.hold_range(parent));
        self.ranges.insert(id, (1, parent));
    }

    /// Makes a link, which is held once.
    pub fn link(&mut self, outer: &Owners, owner: &Arc<Owner>, is_outermost: [bool; 2]) -> Owners {
        self.hold(outer);
        self.hold_range(owner.id);
        let serial = self.new_serial();
        self.links.insert(serial, 1);
        outer.with(owner, serial, is_outermost)
    }

    /// How many links are held, and how many were ever made.
    pub fn links(&self) -> (usize, u64) {
        (self.links.len(), self.serial)
    }

    pub fn new_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Whether none of these ranges has been summed up.
    pub fn is_held(&self, owners: &Owners) -> bool {
        owners.serial().is_none_or(|serial| self.links.contains_key(&serial))
    }

    #[inline]
    pub fn hold(&mut self, owners: &Owners) {
        if let Some(count) = owners.serial().and_then(|serial| self.links.get_mut(&serial)) {
            *count += 1;
        }
    }

    #[inline]
    pub fn release(&mut self, owners: &Owners) {
        for link in owners.links() {
            let Entry::Occupied(mut count) = self.links.entry(link.serial) else { return };
            *count.get_mut() -= 1;
            if *count.get() > 0 {
                return;
            }
            count.remove();
            self.release_range(link.owner.id);
        }
    }

    pub fn release_range(&mut self, id: RecordId) {
        let mut next = Some(id);
        while let Some(id) = next
            && let Entry::Occupied(mut range) = self.ranges.entry(id)
        {
            range.get_mut().0 -= 1;
            if range.get().0 > 0 {
                return;
            }
            next = range.remove().1;
            self.free.push(id);
        }
    }

    fn hold_range(&mut self, id: RecordId) {
        self.ranges.entry(id).and_modify(|(count, _)| *count += 1);
    }
}
