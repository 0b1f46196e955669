//! Whose work it is: which ranges a thread's records belong to.
//!
//! They belong to every range that is open on the thread. Outside its own annotations, and always
//! for autograd, they also belong to those of the thread that it serves.

mod graphs;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::holds::Holds;
use super::open::{OpenRanges, SIGNS};
use super::steps::Steps;
use crate::cache::Cache;
use crate::range_name;
use crate::record::{
    Correlation, Interval, Links, Nanos, Owner, Owners, Range, RangeKind, RangeScope, RecordId,
    Role, Text, Thread, Tid, Wait, WaitKind,
};

/// How many of the newest open ranges are tried as the one around a new one.
const MAX_SEARCHED: usize = 256;
/// The names of ranges are worked out anew after so many bytes of different texts.
const MAX_CACHED_BYTES: usize = 4 << 20;
/// How the names of PyTorch's autograd threads begin.
const AUTOGRAD_THREAD: &str = "pt_autograd";

/// A range that is not yet summed up.
pub struct Node {
    pub owner: Arc<Owner>,
    /// `None` until it is known.
    pub end: Option<Nanos>,
    pub depth: u32,
    /// The host time that it adds to its name, and to its family.
    pub unique_ns: [u64; 2],
    /// It was taken off its thread early, and so lacks work.
    pub is_cut: bool,
    is_backward: bool,
}

impl Node {
    fn name_bytes(&self) -> usize {
        self.owner.name.len() + self.owner.family.len()
    }
}

/// What a range's text says.
#[derive(Clone)]
struct Names {
    name: Text,
    family: Text,
    is_backward: bool,
}

#[derive(Default)]
pub struct Ranges {
    nodes: HashMap<RecordId, Node>,
    threads: HashMap<Tid, OpenRanges>,
    /// The threads that show each of the [`SIGNS`], but for autograd's own.
    servable: [BTreeSet<Tid>; SIGNS],
    /// The threads whose ranges are linked to those of another.
    serving: BTreeSet<Tid>,
    autograd_threads: HashSet<Tid>,
    /// The ranges that wait for a `RangeEnd`.
    endless: HashMap<Correlation, RecordId>,
    names: Cache<Text, Names, 4096>,
    /// The bytes of the texts that have entered `names`, and of the names of the `nodes`.
    cached_bytes: usize,
    name_bytes: usize,
    /// The threads that are capturing a graph. What they annotate there is no step.
    pub capturing: Vec<Tid>,
    pub steps: Steps,
    pub holds: Holds,
}

impl Ranges {
    pub fn name_thread(&mut self, thread: &Thread) {
        match thread.name.starts_with(AUTOGRAD_THREAD) {
            true => self.autograd_threads.insert(thread.tid),
            false => self.autograd_threads.remove(&thread.tid),
        };
    }

    pub fn end_thread(&mut self, thread: Tid) {
        self.autograd_threads.remove(&thread);
    }

    /// Its memory, in units of about 256 bytes.
    pub fn weight(&self) -> usize {
        2 * self.nodes.len() + self.name_bytes / 256
    }

    /// Moves the thread on to `time`, and gives the owners of what it does then.
    #[inline]
    pub fn at(&mut self, thread: Tid, time: Nanos) -> Owners {
        if self.threads.is_empty() {
            return Owners::default();
        }
        self.pass(thread, time);
        self.before(thread, time, None)
    }

    /// The owners of work that carries the ID of a range that has just begun.
    pub fn inside(&mut self, range: &Owner) -> Owners {
        self.before(range.thread, range.start, None)
    }

    /// Notes that the thread has launched work with this function.
    #[inline]
    pub fn note_launch(&mut self, thread: Tid, function: &str) {
        if let Some(open) = self.threads.get_mut(&thread)
            && !open.launched_kernels
            && Role::of(function).launches_kernels()
        {
            open.launched_kernels = true;
            self.review(thread);
        }
    }

