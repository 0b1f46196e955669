//! The times of each process's collectives, gathered while it is read.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use rocspan_collector::classify::{Activities, Activity};
use rocspan_collector::record::{Event, Exchange, Interval, Placement, Role, Work};

/// The most collectives that are kept, of all processes together. Each takes 32 bytes.
const MAX_KEPT: usize = 1 << 22;

/// What is numbered by itself within a communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Channel {
    Collectives,
    /// The sends of the first rank to the second, which are the second's receives.
    Pair([u32; 2]),
}

impl Channel {
    pub fn of(exchange: &Exchange) -> Option<Self> {
        if !exchange.is_point_to_point() {
            return Some(Self::Collectives);
        }
        let (rank, peer) = (exchange.rank?, exchange.peer?);
        Some(Self::Pair(if exchange.is_send() { [rank, peer] } else { [peer, rank] }))
    }
}

/// Which collective a kernel or call is a part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    /// The same for the other ranks' parts.
    pub key: u64,
    /// This part's rank in the communicator.
    pub rank: u32,
}

impl Identity {
    /// A kernel with several goes by its first collective. One that only sends and receives has no
    /// single partner, unless all that is with one peer.
    fn of(all: &[Exchange], replay: Option<u32>) -> Option<Self> {
        let first = all.iter().min_by_key(|it| (Channel::of(it), it.sequence))?;
        let channel = Channel::of(first)?;
        (channel == Channel::Collectives || all.iter().all(|it| it.peer == first.peer))
            .then_some(())?;
        let mut hasher = DefaultHasher::new();
        (first.communicator.as_deref()?, channel, first.sequence?, replay).hash(&mut hasher);
        Some(Self { key: hasher.finish(), rank: first.rank? })
    }
}

/// Collectives that ran one after another.
#[derive(Default)]
pub struct Stream {
    /// `None` for calls.
    pub line: Option<Placement>,
    pub times: Vec<Interval>,
    /// One for each time.
    pub identities: Vec<Option<Identity>>,
}

impl Stream {
    pub fn identified(&self) -> impl Iterator<Item = (usize, Identity)> {
        self.identities.iter().enumerate().filter_map(|(index, it)| Some((index, (*it)?)))
    }
}

/// One process's collectives.
#[derive(Default)]
pub struct Streams {
    gathered: BTreeMap<Option<Placement>, Vec<(Interval, Option<Identity>)>>,
    /// The latest were left out.
    pub is_cut: bool,
    /// Once they are settled: in the order of their first use, which is alike on all ranks.
    pub all: Vec<Stream>,
}

impl Streams {
    /// RCCL's calls stand in for its kernels where those were not traced.
    pub fn settle(&mut self, counts: bool) {
        let mut gathered = std::mem::take(&mut self.gathered);
        if gathered.len() > 1 {
            gathered.remove(&None);
        }
        for (line, mut all) in gathered.into_iter().filter(|_| counts) {
            all.sort_unstable_by_key(|(time, identity)| (time.start, time.end, identity.is_none()));
            all.dedup_by_key(|(time, _)| *time);
            let (times, identities) = all.into_iter().unzip();
            self.all.push(Stream { line, times, identities });
        }
        self.all.sort_by_key(|stream| stream.times[0].start);
    }
}

/// Fills each process's [`Streams`], and keeps all of them together within [`MAX_KEPT`].
pub struct Gatherer {
    activities: Activities,
    kept: usize,
    max_per_stream: usize,
}

impl Default for Gatherer {
    fn default() -> Self {
        Self { activities: Activities::default(), kept: 0, max_per_stream: MAX_KEPT }
    }
}

impl Gatherer {
    #[inline]
    pub fn take(&mut self, event: &Event, index: usize, processes: &mut [impl AsMut<Streams>]) {
        let (line, time, identity) = match event {
            Event::Work(work) if self.is_collective(work) => {
                let (all, graph) = (work.context.collectives.as_ref(), work.context.graph.as_ref());
                let identity = all.and_then(|it| Identity::of(it.all(), graph.map(|it| it.replay)));
                (Some(work.placement.line()), work.time, identity)
            }
            Event::Call(call)
                if call.role() == Role::Collective
                    && !call.unfinished
                    && call.has_failed() != Some(true) =>
            {
                (None, call.time, Identity::of(&[Exchange::of_call(call)], None))
            }
            _ => return,
        };
        if time.start == 0 || time.end < time.start {
            return;
        }
        let streams = processes[index].as_mut();
        if line.is_some()
            && let Some(calls) = streams.gathered.remove(&None)
        {
            self.kept -= calls.len();
        }
        if line.is_none() && streams.gathered.last_key_value().is_some_and(|it| it.0.is_some()) {
            return;
        }
        let times = streams.gathered.entry(line).or_default();
        if times.len() >= self.max_per_stream {
            streams.is_cut = true;
            return;
        }
        times.push((time, identity));
        self.kept += 1;
        while self.kept > MAX_KEPT && self.max_per_stream > 1 {
            self.halve(processes);
        }
    }

    /// Of the kernels that run one group, the first says when its rank came.
    fn is_collective(&mut self, work: &Work) -> bool {
        match &work.context.collectives {
            Some(all) => all.is_first_part(),
            None => self.activities.of(&work.operation) == Activity::Collective,
        }
    }

    fn halve(&mut self, processes: &mut [impl AsMut<Streams>]) {
        self.max_per_stream /= 2;
        for Streams { gathered, is_cut, .. } in processes.iter_mut().map(AsMut::as_mut) {
            for times in gathered.values_mut().filter(|it| it.len() > self.max_per_stream) {
                self.kept -= times.len() - self.max_per_stream;
                times.truncate(self.max_per_stream);
                times.shrink_to_fit();
                *is_cut = true;
            }
        }
    }
}
