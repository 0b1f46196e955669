//! Finds which captured node each operation of a replay is.
//!
//! HIP submits the nodes in some order that their dependencies allow, and which one differs between
//! its releases. So all such orders are tried at once. An operation may be any node that it is in an
//! order which explains the whole replay.

use foldhash::HashMap;

/// A capture with more streams than this is not searched.
const MAX_CHAINS: usize = 256;
/// Nor is one whose branches look so alike that the search needs more steps than this, beyond a few
/// for each node.
const SPARE_STEPS: usize = 1 << 16;

/// For each chain, how many of its nodes come before something.
type Clock = Vec<u32>;

/// Why no order was found.
#[derive(Debug, PartialEq)]
pub enum Unexplained {
    Mismatch,
    TooManyOrders,
}

#[derive(Default)]
struct Stream {
    chain: Option<usize>,
    clock: Clock,
    /// It has waited for an event since its last node.
    has_waited: bool,
}

/// The nodes of a capture, with what each must follow.
#[derive(Default)]
pub struct Order {
    /// Each stream's nodes, with the clock of those that come after a wait.
    chains: Vec<Vec<(usize, Clock)>>,
    streams: HashMap<u64, Stream>,
    events: HashMap<u64, Clock>,
    nodes: usize,
}

impl Order {
    pub fn add(&mut self, stream: u64, node: usize) {
        self.nodes += 1;
        let stream = self.streams.entry(stream).or_default();
        let index = *stream.chain.get_or_insert(self.chains.len());
        if index >= MAX_CHAINS {
            return;
        }
        self.chains.resize_with(self.chains.len().max(index + 1), Vec::new);
        let after = std::mem::take(&mut stream.has_waited).then(|| stream.clock.clone());
        self.chains[index].push((node, after.unwrap_or_default()));
        stream.clock.resize(stream.clock.len().max(index + 1), 0);
        stream.clock[index] += 1;
    }

    pub fn record(&mut self, stream: u64, event: u64) {
        self.events.insert(event, self.streams.entry(stream).or_default().clock.clone());
    }

    pub fn wait(&mut self, stream: u64, event: u64) {
        let Some(reached) = self.events.get(&event) else { return };
        let stream = self.streams.entry(stream).or_default();
        stream.clock.resize(stream.clock.len().max(reached.len()), 0);
        stream.clock.iter_mut().zip(reached).for_each(|(own, other)| *own = *other.max(own));
        stream.has_waited = true;
    }

    pub fn detach(&mut self, stream: u64) {
        self.streams.remove(&stream);
    }

    /// The most that a wait, an event or a stream takes.
    pub fn clock_bytes(&self) -> usize {
        self.chains.len() * size_of::<u32>()
    }

    pub fn is_forked(&self) -> bool {
        self.chains.len() > 1
    }