    /// Whether the thread has begun a range after this record, which is still open.
    pub fn has_begun_since(&self, thread: Tid, id: RecordId) -> bool {
        self.threads.get(&thread).and_then(OpenRanges::newest).is_some_and(|newest| newest > id)
    }

    /// Fills in the links of a range that begins, and returns it as an owner.
    pub fn open(&mut self, range: &Range, links: &mut Links) -> Arc<Owner> {
        let (id, &Range { thread, start, kind, scope, .. }) = (links.id, range);
        self.pass(thread, start);
        let around = self.before(thread, start, Some(range));
        // One that is begun by start, and whose end is not known, may outlast any other.
        if range.end.is_some() || scope == RangeScope::Thread {
            self.nest(range, &around, links);
        }
        let Names { name, family, is_backward } = self.names(&range.name, kind);
        let open = self.threads.entry(thread).or_default();
        let has_like = open.has_family(kind, &family);
        let is_nested = has_like
            && scope == RangeScope::Thread
            && links
                .owners
                .iter()
                .take(MAX_SEARCHED)
                .any(|outer| outer.kind == kind && outer.family == family);
        let candidate = match kind {
            _ if self.capturing.contains(&thread) => None,
            RangeKind::Annotation if !has_like => {
                self.steps.open((id, range), (&name, &family), &around)
            }
            RangeKind::Annotation if !is_nested => {
                self.steps.note_overlap(&family);
                None
            }
            _ => None,
        };
        let args = range.args.clone();
        let text = range.name.clone();
        let owner = Arc::new(Owner {
            id,
            thread,
            start,
            text,
            name,
            family,
            kind,
            scope,
            args,
            is_nested,
            is_replayed: false,
            candidate,
        });
        open.enter(owner.clone(), is_backward);
        let begins_forward =
            range.gradient.forward != 0 && !std::mem::replace(&mut open.ran_forward, true);
        match range.end {
            Some(end) => open.known_ends.push((Reverse(end), id)),
            None => _ = self.endless.insert(range.correlation, id),
        }
        self.holds.open(id, links.range);
        let depth = self.depth_inside(links.range);
        links.owners = links.owners.with(&owner, self.holds.new_serial(), [true; 2]);
        let node = Node {
            owner: owner.clone(),
            end: range.end,
            depth,
            unique_ns: [0; 2],
            is_cut: false,
            is_backward,
        };
        self.add_node(node);
        if kind == RangeKind::Annotation || is_backward || begins_forward {
            self.review(thread);
        }
        owner
    }

    /// Ends a range that came without an end, if there is one with this ID.
    pub fn end(&mut self, correlation: Correlation, time: Nanos) -> Option<RecordId> {
        let id = self.endless.remove(&correlation)?;
        let node = self.nodes.get_mut(&id)?;
        node.end = Some(time);
        let (thread, scope) = (node.owner.thread, node.owner.scope);
        match self.threads.get_mut(&thread) {
            // Another thread may have ended it, ahead of what this one is yet to report.
            Some(open) if scope == RangeScope::Process => open.known_ends.push((Reverse(time), id)),
            _ => self.leave(thread, id, time),
        }
        Some(id)
    }

    /// The ranges for which no more work can come, the inner ones first.
    pub fn take_finished(&mut self) -> impl Iterator<Item = Node> {
        let nodes = self.holds.free.drain(..).filter_map(|id| self.nodes.remove(&id));
        nodes.inspect(|node| self.name_bytes -= node.name_bytes())
    }

    pub fn is_endless(&self, correlation: Correlation) -> bool {
        self.endless.contains_key(&correlation)
    }

    pub fn endless_len(&self) -> usize {
        self.endless.len()
    }

    /// The IDs of all but the `keep` newest ranges that wait for their end, innermost first.
    pub fn oldest_endless(&self, keep: usize) -> Vec<Correlation> {
        let mut all: Vec<_> = self.endless.iter().map(|(key, id)| (*id, *key)).collect();
        all.sort_unstable();
        all.into_iter().rev().skip(keep).map(|(_, correlation)| correlation).collect()
    }

