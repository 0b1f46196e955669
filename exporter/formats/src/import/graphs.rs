//! Puts together what rocprofv3 records of a process's graphs: each launch, with or without its
//! call, and each operation's graph and node.

use std::io;

use foldhash::HashMap;
use rocspan_collector::record::{
    Call, Correlation, Domain, Event, GraphNode, Interval, ProcessKey, Role, Tid, Work,
};

use super::importer::Importer;
use super::order::pack::{Pack, Packer, Unpacker, pack_enum};
use super::order::sorter::Sorter;

enum Entry {
    /// With a call that stands in where none was traced.
    Launch((u32, Call)),
    Call(Call),
    Work((u32, Box<Work>)),
}

pack_enum!(Entry: 0 Launch(launch), 1 Call(call), 2 Work(work));

const LAUNCH_STEP: u64 = 0;
const CALL_STEP: u64 = 1;
/// Plus the node.
const WORK_STEP: u64 = 2;

#[derive(Default)]
struct Graph {
    nodes: u32,
    /// The latest replay: its numbers within the process and the graph, and its last node.
    latest: Option<(u32, u32, u32)>,
}

/// Sorted by process, correlation ID and step.
#[derive(Default)]
pub struct Graphs {
    entries: Sorter<3, Entry>,
    graphs: HashMap<(ProcessKey, u32), Graph>,
}

impl Graphs {
    pub fn launch(
        &mut self,
        key: ProcessKey,
        (thread, time, id): (Tid, Interval, Correlation),
        graph: u32,
        kernels: u32,
    ) -> io::Result<()> {
        self.has_nodes(key, graph, kernels);
        let call = Call::new(thread, time, Domain::Hip, "hipGraphLaunch".into(), id);
        self.entries.push([key.0.into(), id, LAUNCH_STEP], &Entry::Launch((graph, call)))
    }

    /// Takes any call.
    #[inline]
    pub fn call(
        &mut self,
        key: ProcessKey,
        call: Call,
        importer: &mut Importer<'_>,
    ) -> io::Result<()> {
        if !call.name.starts_with("hipGraph") || call.role() != Role::GraphLaunch {
            return importer.push(key, Event::Call(call));
        }
        self.entries.push([key.0.into(), call.correlation, CALL_STEP], &Entry::Call(call))
    }

    /// Takes any work. Outside graphs, its graph is 0.
    #[inline]
    pub fn work(
        &mut self,
        key: ProcessKey,
        work: Box<Work>,
        place: Option<(u32, u32)>,
        importer: &mut Importer<'_>,
    ) -> io::Result<()> {
        let Some((graph @ 1.., node)) = place else { return importer.push(key, Event::Work(work)) };
        self.has_nodes(key, graph, node.saturating_add(1));
        let place = [key.0.into(), work.correlation, WORK_STEP + u64::from(node)];
        self.entries.push(place, &Entry::Work((graph, work)))
    }

    fn has_nodes(&mut self, key: ProcessKey, graph: u32, at_least: u32) {
        let nodes = &mut self.graphs.entry((key, graph)).or_default().nodes;
        *nodes = at_least.max(*nodes);
    }

    pub fn finish(mut self, importer: &mut Importer<'_>) -> io::Result<()> {
        let (mut sorted, mut launches) = (self.entries.finish()?, 0_u32);
        while let Some(([process, id, step], entry)) = sorted.next()? {
            let key = ProcessKey(process as u32);
            let event = match entry {
                Entry::Call(call) => Event::Call(call),
                Entry::Launch((graph, mut call)) => {
                    if sorted.peek() == Some(&[process, id, CALL_STEP])
                        && let Some((_, Entry::Call(traced))) = sorted.next()?
                    {
                        call = traced;
                    }
                    let known = self.graphs.entry((key, graph)).or_default();
                    known.latest.iter_mut().for_each(|(.., last)| *last = u32::MAX);
                    let own = [(GraphNode::ID, graph), (GraphNode::NODES, known.nodes)]
                        .map(|(name, number)| (name, number.to_string()));
                    let own = own.iter().map(|(name, number)| (*name, number.as_str()));
                    call.args = call.args.iter().chain(own).collect();
                    Event::Call(call)
                }
                Entry::Work((graph, mut work)) => {
                    let Graph { nodes, latest } = self.graphs.entry((key, graph)).or_default();
                    let node = (step - WORK_STEP) as u32;
                    // Where calls are not traced, each of a replay's operations has its own ID.
                    let (launch, replay) = match *latest {
                        Some((launch, replay, last)) if last < node => (launch, replay),
                        before => {
                            launches = launches.wrapping_add(1);
                            (launches, before.map_or(0, |(_, replay, _)| replay.wrapping_add(1)))
                        }
                    };
                    *latest = Some((launch, replay, node));
                    let (nodes, node, ranges) = (*nodes, Some(node), Default::default());
                    work.context.graph =
                        Some(GraphNode { graph, nodes, launch, replay, node, ranges });
                    Event::Work(work)
                }
            };
            importer.push(key, event)?;
        }
        Ok(())
    }
}
