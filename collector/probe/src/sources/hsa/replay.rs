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

/// Which operations of a replay decide its start and its end.
#[derive(Clone, Default)]
pub struct Ends {
    nodes: u32,
    /// Each queue, with its first and last operation.
    queues: Vec<(u64, [u32; 2])>,
}

impl Ends {
    fn add(&mut self, queue: u64, node: u32) {
        match self.queues.iter_mut().find(|(id, _)| *id == queue) {
            Some((_, [_, last])) => *last = node,
            None => self.queues.push((queue, [node; 2])),
        }
    }

    /// Beyond the known nodes, any may be the last.
    fn has(&self, node: u32) -> bool {
        node >= self.nodes || self.queues.iter().any(|(_, ends)| ends.contains(&node))
    }
}

/// What a thread has submitted of one replay.
#[derive(Default)]
pub struct Submitted {
    pub id: u32,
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
        let was_expected = |(_, ends): &(u64, [u32; 2])| ends.iter().all(|it| expected.has(*it));
        let were_timed = found.queues.iter().all(was_expected);
        // Streams may share queues in another way each time, so earlier ends stay.
        if found.nodes == expected.nodes {
            found.queues.retain(|queue| !was_expected(queue));
            found.queues.extend(expected.queues);
        }
        Some((found, were_timed))
    }

    fn add(&mut self, node: Node, queue: Option<u64>, is_wanted: bool) -> Option<[u32; 2]> {
        let mut place = self.nodes.len() as u32;
        self.nodes.push(node);
        let mut is_timed = is_wanted;
        if let Some([expected, found]) = &mut self.ends {
            found.nodes += 1;
            queue.inspect(|queue| found.add(*queue, place));
            is_timed = queue.is_none() || expected.has(place);
            place = Replay::WHOLE;
        }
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
    CURRENT.with(|it| it.replace(Some(Submitted { id, nodes, timed: 0, ends })));
}

pub fn end() -> Option<Submitted> {
    CURRENT.with(|it| it.take())
}

/// The replay and the node of a kernel that is being launched, or `None` if it is not to be timed.
#[inline]
pub fn kernel(
    origin: Origin,
    id: u32,
    kernel: &Kernel,
    queue: u64,
    is_wanted: bool,
) -> Option<[u32; 2]> {
    if !origin.replays {
        return is_wanted.then_some([0; 2]);
    }
    let node = Node { kernel: id, shape: shape(kernel.grid, kernel.workgroup.map(u32::from)) };
    add(node, Some(queue), is_wanted)
}

/// The same for a copy by an engine. Those are always timed, since that adds no signal.
pub fn copy(origin: Origin) -> [u32; 2] {
    origin.replays.then(|| add(Node::default(), None, true)).flatten().unwrap_or_default()
}

#[inline]
fn add(node: Node, queue: Option<u64>, is_wanted: bool) -> Option<[u32; 2]> {
    CURRENT.with(|current| match &mut *current.borrow_mut() {
        Some(replay) => replay.add(node, queue, is_wanted),
        None => is_wanted.then_some([0; 2]),
    })
}
