//! Which capture each graph was made of, and the replays of executable graphs.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use rocspan_wire::capture::Capture as Kinds;
use rocspan_wire::graphs::{Effect, Node};
use rocspan_wire::records::{GraphGone, MAX_TAIL, Nodes, Replay, Untimed, UntimedCause};

use super::captures::Capture;
use crate::base::{calls, lock, output, session};
use crate::sources::hsa::replay::{self, Ends};

#[derive(Default)]
struct Executable {
    id: u32,
    capture: Option<Arc<Capture>>,
    /// Since it was made or updated.
    replays: u32,
    /// The number and the hash of the nodes that were last sent.
    sent: (usize, u64),
    ends: Ends,
}

/// By their handles.
struct Graphs {
    epoch: u64,
    captured: BTreeMap<u64, Arc<Capture>>,
    executables: BTreeMap<u64, Executable>,
    count: u32,
}

impl Graphs {
    const NONE: Self =
        Self { epoch: 0, captured: BTreeMap::new(), executables: BTreeMap::new(), count: 0 };

    /// One that was made before the session gets its number here.
    fn executable(&mut self, handle: u64) -> &mut Executable {
        self.executables.entry(handle).or_insert_with(|| {
            self.count += 1;
            Executable { id: self.count, ..Executable::default() }
        })
    }
}

fn graphs() -> MutexGuard<'static, Graphs> {
    static GRAPHS: Mutex<Graphs> = Mutex::new(Graphs::NONE);
    let mut graphs = lock(&GRAPHS);
    // Between two sessions, a handle may have come to mean another graph.
    if !session::is_current(graphs.epoch) {
        *graphs = Graphs { epoch: session::epoch(), ..Graphs::NONE };
    }
    graphs
}

/// Notes the graph that a capture has given, if any.
pub fn captured(capture: Option<Arc<Capture>>, graph: u64) {
    let captured = &mut graphs().captured;
    captured.remove(&graph);
    captured.extend(capture.filter(|_| graph != 0).map(|capture| (graph, capture)));
}

/// Takes a call that has succeeded, with its first two handles and the one that it has made.
pub fn change(effect: Effect, [first, second]: [u64; 2], made: u64) {
    let mut graphs = graphs();
    match effect {
        Effect::Instantiate => {
            graphs.executables.remove(&made);
            graphs.executable(made).capture = graphs.captured.get(&first).cloned();
        }
        Effect::Update => {
            let capture = graphs.captured.get(&second).cloned();
            let executable = graphs.executable(first);
            (executable.capture, executable.replays) = (capture, 0);
        }
        Effect::Clone => {
            let capture = graphs.captured.get(&first).cloned();
            graphs.captured.extend(capture.map(|capture| (made, capture)));
        }
        Effect::Forget => drop(graphs.captured.remove(&first)),
        Effect::Destroy => {
            if let Some(Executable { id, .. }) = graphs.executables.remove(&first) {
                output::emit(&GraphGone { capture: 0, graph: id }, &[]);
            }
        }
        Effect::Capture(_) | Effect::Launch => {}
    }
}

pub fn begin_replay(handle: u64) {
    static NEXT_ID: AtomicU32 = AtomicU32::new(1);
    let graphs = graphs();
    let known = graphs.executables.get(&handle);
    let ends = || known.map(|it| it.ends.clone()).unwrap_or_default();
    let ends = session::asked().any(Kinds::WHOLE_GRAPHS).then(ends);
    // 0 stands for no replay.
    replay::begin(NEXT_ID.fetch_add(1, Relaxed).max(1), known.map_or(0, |it| it.sent.0), ends);
}

/// Returns whether the replay is timed as a whole.
pub fn end_replay(handle: u64) -> bool {
    let Some(mut submitted) = replay::end() else { return false };
    let mut graphs = graphs();
    if submitted.count == 0 {
        // One in a pause counts, so that ranks which pause at different times agree on the number.
        graphs.executables.entry(handle).and_modify(|it| it.replays = it.replays.wrapping_add(1));
        return false;
    }
    let (id, executable) = (submitted.id, graphs.executable(handle));
    let (order, nodes) = (Node::order(&submitted.nodes), submitted.nodes.len());
    let ends = submitted.ends_for_next();
    let is_whole = ends.is_some();
    if let Some((ends, were_timed)) = ends {
        executable.ends = ends;
        if !were_timed {
            let correlation = calls::origin().map_or(0, |origin| origin.correlation);
            let cause = UntimedCause::GraphChanged as u32;
            output::emit(
                &Untimed {
                    correlation,
                    dispatch: 0,
                    cause,
                    part: 0,
                    replay: id,
                    node: Replay::WHOLE,
                },
                &[],
            );
            submitted.timed += 1;
        }
    }
    if !is_whole && executable.sent != (nodes, order) && send(&submitted.nodes) {
        executable.sent = (nodes, order);
    }
    let number = executable.replays;
    executable.replays = number.wrapping_add(1);
    let (graph, capture) = (executable.id, executable.capture.as_ref().map_or(0, |it| it.id));
    let (nodes, timed) = (submitted.count, submitted.timed);
    output::emit(&Replay { order, id, graph, capture, number, nodes, timed }, &[]);
    is_whole
}

/// Says whether they all fitted.
fn send(nodes: &[Node]) -> bool {
    const MOST: usize = MAX_TAIL / size_of::<Node>();
    nodes.chunks(MOST).enumerate().all(|(index, nodes)| {
        let tail: Vec<_> = nodes.iter().flat_map(|node| node.to_bytes()).collect();
        output::emit(&Nodes { first: (index * MOST) as u32 }, &tail)
    })
}
