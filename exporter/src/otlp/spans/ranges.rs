//! The ranges that have not been summed up yet, and how they get into a part.

use foldhash::HashMap;
use opentelemetry::trace::SpanContext;
use rocspan_collector::record::{Interval, RecordId, Tid};

use super::draft::{Draft, Role, Size};
use super::host::SUMMARY_BYTES;
use super::part::{Part, Resident};
use super::shared::Shared;

/// The most that is repeated in a part of the ranges around a span. A program that never pops its
/// ranges nests them without end.
const LINEAGE: Size = Size { rows: 256, bytes: 200_000 };

pub struct OpenRange {
    pub draft: Draft,
    pub thread: Tid,
    pub unfinished: bool,
    parent: Option<RecordId>,
    /// The innermost range, this one included, that is in a request's trace, and that request.
    pub request: Option<(RecordId, SpanContext)>,
    placed: bool,
}

/// The ranges that a part lacks for a span to go into it.
pub struct Lineage {
    /// The innermost first.
    absent: Vec<RecordId>,
    /// The resident that the outermost of them is in.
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

    /// From `range` outwards.
    pub fn outwards(
        &self,
        range: Option<RecordId>,
    ) -> impl Iterator<Item = (RecordId, &OpenRange)> {
        let find = |id: Option<RecordId>| Some((id?, self.0.get(&id?)?));
        std::iter::successors(find(range), move |(_, inner)| find(inner.parent)).take(LINEAGE.rows)
    }

    /// What `part` lacks of `range` and those around it, up to `top` if there is one.
    pub fn lineage(&self, range: Option<RecordId>, top: Option<RecordId>, part: &Part) -> Lineage {
        let mut lineage = Lineage { absent: Vec::new(), under: None, size: Size::default() };
        for (id, range) in self.outwards(range) {
            if part.residents.contains_key(&id) {
                lineage.under = Some(id);
                break;
            }
            lineage.absent.push(id);
            lineage.size += range.draft.size() + Size { rows: 0, bytes: SUMMARY_BYTES };
            if Some(id) == top || !lineage.size.is_within(LINEAGE) {
                break;
            }
        }
        lineage
    }

    /// Makes the ranges resident in `part`, and returns which they are.
    pub fn admit(
        &mut self,
        lineage: Lineage,
        part: &mut Part,
        shared: &mut Shared,
    ) -> Vec<RecordId> {
        let since = (part.size(shared), shared.age);
        part.grow(lineage.size, shared);
        let mut parent = lineage.under;
        for &id in lineage.absent.iter().rev() {
            let Some(range) = self.0.get_mut(&id) else { continue };
            let continued = std::mem::replace(&mut range.placed, true);
            if !continued {
                part.cover(Interval::at(range.draft.time.start));
            }
            let draft = Draft { parent: parent.map(Role::Record), ..range.draft.clone() };
            part.residents.insert(id, Resident { draft, since, continued, moved: false });
            parent = Some(id);
        }
        lineage.absent
    }
}
