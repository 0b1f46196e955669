//! The ranges that a record belongs to.

use std::fmt;
use std::sync::Arc;

use super::{Candidate, Fields, Nanos, RangeKind, RangeScope, RecordId, Step, Text, Tid};

/// A range, as the records that belong to it know it.
#[derive(Debug, PartialEq)]
pub struct Owner {
    /// Its record.
    pub id: RecordId,
    /// The thread that began it.
    pub thread: Tid,
    /// When it began.
    pub start: Nanos,
    /// Its whole text.
    pub text: Text,
    /// That without traceparents.
    pub name: Text,
    /// What it is called on every run of it: `step N` for `step 17`.
    pub family: Text,
    /// What it stands for.
    pub kind: RangeKind,
    /// How it was made.
    pub scope: RangeScope,
    /// Its arguments.
    pub args: Fields,
    /// Another of its family counts its time: one that it was pushed inside, or the one that it
    /// repeats in a replay.
    pub is_nested: bool,
    /// It was captured into a graph, and stands for that range in one replay. It has no record and
    /// no time on a thread.
    pub is_replayed: bool,
    /// Set if it may be a step.
    pub candidate: Option<Arc<Candidate>>,
}

/// The ranges that were open at one moment: those of a thread, the newest first, and then those of
/// the thread that it serves. It is a linked list whose tail others share, so it is cheap to clone.
#[derive(Clone, Default)]
pub struct Owners(pub(crate) Option<Arc<Link>>);

pub(crate) struct Link {
    /// Unique within the process, and greater than that of the link further out.
    pub serial: u64,
    pub owner: Arc<Owner>,
    pub outer: Owners,
    /// Whether no range further out has its name, and whether none is of its family.
    pub is_outermost: [bool; 2],
    /// These three are the innermost of their kinds from here outwards.
    operator: Option<Arc<Owner>>,
    annotation: Option<Arc<Owner>>,
    candidate: Option<Arc<Candidate>>,
}

impl Owners {
    /// The same with one more range inside them.
    pub(crate) fn with(&self, owner: &Arc<Owner>, serial: u64, is_outermost: [bool; 2]) -> Self {
        let own = |kind| (owner.kind == kind).then_some(owner);
        // A range that has outlasted the candidate around it must not keep later ones inside that.
        let is_in_place = |it: &&Arc<Candidate>| {
            let outer = it.outwards().skip(1).find(|outer| outer.repeats.get() != Some(&false));
            outer.is_none_or(|outer| {
                self.candidate().is_some_and(|it| it.outwards().any(|it| it.id == outer.id))
            })
        };
        let link = Link {
            serial,
            owner: owner.clone(),
            outer: self.clone(),
            is_outermost,
            operator: own(RangeKind::Operator).or(self.operator(owner.thread)).cloned(),
            annotation: own(RangeKind::Annotation).or(self.annotation()).cloned(),
            candidate: owner.candidate.as_ref().filter(is_in_place).or(self.candidate()).cloned(),
        };
        Self(Some(Arc::new(link)))
    }

    /// The innermost first.
    pub fn iter(&self) -> impl Iterator<Item = &Owner> {
        self.links().map(|link| &*link.owner)
    }

    /// The innermost.
    pub fn innermost(&self) -> Option<&Arc<Owner>> {
        self.0.as_ref().map(|link| &link.owner)
    }

    /// The innermost annotation.
    pub fn annotation(&self) -> Option<&Arc<Owner>> {
        self.0.as_ref()?.annotation.as_ref()
    }

    /// The innermost operator, if it is of this thread: a helper's work is no operator's own.
    pub fn operator(&self, thread: Tid) -> Option<&Arc<Owner>> {
        self.0.as_ref()?.operator.as_ref().filter(|operator| operator.thread == thread)
    }

    /// The range that a record of this thread stands under: a replay, or else the innermost of
    /// those two.
    pub(crate) fn parent(&self, thread: Tid) -> Option<RecordId> {
        if let Some(replay) = self.replay() {
            return Some(replay.id);
        }
        let annotation = self.annotation();
        let own =
            annotation.filter(|it| it.thread == thread).into_iter().chain(self.operator(thread));
        own.max_by_key(|owner| owner.id).or(annotation).map(|owner| owner.id)
    }

    /// The innermost, if that is a graph's replay.
    pub fn replay(&self) -> Option<&Arc<Owner>> {
        self.innermost().filter(|owner| owner.kind == RangeKind::Replay)
    }

    /// The innermost annotation that may be a step.
    pub fn candidate(&self) -> Option<&Arc<Candidate>> {
        self.0.as_ref()?.candidate.as_ref()
    }

    /// The step among them.
    pub fn step(&self) -> Step<'_> {
        self.candidate().map_or(Step::None, |candidate| candidate.step())
    }

    pub(crate) fn links(&self) -> impl Iterator<Item = &Arc<Link>> {
        std::iter::successors(self.0.as_ref(), |link| link.outer.0.as_ref())
    }

    pub(crate) fn serial(&self) -> Option<u64> {
        self.0.as_ref().map(|link| link.serial)
    }
}

impl Drop for Link {
    /// In a loop, since a program that never pops its ranges makes a list too long for the stack.
    fn drop(&mut self) {
        let mut next = self.outer.0.take();
        while let Some(mut link) = next.and_then(Arc::into_inner) {
            next = link.outer.0.take();
        }
    }
}

impl PartialEq for Owners {
    fn eq(&self, other: &Self) -> bool {
        self.iter().map(|it| it.id).eq(other.iter().map(|it| it.id))
    }
}

impl fmt::Debug for Owners {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(|it| &it.name)).finish()
    }
}
