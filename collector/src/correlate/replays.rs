//! A graph's replay as a range, and the ranges of its capture inside that.

use std::sync::Arc;

use foldhash::HashMap;

use super::emitter::Emitter;
use super::ranges::Ranges;
use crate::cache::Cache;
use crate::record::{
    Call, Correlation, Event, Fields, GraphNode, Owner, Owners, Range, RangeKind, Record, RecordId,
    Role, Text,
};

/// The captured ranges that one replay's work has named so far.
#[derive(Default)]
struct Replayed {
    /// By their numbers in the capture.
    ranges: HashMap<Box<str>, Arc<Owner>>,
    /// By the link further out and the range. Each is held once.
    links: HashMap<(Option<u64>, RecordId), Owners>,
    by_path: HashMap<Fields, Owners>,
    weight: usize,
}

#[derive(Default)]
pub struct Replays {
    /// A replay's name and arguments, by its launch's arguments and count.
    titles: Cache<(Fields, u32), (Text, Fields), 4096>,
    open: HashMap<Correlation, Replayed>,
    weight: usize,
}

impl Replays {
    /// Its memory, in units of about 256 bytes.
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// The range around a call that replays a graph.
    #[inline]
    pub fn around(&mut self, event: &Event) -> Option<Range> {
        let Event::Call(call) = event else { return None };
        (call.launched > 0 && call.role() == Role::GraphLaunch).then(|| self.range(call))
    }

    fn range(&mut self, call: &Call) -> Range {
        let (name, args) =
            self.titles.entry((call.args.clone(), call.launched)).or_insert_with(|| {
                let [graph, nodes] =
                    [GraphNode::ID, GraphNode::NODES].map(|name| call.args.get(name)?.parse().ok());
                let nodes = nodes.unwrap_or(call.launched);
                let args = graph
                    .map(|id| (GraphNode::ID, id))
                    .into_iter()
                    .chain([(GraphNode::NODES, nodes)]);
                (GraphNode::title(graph, nodes), args.collect())
            });
        let range = Range::new(call.thread, call.time, name.clone(), 0);
        Range { kind: RangeKind::Replay, args: args.clone(), ..range }
    }

    /// Adds to work's owners the ranges of its capture, which last until [`end`](Self::end).
    #[inline]
    pub fn add_owners(&mut self, record: &mut Record, ranges: &mut Ranges, emitter: &mut Emitter) {
        let Event::Work(work) = &record.event else { return };
        let Some(path) = work.context.graph.as_ref().map(|it| &it.ranges) else { return };
        if path.is_empty() {
            return;
        }
        let Replayed { ranges: known, links, by_path, weight } =
            self.open.entry(work.correlation).or_default();
        let owners = by_path.entry(path.clone()).or_insert_with(|| {
            let more = 1 + path.bytes() / 256;
            (*weight, self.weight) = (*weight + more, self.weight + more);
            path.iter().fold(record.links.owners.clone(), |around, (number, text)| {
                let new = || ranges.replayed(emitter.new_id(), text.into(), &around);
                let owner = known.entry(number.into()).or_insert_with(new);
                let link = links.entry((around.serial(), owner.id));
                link.or_insert_with(|| ranges.link_replayed(owner, &around)).clone()
            })
        });
        record.links.owners = owners.clone();
    }

    /// No more work with this ID comes.
    #[inline]
    pub fn end(&mut self, correlation: Correlation, ranges: &mut Ranges) {
        if !self.open.is_empty()
            && let Some(replayed) = self.open.remove(&correlation)
        {
            self.weight -= replayed.weight;
            let mut links: Vec<_> = replayed.links.into_values().collect();
            links.sort_unstable_by_key(Owners::serial);
            links.iter().for_each(|owners| ranges.holds.release(owners));
        }
    }
}
