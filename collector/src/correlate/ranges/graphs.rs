//! The ranges that no thread has open: a graph's replay, and those that were captured into it.

use std::sync::Arc;

use super::{MAX_SEARCHED, Names, Node, Ranges};
use crate::record::{Fields, Links, Owner, Owners, Range, RangeKind, RangeScope, RecordId, Text};

impl Ranges {
    /// Fills in the links of a replay that is launched inside `around`. Its owners are held once.
    pub fn open_replay(&mut self, range: &Range, around: &Owners, links: &mut Links) {
        let (id, name) = (links.id, &range.name);
        let is_in_operator = around.operator(range.thread).is_some();
        let candidate = (!is_in_operator).then(|| self.steps.open_replay((id, range), around));
        let owner = Arc::new(Owner {
            id,
            thread: range.thread,
            start: range.start,
            text: name.clone(),
            name: name.clone(),
            family: name.clone(),
            kind: RangeKind::Replay,
            scope: RangeScope::Thread,
            args: range.args.clone(),
            is_nested: false,
            is_replayed: false,
            candidate: candidate.flatten(),
        });
        links.range = around.parent(range.thread);
        links.owners = self.link_derived(&owner, range.end, links.range, around);
    }

    /// A range that was captured into a graph, for a replay that is inside `around`.
    pub fn replayed(&mut self, id: RecordId, text: Text, around: &Owners) -> Arc<Owner> {
        let Names { name, family, .. } = self.names(&text, RangeKind::Annotation);
        Arc::new(Owner {
            id,
            thread: around.innermost().map_or(0, |outer| outer.thread),
            start: 0,
            text,
            name,
            family,
            kind: RangeKind::Annotation,
            scope: RangeScope::Thread,
            args: Fields::default(),
            is_nested: true,
            is_replayed: true,
            candidate: None,
        })
    }

    /// Puts one of those inside `around`. It is summed up when no such link is held any longer.
    pub fn link_replayed(&mut self, owner: &Arc<Owner>, around: &Owners) -> Owners {
        self.link_derived(owner, None, around.innermost().map(|outer| outer.id), around)
    }

    fn link_derived(
        &mut self,
        owner: &Arc<Owner>,
        end: Option<u64>,
        parent: Option<RecordId>,
        around: &Owners,
    ) -> Owners {
        let outer = || around.iter().take(MAX_SEARCHED).filter(|it| it.kind == owner.kind);
        let is_outermost =
            [outer().all(|it| it.name != owner.name), outer().all(|it| it.family != owner.family)];
        if self.nodes.contains_key(&owner.id) {
            return self.holds.link(around, owner, is_outermost);
        }
        let depth = self.depth_inside(parent);
        let unique_ns = [end.unwrap_or(0).saturating_sub(owner.start); 2];
        let node =
            Node { owner: owner.clone(), end, depth, unique_ns, is_cut: false, is_backward: false };
        self.add_node(node);
        self.holds.open(owner.id, parent);
        let owners = self.holds.link(around, owner, is_outermost);
        self.holds.release_range(owner.id);
        owners
    }
}
