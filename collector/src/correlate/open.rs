//! The ranges that are open on one thread, and the list of owners that they make.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use foldhash::HashMap;

use super::holds::Holds;
use crate::record::{Candidate, Nanos, Owner, Owners, RangeKind, RecordId, Text};

/// What PyTorch's autograd engine calls each of its tasks.
const AUTOGRAD_TASK: &str = "autograd::engine::evaluate_function";

/// When a range ends before later ones, their links are made anew. Beyond so many of those, the
/// oldest stop gathering work, so that the time stays in proportion.
const MAX_RELINKED: usize = 4096;

/// The signs that a thread is the one that autograd serves, the surest first: it is inside
/// `backward`; or it has an annotation open, and has run a forward operator, has launched kernels,
/// or neither. Other helpers go by the last.
pub const SIGNS: usize = 4;

fn keys(owner: &Owner) -> [(RangeKind, Text); 2] {
    [&owner.name, &owner.family].map(|name| (owner.kind, name.clone()))
}

/// The open ranges of one name, or of one family.
struct Alike {
    count: u32,
    /// Since when there has been one.
    since: Nanos,
    outermost: Option<RecordId>,
}

#[derive(Default)]
pub struct OpenRanges {
    /// Each with the owners from it outwards, unless it is at or after `stale_from`.
    ranges: BTreeMap<RecordId, (Arc<Owner>, Owners)>,
    stale_from: Option<RecordId>,
    /// The owners that the thread takes over from the one that it serves.
    served: Owners,
    /// The earliest is on top, and of equal ones the innermost.
    pub known_ends: BinaryHeap<(Reverse<Nanos>, RecordId)>,
    /// By name, and by family.
    alike: [HashMap<(RangeKind, Text), Alike>; 2],
    pub annotations: u32,
    /// How many of them say that the thread is inside `backward`.
    backwards: u32,
    /// Since it last had no range open.
    pub ran_forward: bool,
    pub launched_kernels: bool,
    /// How many are no frames, and the outermost of those if it is a task of autograd.
    named: u32,
    task: Option<RecordId>,
}

impl OpenRanges {
    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty() && self.known_ends.is_empty()
    }

    pub fn newest(&self) -> Option<RecordId> {
        self.ranges.last_key_value().map(|(id, _)| *id)
    }

    pub fn has_family(&self, kind: RangeKind, family: &Text) -> bool {
        self.alike[1].contains_key(&(kind, family.clone()))
    }

    /// The candidates that were begun after this range.
    pub fn candidates_after(&self, id: RecordId) -> impl Iterator<Item = &Candidate> {
        self.ranges.range(id..).filter_map(|(_, (owner, _))| owner.candidate.as_deref())
    }

    /// Which of the [`SIGNS`] it shows.
    pub fn signs(&self) -> [bool; SIGNS] {
        let annotates = self.annotations > 0;
        [
            self.backwards > 0,
            annotates && self.ran_forward,
            annotates && self.launched_kernels,
            annotates,
        ]
    }

    /// Whether the thread does nothing but a task of autograd, or is about to begin one.
    pub fn runs_autograd(&self, next: Option<&str>) -> bool {
        self.task.is_some()
            || self.named == 0 && next.is_some_and(|it| it.starts_with(AUTOGRAD_TASK))
    }

    pub fn enter(&mut self, owner: Arc<Owner>, is_backward: bool) {
        for (alike, key) in self.alike.iter_mut().zip(keys(&owner)) {
            let first = Alike { count: 0, since: owner.start, outermost: None };
            alike.entry(key).or_insert(first).count += 1;
        }
        if owner.kind != RangeKind::Frame {
            if self.named == 0 && owner.name.starts_with(AUTOGRAD_TASK) {
                self.task = Some(owner.id);
            }
            self.named += 1;
        }
        self.annotations += u32::from(owner.kind == RangeKind::Annotation);
        self.backwards += u32::from(is_backward);
        self.stale_from.get_or_insert(owner.id);
        self.ranges.insert(owner.id, (owner, Owners::default()));
    }

    /// If the range was open, returns the time that it adds to its name and to its family.
    pub fn leave(
        &mut self,
        id: RecordId,
        end: Nanos,
        is_backward: bool,
        holds: &mut Holds,
    ) -> Option<[u64; 2]> {
        let (owner, owners) = self.ranges.remove(&id)?;
        holds.release(&owners);
        self.unlink_from(id, holds);
        self.named -= u32::from(owner.kind != RangeKind::Frame);
        self.task.take_if(|task| *task == id);
        self.annotations -= u32::from(owner.kind == RangeKind::Annotation);
        self.backwards -= u32::from(is_backward);
        let mut tables = self.alike.iter_mut();
        Some(keys(&owner).map(|key| {
            let Some(Entry::Occupied(mut alike)) = tables.next().map(|it| it.entry(key)) else {
                return 0;
            };
            alike.get_mut().outermost.take_if(|outermost| *outermost == id);
            alike.get_mut().count -= 1;
            let since = (alike.get().count == 0).then(|| alike.remove().since);
            since.filter(|since| *since != 0).map_or(0, |since| end.saturating_sub(since))
        }))
    }

    /// The oldest of the ranges that would have to be linked anew, if those are too many.
    pub fn excess(&self) -> Vec<RecordId> {
        let Some(from) = self.stale_from.filter(|_| self.ranges.len() > MAX_RELINKED) else {
            return Vec::new();
        };
        self.ranges.range(from..).rev().skip(MAX_RELINKED).map(|(id, _)| *id).collect()
    }

    /// The owners of what the thread does now. `served` is the thread that it helps, and the owners
    /// of what that one does.
    pub fn owners(&mut self, served: Option<(&Self, Owners)>, holds: &mut Holds) -> Owners {
        let (other, mut owners) =
            served.map_or((None, Owners::default()), |(it, all)| (Some(it), all));
        if owners.serial() != self.served.serial() {
            self.unlink_from(RecordId::default(), holds);
            self.served = owners.clone();
        }
        let linked = match self.stale_from {
            Some(from) => self.ranges.range(..from).next_back(),
            None => self.ranges.last_key_value(),
        };
        if let Some((_, (_, linked))) = linked {
            owners = linked.clone();
        }
        let Some(from) = self.stale_from.take() else { return owners };
        for (id, (owner, link)) in self.ranges.range_mut(from..) {
            let keys = keys(owner);
            let is_outermost = [0, 1].map(|index| {
                let first = self.alike[index]
                    .get_mut(&keys[index])
                    .map(|it| *it.outermost.get_or_insert(*id));
                first == Some(*id)
                    && other.is_none_or(|it| !it.alike[index].contains_key(&keys[index]))
            });
            owners = holds.link(&owners, owner, is_outermost);
            *link = owners.clone();
        }
        owners
    }

    /// Lets go of the thread that it serves, so that an idle helper keeps no step from its summary.
    pub fn stop_serving(&mut self, holds: &mut Holds) {
        if self.served.serial().is_some() {
            self.unlink_from(RecordId::default(), holds);
            self.served = Owners::default();
        }
    }

    pub fn is_serving(&self) -> bool {
        self.served.serial().is_some()
    }

    fn unlink_from(&mut self, from: RecordId, holds: &mut Holds) {
        let until = self.stale_from.unwrap_or(RecordId(std::num::NonZeroU64::MAX));
        if from < until {
            let mut first = None;
            for (id, (_, owners)) in self.ranges.range_mut(from..until).rev() {
                holds.release(&std::mem::take(owners));
                first = Some(*id);
            }
            self.stale_from = first.or(self.stale_from);
        }
    }
}
