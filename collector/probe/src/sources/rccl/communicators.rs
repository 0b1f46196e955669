//! Names each communicator as its other ranks do, and numbers what is asked of it.
//!
//! This goes on while nothing is recorded, so that a later attachment agrees with the other ranks.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use rocspan_wire::collectives::{Asked, UNKNOWN};

use crate::base::{lock, sys};

/// The most IDs that are remembered, and the most children that are waited for.
const MAX_KEPT: usize = 4096;

static ALL: Mutex<Communicators> = Mutex::new(Communicators {
    by_handle: BTreeMap::new(),
    awaited: BTreeMap::new(),
    uses: BTreeMap::new(),
});

/// What is numbered by itself.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Channel {
    Collectives,
    To(u64),
    From(u64),
    Splits,
    /// By the ranks that are left out, since those take no part.
    Shrinks(u64),
}

#[derive(Clone, Copy)]
pub struct Identity {
    pub name: u64,
    /// Both are [`UNKNOWN`] for a child, until RCCL has been asked.
    pub rank: u64,
    pub ranks: u64,
}

impl Identity {
    pub fn add_to(self, asked: &mut Asked) {
        (asked.communicator, asked.rank, asked.ranks) = (self.name, self.rank, self.ranks);
    }
}

pub struct Communicator {
    pub identity: Identity,
    counts: BTreeMap<Channel, u64>,
}

impl Communicator {
    /// The next number, from 1.
    pub fn take_number(&mut self, channel: Channel) -> u64 {
        let count = self.counts.entry(channel).or_default();
        *count += 1;
        *count
    }

    /// Takes back a number that RCCL has refused, with those after it.
    pub fn return_number(&mut self, channel: Channel, number: u64) {
        self.counts
            .entry(channel)
            .and_modify(|count| *count = number.saturating_sub(1).min(*count));
    }
}

pub struct Communicators {
    by_handle: BTreeMap<u64, Communicator>,
    /// The names of children that are not made yet, by where RCCL will put their handles.
    awaited: BTreeMap<u64, u64>,
    /// How often each rank has been made from each ID.
    uses: BTreeMap<[u64; 2], u64>,
}

pub fn all() -> MutexGuard<'static, Communicators> {
    lock(&ALL)
}

/// An ID holds an address, which must not be readable from the name.
pub fn hash(words: impl IntoIterator<Item = u64>) -> u64 {
    let mix = |hash: u64, word| {
        let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
        ((product >> 64) as u64 ^ product as u64).wrapping_add(0x2545_f491_4f6c_dd1d)
    };
    words.into_iter().fold(0xcbf2_9ce4_8422_2325, mix) >> 16
}

impl Communicators {
    /// With `NCCL_COMM_ID`, one ID makes several communicators.
    pub fn name_from_id(&mut self, id: &[u64], rank: u64, ranks: u64) -> Identity {
        if self.uses.len() >= MAX_KEPT {
            self.uses.retain(|_, uses| *uses > 1);
        }
        let id = hash(id.iter().copied().chain([ranks]));
        let uses = self.uses.entry([id, rank]).or_default();
        *uses += 1;
        Identity { name: hash([id, *uses]), rank, ranks }
    }

    pub fn add(&mut self, handle: u64, identity: Identity) {
        if handle != 0 {
            self.by_handle.insert(handle, Communicator { identity, counts: BTreeMap::new() });
        }
    }

    fn add_child(&mut self, handle: u64, name: u64) {
        self.add(handle, Identity { name, rank: UNKNOWN, ranks: UNKNOWN });
    }

    /// In a group, or if it does not block, a split stores its handle after it has returned.
    pub fn await_child(&mut self, place: u64, name: u64) {
        if self.awaited.len() < MAX_KEPT {
            self.awaited.insert(place, name);
        }
    }

    /// Names a handle if it has come to the place of a child. Only one that the program uses is
    /// looked for, since those places may hold anything by now.
    fn find_child(&mut self, handle: u64) {
        let holds_it = |place: &&u64| sys::read_if_mapped(**place) == Some([handle]);
        if let Some(&place) = self.awaited.keys().find(holds_it)
            && let Some(name) = self.awaited.remove(&place)
        {
            self.add_child(handle, name);
        }
    }

    /// Takes the child that is awaited there, which has been stored by now if it ever will.
    pub fn settle(&mut self, place: u64) {
        if let Some(name) = self.awaited.remove(&place)
            && let Some([handle]) = sys::read_if_mapped(place)
            && !self.by_handle.contains_key(&handle)
        {
            self.add_child(handle, name);
        }
    }

    pub fn get(&mut self, handle: u64) -> Option<&mut Communicator> {
        if handle != 0 && !self.by_handle.contains_key(&handle) {
            self.find_child(handle);
        }
        self.by_handle.get_mut(&handle)
    }

    pub fn remove(&mut self, handle: u64) {
        self.get(handle);
        self.by_handle.remove(&handle);
    }
}
