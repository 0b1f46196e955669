//! What was captured into a graph, and what a replay's operations inherit from it.

use rocspan_wire::graphs::{Action, Node};
use rocspan_wire::records::{Captured, runtime_transfer};

use super::order::Order;
use crate::record::{Collectives, Correlation, Fields, Stack, Text, Tid};

/// What a node was captured with.
#[derive(Clone, Default, PartialEq)]
pub struct Origin {
    pub stack: Option<Stack>,
    pub collectives: Option<Collectives>,
    pub ranges: Fields,
}

impl Origin {
    /// What is true of an operation that is one of two nodes.
    fn common(self, other: &Self) -> Self {
        let is_shared = |(number, _): &(&str, &str)| other.ranges.get(number).is_some();
        Self {
            stack: self.stack.filter(|it| other.stack.as_ref() == Some(it)),
            collectives: self.collectives.filter(|it| other.collectives.as_ref() == Some(it)),
            ranges: match self.ranges == other.ranges {
                true => self.ranges,
                false => self.ranges.iter().filter(is_shared).collect(),
            },
        }
    }
}

struct CapturedNode {
    /// A kernel's name, which is empty if it is not known, and its shape.
    kernel: Option<(Text, u32)>,
    origin: Origin,
}

pub struct Capture {
    /// The thread that began it, and the ID of the last range before it.
    pub thread: Tid,
    pub last_range_before: Correlation,
    /// How many records it has had.
    pub size: usize,
    nodes: Vec<CapturedNode>,
    /// Of all nodes; and of the kernels alone, for where a copy is not one operation.
    orders: [Order; 2],
}

impl Capture {
    pub fn new(thread: Tid, last_range_before: Correlation) -> Self {
        let (nodes, orders) = Default::default();
        Self { thread, last_range_before, size: 1, nodes, orders }
    }

    pub fn add(&mut self, action: Action, it: &Captured, name: Text, origin: Origin) {
        self.size += 1;
        let orders = self.orders.iter_mut();
        match action {
            Action::Kernel | Action::Transfer => {
                let kernel = (action == Action::Kernel).then_some((name, it.shape));
                let orders = orders.take(1 + usize::from(kernel.is_some()));
                orders.for_each(|order| order.add(it.stream, self.nodes.len()));
                self.nodes.push(CapturedNode { kernel, origin });
            }
            Action::RecordEvent => orders.for_each(|order| order.record(it.stream, it.event)),
            Action::WaitEvent => orders.for_each(|order| order.wait(it.stream, it.event)),
            Action::Detach => orders.for_each(|order| order.detach(it.stream)),
            Action::Begin | Action::End => {}
        }
    }

    /// For each operation of a replay, what is surely true of it. `None` on a mismatch.
    pub fn origins<'a>(
        &self,
        replayed: &[Node],
        name_of: impl Fn(u32) -> Option<&'a Text>,
    ) -> Option<Vec<Origin>> {
        let kernel = |node: &Node| {
            let name = name_of(node.kernel)?;
            runtime_transfer(name.as_bytes()).is_none().then_some((name, node.shape))
        };
        let all: Vec<_> = replayed.iter().map(kernel).enumerate().collect();
        let kernels = all.iter().copied().filter(|(_, kernel)| kernel.is_some()).collect();
        self.orders.iter().zip([all, kernels]).find_map(|(order, operations)| {
            let fits = |node: usize, at: usize| match (&self.nodes[node].kernel, operations[at].1) {
                (Some((name, shape)), Some(ran)) => {
                    *shape == ran.1 && (name.is_empty() || name == ran.0)
                }
                (captured, ran) => captured.is_none() && ran.is_none(),
            };
            let possible = order.explain(operations.len(), fits)?;
            let mut origins = vec![Origin::default(); replayed.len()];
            for ((at, _), nodes) in operations.iter().zip(possible) {
                let mut each = nodes.iter().map(|node| &self.nodes[*node].origin);
                origins[*at] =
                    each.next().cloned().map(|first| each.fold(first, Origin::common))?;
            }
            Some(origins)
        })
    }
}