    /// The newest ranges that wait for their end, the outer ones first.
    pub fn waits(&self, most: usize, now: Nanos) -> Vec<Wait> {
        let wait = |correlation| {
            let owner = &self.nodes[&self.endless[&correlation]].owner;
            let (thread, name, time) =
                (owner.thread, owner.text.clone(), Interval::new(owner.start, now));
            Wait { kind: WaitKind::Range, thread, name, time, correlation, operations: 0 }
        };
        self.oldest_endless(0).into_iter().take(most).rev().map(wait).collect()
    }

    /// Moves every thread on to `time`.
    pub fn pass_all(&mut self, time: Nanos) {
        let threads: BTreeSet<_> = self.threads.keys().copied().collect();
        threads.into_iter().for_each(|thread| self.pass(thread, time));
    }

    fn add_node(&mut self, node: Node) {
        self.name_bytes += node.name_bytes();
        self.nodes.insert(node.owner.id, node);
    }

    fn depth_inside(&self, parent: Option<RecordId>) -> u32 {
        parent.and_then(|id| self.nodes.get(&id)).map_or(0, |outer| outer.depth + 1)
    }

    /// The owners of what the thread does at `time`, which is to begin `next` if that is given.
    fn before(&mut self, thread: Tid, time: Nanos, next: Option<&Range>) -> Owners {
        let served = self.served_by(thread, time, next);
        let theirs = served.map(|other| self.link(other, None));
        self.link(thread, served.zip(theirs))
    }

    fn link(&mut self, thread: Tid, served: Option<(Tid, Owners)>) -> Owners {
        let excess = self.threads.get(&thread).map(OpenRanges::excess).unwrap_or_default();
        for id in excess {
            let Some(node) = self.nodes.get_mut(&id) else { continue };
            node.is_cut = true;
            let start = node.owner.start;
            self.take_off(thread, id, start);
        }
        let Some((other, theirs)) = served else {
            let open = self.threads.get_mut(&thread);
            return open.map(|open| open.owners(None, &mut self.holds)).unwrap_or_default();
        };
        let [Some(open), Some(other)] = self.threads.get_disjoint_mut([&thread, &other]) else {
            return theirs;
        };
        self.serving.insert(thread);
        open.owners(Some((other, theirs)), &mut self.holds)
    }

    /// The thread that this one helps at `time`.
    fn served_by(&mut self, thread: Tid, time: Nanos, next: Option<&Range>) -> Option<Tid> {
        const ANNOTATES: usize = SIGNS - 1;
        let is_alone = |sign: usize| self.servable[sign].iter().all(|other| *other == thread);
        if is_alone(ANNOTATES) && is_alone(0) {
            return None;
        }
        let (none, name) = (OpenRanges::default(), next.map(|range| range.name.as_str()));
        let open = self.threads.get(&thread).unwrap_or(&none);
        if self.autograd_threads.contains(&thread) || open.runs_autograd(name) {
            return (0..SIGNS).find_map(|sign| self.only_other(sign, thread, time))?;
        }
        if open.annotations > 0 || next.is_some_and(|it| it.kind == RangeKind::Annotation) {
            return None;
        }
        self.only_other(ANNOTATES, thread, time)?
    }

    /// Of the other threads with a sign at `time`: `None` for none, and `Some(None)` for several.
    fn only_other(&mut self, sign: usize, thread: Tid, time: Nanos) -> Option<Option<Tid>> {
        let (mut found, mut from) = (None, 0);
        while let Some(&other) = self.servable[sign].range(from..).find(|other| **other != thread) {
            self.pass(other, time);
            if self.servable[sign].contains(&other) && found.replace(other).is_some() {
                return Some(None);
            }
            let Some(next) = other.checked_add(1) else { break };
            from = next;
        }
        found.map(Some)
    }

