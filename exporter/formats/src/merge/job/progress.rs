//! How far each rank came on each communicator, and so where a job hung and who held it up.
//!
//! It needs what the probe records: the communicator and the number of each call and kernel.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use rocspan_collector::record::{
    Call, Collectives, Correlation, Domain, Event, Exchange, Nanos, Process, Role, Text, Tid, Work,
};

use super::wording::{Member, members};
use crate::import::collectives::Channel;

/// The most that is kept of unfinished launches, of a group, of threads and of graphs.
const MAX_KEPT: usize = 4096;
/// The most series that are followed, of all processes together.
const MAX_SERIES: usize = 1 << 20;
const IN_PROGRESS: i32 = 7;

/// Operations that are numbered alike on all their ranks.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Series {
    communicator: Text,
    channel: Channel,
    /// If it is the replays of one captured operation: the number of that.
    captured: Option<u64>,
}

/// One rank's part of an operation.
#[derive(Clone)]
struct Part {
    series: Series,
    /// Its place in the series, from 1.
    number: u64,
    rank: u32,
    exchange: Exchange,
}

impl Part {
    /// `replay` counts from 1.
    fn of(exchange: &Exchange, replay: Option<u64>) -> Option<Self> {
        let (communicator, sequence) = (exchange.communicator.clone()?, exchange.sequence?);
        let (channel, captured) = (Channel::of(exchange)?, replay.map(|_| sequence));
        Some(Self {
            series: Series { communicator, channel, captured },
            number: replay.unwrap_or(sequence),
            rank: exchange.rank?,
            exchange: exchange.clone(),
        })
    }

    /// `collective 5 of communicator c0123456789ab`.
    fn title(&self) -> String {
        let Series { communicator, channel, captured } = &self.series;
        let sequence = captured.unwrap_or(self.number);
        let replay = captured.map(|_| format!("replay {} of ", self.number)).unwrap_or_default();
        let what = match channel {
            Channel::Collectives => format!("collective {sequence}"),
            Channel::Pair([from, to]) => {
                format!("message {sequence} from rank {from} to rank {to}")
            }
        };
        format!("{replay}{what} of communicator {communicator:.40}")
    }

    /// `ncclAllReduce, 4096 bytes`.
    fn content(&self) -> String {
        let bytes = self.exchange.bytes.map(|bytes| format!(", {bytes} bytes"));
        format!("{:.40}{}", self.exchange.name, bytes.unwrap_or_default())
    }
}

/// The highest numbers of a series on one rank.
#[derive(Clone, Copy, Default)]
struct Reached {
    called: u64,
    finished: u64,
}

#[derive(Default)]
pub struct Progress {
    pub current: Watched,
    reached: HashMap<(Series, u32), Reached>,
    /// Whose each rank of each communicator is.
    owners: HashMap<(Text, u32), Member>,
    /// Those whose recordings may lack a call that was made.
    partial: BTreeSet<Member>,
    stuck: Vec<(Member, Part)>,
}

#[derive(Default)]
pub struct Watched {
    member: Option<Member>,
    threads: HashMap<Tid, Thread>,
    /// What a non-blocking communicator was given last. A thread of RCCL's launches it.
    handed_over: Vec<Part>,
    /// Each launch comes just before its work.
    launch: Option<Launch>,
    /// By its handle: what each graph ran in its last replay, and the number of that.
    graphs: HashMap<String, (Vec<Collectives>, u64)>,
    unfinished: Vec<Part>,
}

#[derive(Default)]
struct Thread {
    depth: u32,
    /// Of its latest call or group.
    asked: Vec<Part>,
    /// The end of its latest call of RCCL.
    until: Nanos,
}

struct Launch {
    correlation: Correlation,
    /// How much of its work has not come.
    missing: u32,
    parts: Vec<Part>,
    /// The graph's handle, what has come of this replay, and its number.
    replay: Option<(String, Vec<Collectives>, u64)>,
}

impl Progress {
    #[inline]
    pub fn watch(&mut self, event: &Event, member: Member) {
        match event {
            Event::Call(call) if call.domain == Domain::Rccl => self.rccl_call(call),
            Event::Call(call) if call.launched > 0 || call.name.starts_with("hipGraphExec") => {
                self.current.other_call(call);
            }
            Event::Work(work) => self.work(work),
            Event::Process(process) => {
                self.current.member = Some(member);
                if process.properties.get(Process::FILTER).is_some() {
                    self.partial.extend(self.current.member);
                }
            }
            Event::Pause(_) | Event::Gap(_) | Event::Loss(_) => {
                self.partial.extend(self.current.member);
            }
            Event::ProcessEnd(_) => self.end_process(),
            _ => {}
        }
    }