    /// For each of so many operations, the nodes that it may be. `fits` takes a node and an operation.
    pub fn explain(
        &self,
        operations: usize,
        fits: impl Fn(usize, usize) -> bool,
    ) -> Result<Vec<Vec<usize>>, Unexplained> {
        if operations != self.nodes {
            return Err(Unexplained::Mismatch);
        } else if self.chains.iter().map(Vec::len).sum::<usize>() < self.nodes {
            return Err(Unexplained::TooManyOrders);
        }
        let mut budget = SPARE_STEPS + 4 * operations;
        // A state says how far each chain has come. A step has two states' numbers, and its node.
        let mut states: HashMap<Clock, usize> =
            [(vec![0; self.chains.len()], 0)].into_iter().collect();
        let mut steps: Vec<Vec<[usize; 3]>> = Vec::with_capacity(operations);
        for operation in 0..operations {
            let (mut next, mut taken) = (HashMap::default(), Vec::new());
            for (state, from) in &states {
                if taken.len() > SPARE_STEPS {
                    return Err(Unexplained::TooManyOrders);
                }
                for (index, chain) in self.chains.iter().enumerate() {
                    if let Some((node, after)) = chain.get(state[index] as usize)
                        && after.iter().zip(state).all(|(needed, done)| needed <= done)
                        && fits(*node, operation)
                    {
                        let (mut state, new) = (state.clone(), next.len());
                        state[index] += 1;
                        taken.push([*from, *next.entry(state).or_insert(new), *node]);
                    }
                }
            }
            if taken.is_empty() {
                return Err(Unexplained::Mismatch);
            }
            budget = budget.checked_sub(taken.len()).ok_or(Unexplained::TooManyOrders)?;
            steps.push(taken);
            states = next;
        }
        // All chains are then at their ends, which is one state. Only steps that lead there count.
        let (mut leading, mut all) = (vec![0], Vec::with_capacity(operations));
        for mut taken in steps.into_iter().rev() {
            taken.retain(|[_, to, _]| leading.binary_search(to).is_ok());
            leading = taken.iter().map(|[from, _, _]| *from).collect();
            leading.sort_unstable();
            all.push(taken.into_iter().map(|[_, _, node]| node).collect());
        }
        all.reverse();
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Node 0, then 1 and 2 beside 3 and 4, and then 5.
    fn fork() -> Order {
        let mut order = Order::default();
        order.add(1, 0);
        order.record(1, 7);
        order.wait(2, 7);
        [(1, 1), (1, 2), (2, 3), (2, 4)].into_iter().for_each(|(on, node)| order.add(on, node));
        order.record(2, 8);
        order.wait(1, 8);
        order.add(1, 5);
        order
    }

    fn explained(captured: &str, replayed: &str) -> Option<Vec<Vec<usize>>> {
        let fits = |node, at| captured.as_bytes()[node] == replayed.as_bytes()[at];
        let mut all = fork().explain(replayed.len(), fits).ok()?;
        all.iter_mut().for_each(|nodes| nodes.sort_unstable());
        all.iter_mut().for_each(Vec::dedup);
        Some(all)
    }

    #[test]
    fn nodes_that_look_alike_are_told_apart_by_their_neighbours() {
        let known = [0, 3, 4, 1, 2, 5].map(|node| vec![node]).to_vec();
        assert_eq!(explained("kxkykk", "kykxkk"), Some(known));
    }

    #[test]
    fn nodes_that_nothing_tells_apart_may_each_be_either() {
        assert_eq!(explained("axkykb", "axykkb").unwrap()[3..5], [[2, 4], [2, 4]]);
    }

    #[test]
    fn a_replay_that_no_order_explains_is_a_mismatch() {
        for replayed in ["abcde", "abcdeff", "bacdef", "abcdfe", "acbdef", "abcdex"] {
            assert_eq!(explained("abcdef", replayed), None, "{replayed}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_true_node_is_always_among_the_possible(
            calls in prop::collection::vec((0..3u64, 0..5u8, 0..3u64), 0..30),
            choices in prop::collection::vec(any::<usize>(), 30),
        ) {
            let mut order = Order::default();
            let mut nodes: Vec<(u64, Vec<usize>)> = Vec::new();
            let (mut seen, mut events): ([Vec<usize>; 3], [Vec<usize>; 3]) = Default::default();
            for (stream, action, other) in calls {
                let own = &mut seen[stream as usize];
                match action {
                    0 => (order.record(stream, other), events[other as usize].clone_from(own)),
                    1 => (order.wait(stream, other), own.extend(&events[other as usize])),
                    _ => {
                        order.add(stream, nodes.len());
                        nodes.push((other, own.clone()));
                        ((), own.push(nodes.len() - 1))
                    }
                };
            }
            let mut replay: Vec<usize> = Vec::new();
            for choice in &choices[..nodes.len()] {
                let is_ready = |node: &usize| {
                    !replay.contains(node) && nodes[*node].1.iter().all(|it| replay.contains(it))
                };
                let ready: Vec<_> = (0..nodes.len()).filter(is_ready).collect();
                replay.push(ready[choice % ready.len()]);
            }
            let fits = |node: usize, at: usize| nodes[node].0 == nodes[replay[at]].0;
            let possible = order.explain(replay.len(), fits).unwrap();
            prop_assert!(possible.iter().zip(&replay).all(|(nodes, truth)| nodes.contains(truth)));
        }
    }
}
