//! The ranges whose summary has not come yet, and how they get into a part.

use foldhash::HashMap;
use opentelemetry::trace::SpanContext;
use rocspan_collector::record::{Interval, RecordId, Tid};

use super::draft::{Draft, Role, Size};
use super::host::SUMMARY_BYTES;
use super::part::{Part, PendingRange};
use super::shared::Shared;

/// The limit on the enclosing ranges that are copied into a part for one span. A program that never
/// pops its ranges nests them without end.
const MAX_ANCESTORS: Size = Size { rows: 256, bytes: 200_000 };

pub struct OpenRange {
    pub draft: Draft,
    pub thread: Tid,
    pub unfinished: bool,
    parent: Option<RecordId>,
    /// The innermost range, this one included, that is in a request's trace, and that request.
    pub request: Option<(RecordId, SpanContext)>,
    /// It has been in a part, so it is a continuation in any other.
    placed: bool,
}

/// The ranges that a part lacks for a span to go into it.
pub struct Ancestors {
    /// The innermost first.
    absent: Vec<RecordId>,
    /// The pending range that the outermost of them is in.
    under: Option<RecordId>,
    pub size: Size,
}

#[derive(Default)]
pub struct Ranges(pub HashMap<RecordId, OpenRange>);

impl Ranges {
    pub fn open(
        &mut self,
        id: RecordId,
        parent: Option<RecordId>,
        thread: Tid,
        draft: Draft,
        request: Option<SpanContext>,
    ) {
        let around = parent.and_then(|parent| self.0.get(&parent)?.request.clone());
        let own = request.filter(|it| around.as_ref().is_none_or(|(_, outer)| outer != it));
        let request = own.map(|request| (id, request)).or(around);
        self.0.insert(
            id,
            OpenRange { draft, thread, unfinished: false, parent, request, placed: false },
        );
    }

    /// `range` and the ranges around it, innermost first.
    pub fn outwards(
        &self,
        range: Option<RecordId>,
    ) -> impl Iterator<Item = (RecordId, &OpenRange)> {
        let find = |id: Option<RecordId>| Some((id?, self.0.get(&id?)?));
        std::iter::successors(find(range), move |(_, inner)| find(inner.parent))
            .take(MAX_ANCESTORS.rows)
    }

    /// What `part` lacks of `range` and those around it, up to `top` if there is one.
    pub fn ancestors(
        &self,
        range: Option<RecordId>,
        top: Option<RecordId>,
        part: &Part,
    ) -> Ancestors {
        let mut ancestors = Ancestors { absent: Vec::new(), under: None, size: Size::default() };
        for (id, range) in self.outwards(range) {
            if part.pending.contains_key(&id) {
                ancestors.under = Some(id);
                break;
            }
            ancestors.absent.push(id);
            ancestors.size += range.draft.size() + Size { rows: 0, bytes: SUMMARY_BYTES };
            if Some(id) == top || !ancestors.size.is_within(MAX_ANCESTORS) {
                break;
            }
        }
        ancestors
    }

    /// Makes the ranges pending in `part`, and returns which they are.
    pub fn admit(
        &mut self,
        ancestors: Ancestors,
        part: &mut Part,
        shared: &mut Shared,
    ) -> Vec<RecordId> {
        let since = (part.size(shared), shared.age);
        part.grow(ancestors.size, shared);
        let mut parent = ancestors.under;
        for &id in ancestors.absent.iter().rev() {
            let Some(range) = self.0.get_mut(&id) else { continue };
            let continued = std::mem::replace(&mut range.placed, true);
            if !continued {
                part.cover(Interval::at(range.draft.time.start));
            }
            let draft = Draft { parent: parent.map(Role::Record), ..range.draft.clone() };
            part.pending.insert(id, PendingRange { draft, since, continued, moved: false });
            parent = Some(id);
        }
        ancestors.absent
    }
}
