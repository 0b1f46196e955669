//! A sink that checks what docs/architecture.md lets a sink count on.

use foldhash::{HashMap, HashSet};

use crate::record::{Event, Nanos, ProcessKey, Record, RecordCounts, RecordId};
use crate::sink::{Report, Sink, SinkError};

#[derive(Default)]
struct Seen {
    records: HashSet<RecordId>,
    lack_summaries: HashSet<RecordId>,
    /// How much work each call still expects.
    flows: HashMap<RecordId, u32>,
    counts: RecordCounts,
}

#[derive(Default)]
pub struct Contract {
    open: HashMap<ProcessKey, Seen>,
    pub pids: Vec<u32>,
    pub latest: Nanos,
    pub records: u64,
}

impl Contract {
    pub fn have_all_ended(&self) -> bool {
        self.open.is_empty()
    }

    fn check(&mut self, record: &Record) {
        let Record { process, event, links } = record;
        if let Event::Process(it) = event {
            assert!(self.open.insert(*process, Seen::default()).is_none());
            self.pids.push(it.pid);
        }
        let seen = self.open.get_mut(process).expect("a process comes before its records");
        let launch = links.launch.as_deref();
        let named = [links.range, links.caller, launch.map(|it| it.call)];
        assert!(named.iter().flatten().all(|id| seen.records.contains(id)), "{record:?}");
        assert!(seen.records.insert(links.id), "{record:?}");
        if links.expected_work > 0 {
            seen.flows.insert(links.id, links.expected_work);
        }
        if let (Some(launch), Some((_, count))) = (launch, event.operations()) {
            let left = seen.flows.entry(launch.call).or_default();
            *left =
                left.checked_sub(launch.expected(count)).expect("no more work than was expected");
        }
        self.latest = self.latest.max(event.interval().unwrap_or_default().forward().end);
        self.records += 1;
        seen.counts.count(record);
        match event {
            Event::Range(_) => _ = seen.lack_summaries.insert(links.id),
            Event::RangeSummary(it) if !it.owner.is_replayed => {
                assert!(seen.lack_summaries.remove(&it.owner.id), "{record:?}");
            }
            Event::Wait(wait) => self.latest = self.latest.max(wait.time.forward().end),
            Event::Pending(pending) => {
                assert!(!(256..u32::MAX).contains(&pending.agent.0), "{record:?}");
                self.latest = self.latest.max(pending.time);
            }
            Event::ProcessEnd(end) => {
                assert_eq!(seen.lack_summaries, HashSet::default());
                assert!(seen.flows.values().all(|left| *left == 0), "a flow has no end");
                assert_eq!(RecordCounts { evicted: 0, ..end.account.clone() }, seen.counts);
                self.latest = self.latest.max(end.time);
                self.open.remove(process);
            }
            _ => {}
        }
    }
}

impl Sink for Contract {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        records.iter().for_each(|record| self.check(record));
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        Ok(Report::default())
    }
}
