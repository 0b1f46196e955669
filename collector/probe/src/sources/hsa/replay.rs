//! Numbers the operations of the graph that a thread is launching, and chooses which are timed.
//!
//! HIP submits a graph's nodes in the same order in each replay. So where only whole replays are
//! timed, one replay tells which operations are the first and the last of their queues in the next.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use rocspan_wire::graphs::{Node, shape};
use rocspan_wire::records::Replay;

use super::packet::Kernel;
use crate::base::calls::Origin;
use crate::base::own;

/// Which operations of a replay decide its start and its end.
#[derive(Clone, Default)]
pub struct Ends {
    nodes: u32,
    /// Each queue, with its first and last operation.
    queues: Vec<(u64, [u32; 2])>,
}

impl Ends {
    #[inline]
    fn add(&mut self, queue: u64, node: u32) {
        match self.queues.iter_mut().find(|(id, _)| *id == queue) {
            Some((_, [_, last])) => *last = node,
            None => self.queues.push((queue, [node; 2])),
        }
    }

    /// Beyond the known nodes, any may be the last.
    #[inline]
    fn has(&self, node: u32) -> bool {
        node >= self.nodes || self.queues.iter().any(|(_, ends)| ends.contains(&node))
    }
}

/// What a thread has submitted of one replay.
#[derive(Default)]
pub struct Submitted {
    pub id: u32,
    pub count: u32,
    /// It is empty if only the whole is timed.
    pub nodes: Vec<Node>,
    pub timed: u32,
    /// If only the whole is timed: the ends that were expected, and those that were found.
    ends: Option<[Ends; 2]>,
}

impl Submitted {
    /// If only the whole is timed: the ends to expect of the next replay, and whether all those of
    /// this one were expected.
    pub fn ends_for_next(&mut self) -> Option<(Ends, bool)> {
        let [expected, mut found] = self.ends.take()?;
        found.nodes = self.count;
        let was_expected = |(_, ends): &(u64, [u32; 2])| ends.iter().all(|it| expected.has(*it));
        let were_timed = found.queues.iter().all(was_expected);
        // Streams may share queues in another way each time, so earlier ends stay.
        if found.nodes == expected.nodes {
            found.queues.retain(|queue| !was_expected(queue));
            found.queues.extend(expected.queues);
        }
        Some((found, were_timed))
    }

    /// Takes a kernel that need not be read, as it is no end of a replay that is timed as a whole.
    /// Says whether this is one.
    #[inline(always)]
    pub fn passes_over(&mut self, queue: u64) -> bool {
        let Some([expected, found]) = &mut self.ends else { return false };
        found.add(queue, self.count);
        let is_passed = !expected.has(self.count);
        self.count += u32::from(is_passed);
        is_passed
    }

    /// Takes any other kernel. Returns its replay and its node, if it is to be timed.
    #[inline(always)]
    pub fn kernel(&mut self, id: u32, kernel: &Kernel, is_wanted: bool) -> Option<[u32; 2]> {
        let shape = shape(kernel.grid, kernel.workgroup.map(u32::from));
        self.add(Node { kernel: id, shape }, is_wanted)
    }

    #[inline(always)]
    fn add(&mut self, node: Node, is_wanted: bool) -> Option<[u32; 2]> {
        let (place, is_timed) = match self.ends {
            Some(_) => (Replay::WHOLE, true),
            None => {
                self.nodes.push(node);
                (self.count, is_wanted)
            }
        };
        self.count += 1;
        self.timed += u32::from(is_timed);
        is_timed.then_some([self.id, place])
    }
}

thread_local! {
    // It has no destructor, so it works at any moment of a thread's end.
    static CURRENT: ManuallyDrop<RefCell<Option<Submitted>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

/// `ends` is given if only the whole is to be timed.
pub fn begin(id: u32, nodes: usize, ends: Option<Ends>) {
    let (nodes, ends) = (Vec::with_capacity(nodes), ends.map(|ends| [ends, Ends::default()]));
    CURRENT.with(|it| it.replace(Some(Submitted { id, count: 0, nodes, timed: 0, ends })));
}

pub fn end() -> Option<Submitted> {
    CURRENT.with(|it| it.take())
}

/// Gives `action` the replay that work of this origin is a part of, if any.
#[inline(always)]
pub fn with<T>(origin: Origin, action: impl FnOnce(Option<&mut Submitted>) -> T) -> T {
    let current = own(&CURRENT);
    let mut replay = origin.replays.then(|| current.try_borrow_mut().ok()).flatten();
    action(replay.as_mut().and_then(|replay| replay.as_mut()))
}

/// The replay and the node of a copy by an engine. Those are always timed, since that adds no
/// signal.
pub fn copy(origin: Origin) -> [u32; 2] {
    with(origin, |replay| replay?.add(Node::default(), true)).unwrap_or_default()
}
