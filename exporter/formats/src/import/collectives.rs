//! The times of each process's collectives, gathered while it is read.

use std::collections::BTreeMap;

use rocspan_collector::classify::{Activities, Activity};
use rocspan_collector::record::{Event, Interval, Placement, Role};

/// The most collectives that are kept, of all processes together. Each takes 20 bytes.
const MAX_KEPT: usize = 1 << 22;

/// Collectives that ran one after another.
pub struct Stream {
    /// `None` for calls.
    pub line: Option<Placement>,
    pub times: Vec<Interval>,
}

/// One process's collectives.
#[derive(Default)]
pub struct Streams {
    gathered: BTreeMap<Option<Placement>, Vec<Interval>>,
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
        for (line, mut times) in gathered.into_iter().filter(|_| counts) {
            times.sort_unstable_by_key(|time| (time.start, time.end));
            times.dedup();
            self.all.push(Stream { line, times });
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
        let (line, time) = match event {
            Event::Work(work) if self.activities.of(&work.operation) == Activity::Collective => {
                (Some(work.placement.line()), work.time)
            }
            Event::Call(call) if call.role() == Role::Collective && !call.unfinished => {
                (None, call.time)
            }
            _ => return,
        };
        if time.start == 0 || time.end < time.start {
            return;
        }
        let streams = processes[index].as_mut();
        let times = streams.gathered.entry(line).or_default();
        if times.len() >= self.max_per_stream {
            streams.is_cut = true;
            return;
        }
        times.push(time);
        self.kept += 1;
        while self.kept > MAX_KEPT && self.max_per_stream > 1 {
            self.halve(processes);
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
