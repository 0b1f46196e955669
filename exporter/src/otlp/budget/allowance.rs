//! Shares a number of spans a second among processes.
//!
//! Each living process is sure of an equal share, and may also use what the others leave. A new
//! one has saved nothing up, so many short processes get no more than one long one.

use std::num::NonZeroU32;

use foldhash::HashMap;
use rocspan_collector::record::{Event, Links, Nanos, ProcessKey, Record};

use super::token_bucket::TokenBucket;
use crate::otlp::Detail;

pub struct Allowance {
    /// 0 for no limit.
    per_second: u32,
    total: TokenBucket,
    shares: HashMap<ProcessKey, TokenBucket>,
}

impl Allowance {
    pub fn new(per_second: Option<NonZeroU32>) -> Self {
        let per_second = per_second.map_or(0, NonZeroU32::get);
        Self { per_second, total: TokenBucket::full(per_second.into()), shares: HashMap::default() }
    }

    pub fn per_second(&self) -> u64 {
        self.per_second.into()
    }

    /// Takes each record, for its time and for the processes that are alive.
    pub fn follow(&mut self, Record { process, event, links }: &Record) {
        if matches!(event, Event::ProcessEnd(_)) {
            self.shares.remove(process);
        }
        // Only host times move the clocks. One wrong GPU time far ahead would stop their refill.
        let on_host = links.launch.is_none() && links.damage.is_none();
        let time = if let Event::Range(it) = event { Some(it.start) } else { None };
        if on_host && let Some(time) = time.or(event.interval().map(|it| it.start)) {
            let (total, sharers) = (f64::from(self.per_second), self.shares.len().max(1) as f64);
            self.total.advance(time, total);
            let share = self.shares.entry(*process).or_insert_with(TokenBucket::empty);
            share.advance(time, total / sharers);
        }
    }

    /// The latest time of a process's threads.
    pub fn now(&self, process: ProcessKey) -> Nanos {
        self.shares.get(&process).map_or(0, TokenBucket::now)
    }

    pub fn is_open(&self, process: ProcessKey) -> bool {
        self.per_second == 0
            || self.total.is_open()
            || self.shares.get(&process).is_some_and(TokenBucket::is_open)
    }

    pub fn spend(&mut self, process: ProcessKey, spans: u64) {
        self.total.spend(spans);
        self.shares.entry(process).and_modify(|share| share.spend(spans));
    }
}

/// How many spans a record is charged for. A launch is charged for its work too, since that must
/// be kept with it however late it comes.
pub fn cost(record: &Record, detail: Detail) -> u64 {
    let Links { expected_work, launch, .. } = &record.links;
    match &record.event {
        Event::Range(_) => 1,
        _ if detail == Detail::Ranges => 0,
        Event::Call(call) if detail.shows(call, &record.links) => 1 + u64::from(*expected_work),
        Event::Work(_) => launch.as_ref().is_none_or(|it| it.flow.is_none()).into(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use rocspan_collector::record::Mark;

    use super::*;

    /// What each process gets in 100 s, if it wants so many spans every 10 ms.
    fn granted<const N: usize>(wanted: [u64; N]) -> [u64; N] {
        let (mut allowance, mut granted) = (Allowance::new(NonZeroU32::new(1000)), [0; N]);
        for tick in 1..=10_000 {
            for (index, spans) in wanted.into_iter().enumerate() {
                let (key, time) = (ProcessKey(index as u32), tick * 10_000_000);
                allowance.follow(&Record::new(key, Event::Mark(Mark { time, ..Mark::default() })));
                if allowance.is_open(key) {
                    allowance.spend(key, spans);
                    granted[index] += spans;
                }
            }
        }
        granted
    }

    #[test]
    fn a_greedy_process_gets_only_what_the_others_leave() {
        let [greedy, modest] = granted([500, 3]);
        assert!(modest > 29_900 && (79_000..81_000).contains(&greedy), "{greedy}, {modest}");
    }

    #[test]
    fn greedy_processes_get_equal_shares() {
        let all = granted([500, 100, 20]);
        assert!(all.iter().all(|spans| (33_000..44_000).contains(spans)), "{all:?}");
        assert!(all.iter().sum::<u64>() < 112_000, "{all:?}");
    }

    #[test]
    fn a_process_that_has_ended_has_no_share() {
        let mut allowance = Allowance::new(NonZeroU32::new(1));
        for event in [Event::Mark(Mark::default()), Event::ProcessEnd(Box::default())] {
            allowance.follow(&Record::new(ProcessKey(3), event));
        }
        assert!(allowance.shares.is_empty());
    }
}