    fn own(&mut self, exchange: &Exchange) {
        if let (Some(communicator), Some(rank), Some(member)) =
            (&exchange.communicator, exchange.rank, self.current.member)
            && self.owners.len() < MAX_SERIES
        {
            self.owners.insert((communicator.clone(), rank), member);
        }
    }

    fn reach(&mut self, part: &Part, is_finished: bool) {
        let key = (part.series.clone(), part.rank);
        if self.reached.len() < MAX_SERIES || self.reached.contains_key(&key) {
            let reached = self.reached.entry(key).or_default();
            reached.called = reached.called.max(part.number);
            reached.finished = reached.finished.max(if is_finished { part.number } else { 0 });
        } else {
            self.partial.extend(self.current.member);
        }
    }

    fn rccl_call(&mut self, call: &Call) {
        if call.has_failed() == Some(true) && call.role() != Role::GroupEnd {
            return;
        }
        let exchange = Exchange::of_call(call);
        self.own(&exchange);
        let part = Part::of(&exchange, None);
        part.iter().for_each(|part| self.reach(part, false));
        let current = &mut self.current;
        if current.threads.len() == MAX_KEPT {
            current.threads.clear();
        }
        let thread = current.threads.entry(call.thread).or_default();
        thread.until = call.time.end;
        if thread.depth == 0 {
            thread.asked.clear();
        }
        thread.asked.extend(part.filter(|_| thread.asked.len() < MAX_KEPT));
        match &*call.name {
            "ncclGroupStart" => thread.depth = thread.depth.saturating_add(1),
            "ncclGroupEnd" | "ncclGroupSimulateEnd" => {
                thread.depth = thread.depth.saturating_sub(1)
            }
            _ => {}
        }
        if call.result == Some(IN_PROGRESS) && !thread.asked.is_empty() {
            current.handed_over.clone_from(&thread.asked);
        }
        let parts = (call.unfinished || call.launched > 0).then(|| thread.asked.clone());
        if let Some(parts) = parts {
            let missing = call.launched.max(1);
            current.begin(Launch { correlation: call.correlation, missing, parts, replay: None });
        }
    }

    fn work(&mut self, work: &Work) {
        let replay = work.context.graph.as_ref().map(|graph| u64::from(graph.replay) + 1);
        for exchange in work.context.collectives.iter().flat_map(Collectives::all) {
            self.own(exchange);
            Part::of(exchange, replay).iter().for_each(|part| self.reach(part, true));
        }
        let Some(launch) = self.current.launch.as_mut() else { return };
        if launch.correlation == work.correlation {
            launch.missing = launch.missing.saturating_sub(1);
            if let Some(((_, ran, number), replay)) = launch.replay.as_mut().zip(replay) {
                ran.extend(work.context.collectives.clone().filter(|_| ran.len() < MAX_KEPT));
                *number = replay;
            }
        }
    }

    fn end_process(&mut self) {
        self.current.settle();
        let Watched { member, unfinished, .. } = std::mem::take(&mut self.current);
        unfinished.iter().for_each(|part| self.reach(part, false));
        let reached = |part: &Part| self.reached.get(&(part.series.clone(), part.rank));
        // What follows the first on a channel only waits for that.
        let mut seen = HashSet::default();
        let firsts = unfinished
            .into_iter()
            .filter(|part| reached(part).is_none_or(|it| it.finished < part.number))
            .filter(|it| seen.insert((it.series.communicator.clone(), it.series.channel, it.rank)));
        let firsts: Vec<_> = firsts.filter_map(|part| Some((member?, part))).collect();
        self.stuck.extend(firsts.into_iter().take(MAX_SERIES.saturating_sub(self.stuck.len())));
    }