    /// Finds the ranges that hold all of a new one.
    fn nest(&self, range: &Range, around: &Owners, links: &mut Links) {
        let time = Interval::new(range.start, range.end.unwrap_or(range.start)).forward();
        let holding = around.links().take(MAX_SEARCHED).filter(|link| {
            let end = self.nodes.get(&link.owner.id).map_or(Some(0), |node| node.end);
            Interval::new(link.owner.start, end.unwrap_or(Nanos::MAX)).contains(time)
        });
        let mut holding = holding.peekable();
        links.owners = Owners(holding.peek().copied().cloned());
        let is_parent = |owner: &&Owner| match owner.kind {
            RangeKind::Annotation => true,
            RangeKind::Operator => owner.thread == range.thread,
            RangeKind::Frame => owner.thread == range.thread && range.kind == RangeKind::Frame,
            RangeKind::Replay => false,
        };
        links.range = holding.map(|link| &*link.owner).find(is_parent).map(|owner| owner.id);
    }

    fn names(&mut self, text: &Text, kind: RangeKind) -> Names {
        if self.cached_bytes > MAX_CACHED_BYTES {
            (self.names, self.cached_bytes) = Default::default();
        }
        let new = || {
            self.cached_bytes += text.len();
            let shared = |it: String| if it == **text { text.clone() } else { it.as_str().into() };
            let name = shared(range_name::split(text).0);
            let family = shared(range_name::without_numbers(&name));
            Names { is_backward: is_backward(&name), name, family }
        };
        let mut names = self.names.entry(text.clone()).or_insert_with(new).clone();
        // The number in a frame's name is its line.
        if kind == RangeKind::Frame {
            names.family = names.name.clone();
        }
        names.is_backward &= kind != RangeKind::Operator;
        names
    }

    fn pass(&mut self, thread: Tid, time: Nanos) {
        while let Some(open) = self.threads.get_mut(&thread)
            && let Some(&(Reverse(end), id)) = open.known_ends.peek()
            && end <= time
        {
            open.known_ends.pop();
            self.leave(thread, id, end);
        }
    }

    fn leave(&mut self, thread: Tid, id: RecordId, end: Nanos) {
        self.take_off(thread, id, end);
        if self.threads.get(&thread).is_some_and(OpenRanges::is_empty) {
            self.threads.remove(&thread);
            self.serving.remove(&thread);
        }
        self.holds.release_range(id);
    }

    fn take_off(&mut self, thread: Tid, id: RecordId, end: Nanos) {
        let (Some(open), Some(node)) = (self.threads.get_mut(&thread), self.nodes.get_mut(&id))
        else {
            return;
        };
        let Some(unique_ns) = open.leave(id, end, node.is_backward, &mut self.holds) else {
            return;
        };
        node.unique_ns = unique_ns;
        if let Some(ended) = &node.owner.candidate {
            self.steps.leave(ended, open.candidates_after(id));
        }
        let is_annotation = node.owner.kind == RangeKind::Annotation;
        if is_annotation && !open.is_serving() {
            for helper in std::mem::take(&mut self.serving) {
                self.pass(helper, end);
                self.threads.entry(helper).and_modify(|it| it.stop_serving(&mut self.holds));
            }
        }
        if is_annotation || self.nodes[&id].is_backward {
            self.review(thread);
        }
    }

    /// Puts the thread among those that others may serve, or takes it out.
    fn review(&mut self, thread: Tid) {
        let open = self.threads.get(&thread);
        let open =
            open.filter(|it| !it.runs_autograd(None) && !self.autograd_threads.contains(&thread));
        for (set, shows) in
            self.servable.iter_mut().zip(open.map(OpenRanges::signs).unwrap_or_default())
        {
            _ = if shows { set.insert(thread) } else { set.remove(&thread) };
        }
    }
}

/// Whether a frame or annotation is that of a backward pass: `torch/_tensor.py(570): backward`.
fn is_backward(name: &str) -> bool {
    name.split(|it: char| !it.is_alphabetic()).any(|word| word.eq_ignore_ascii_case("backward"))
}