    /// Nothing, unless some rank left an operation unfinished. The likely cause comes first.
    pub fn notes(&self) -> Vec<String> {
        let mut operations: HashMap<(&Series, u64), Vec<&(Member, Part)>> = HashMap::default();
        for stuck @ (_, part) in &self.stuck {
            operations.entry((&part.series, part.number)).or_default().push(stuck);
        }
        let waiting: BTreeSet<_> = self.stuck.iter().map(|(member, _)| *member).collect();
        let mut lines = Vec::new();
        for stuck in operations.values() {
            let (part, title) = (&stuck[0].1, stuck[0].1.title());
            let (absent, unrecorded) = self.absent(part);
            for (is_partial, who) in absent {
                let verb = if part.series.captured.is_some() { "launch" } else { "call" };
                let did = if is_partial {
                    format!("is not seen to {verb}")
                } else {
                    format!("never {verb}ed")
                };
                let did = if who.len() > 1 { did.replace("is not", "are not") } else { did };
                // One that waits for something else is not the cause.
                let order = u8::from(who.iter().all(|it| waiting.contains(it)));
                lines.push((
                    order,
                    part.number,
                    format!("{} {did} {title}", members(who.into_iter())),
                ));
            }
            let mut by_content: BTreeMap<String, Vec<Member>> = BTreeMap::new();
            stuck
                .iter()
                .for_each(|(who, it)| by_content.entry(it.content()).or_default().push(*who));
            for (content, who) in by_content {
                let who = members(who.into_iter());
                lines.push((2, part.number, format!("{who} never finished {title} ({content})")));
            }
            if !unrecorded.is_empty() {
                let who = members(unrecorded.into_iter().map(Member::Rank));
                let communicator = &part.series.communicator;
                lines.push((
                    3,
                    0,
                    format!("no recording has {who} of communicator {communicator:.40}"),
                ));
            }
        }
        lines.sort();
        lines.dedup();
        lines.into_iter().map(|(_, _, line)| line).collect()
    }

    /// Those that have not come as far as this part, by whether their recordings may hide it; and
    /// the ranks of which nothing is known.
    fn absent(&self, part: &Part) -> (BTreeMap<bool, Vec<Member>>, Vec<u32>) {
        let ranks: Vec<_> = match part.series.channel {
            Channel::Collectives => {
                (0..part.exchange.ranks.unwrap_or(0)).take(MAX_KEPT * 16).collect()
            }
            Channel::Pair(both) => both.into(),
        };
        let (mut absent, mut unrecorded) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for rank in ranks {
            let reached = self.reached.get(&(part.series.clone(), rank));
            match self.owners.get(&(part.series.communicator.clone(), rank)) {
                None => unrecorded.push(rank),
                Some(_) if reached.is_some_and(|it| it.called >= part.number) => {}
                Some(member) => {
                    absent.entry(self.partial.contains(member)).or_default().push(*member)
                }
            }
        }
        (absent, unrecorded)
    }
}

impl Watched {
    fn other_call(&mut self, call: &Call) {
        let graph = || call.args.get("graphExec").or_else(|| call.args.get("hGraphExec"));
        let (parts, replay) = match call.role() {
            Role::KernelLaunch if call.launched > 0 => match self.threads.get(&call.thread) {
                Some(thread) if call.time.start < thread.until => (thread.asked.clone(), None),
                None if !self.handed_over.is_empty() => (self.handed_over.clone(), None),
                _ => return,
            },
            Role::GraphLaunch if call.launched > 0 => {
                (Vec::new(), graph().map(|graph| (graph.into(), Vec::new(), 0)))
            }
            // After an update it may run anything.
            Role::Other | Role::Release if call.name.starts_with("hipGraphExec") => {
                self.settle();
                graph().and_then(|graph| self.graphs.remove(graph));
                return;
            }
            _ => return,
        };
        self.begin(Launch { correlation: call.correlation, missing: call.launched, parts, replay });
    }

    fn begin(&mut self, launch: Launch) {
        self.settle();
        self.launch = Some(launch);
    }

    /// Ends the wait for the latest launch's work.
    fn settle(&mut self) {
        let Some(Launch { missing, mut parts, replay, .. }) = self.launch.take() else { return };
        match replay {
            Some((graph, ran, number)) if missing == 0 => {
                if ran.is_empty() {
                    self.graphs.remove(&graph);
                } else if self.graphs.len() < MAX_KEPT || self.graphs.contains_key(&graph) {
                    self.graphs.insert(graph, (ran, number));
                }
            }
            // It was to run what the replay before it ran.
            Some((graph, ..)) => {
                let Some((ran, number)) = self.graphs.get_mut(&graph) else { return };
                *number += 1;
                let all = ran.iter().flat_map(Collectives::all);
                parts.extend(all.filter_map(|exchange| Part::of(exchange, Some(*number))));
            }
            None => {}
        }
        let room = if missing > 0 { MAX_KEPT.saturating_sub(self.unfinished.len()) } else { 0 };
        self.unfinished.extend(parts.into_iter().take(room));
    }
}
