//! The calls and ranges of a process that may explain why its GPUs were idle.

use std::cmp::Reverse;

use rocspan_collector::record::{Interval, Text, Tid};

use super::gaps::{Gap, Gaps};

const MAX_ACTIVITIES: usize = 1 << 14;
/// A call explains a gap if it covers at least this fraction of it: a tenth.
const PARTS: u64 = 10;

pub struct Activity {
    pub thread: Tid,
    pub time: Interval,
    pub name: Text,
}

impl Activity {
    /// How much of the gap it covers, if it is of the thread that the gap waits for.
    pub fn covers(&self, gap: &Gap) -> u64 {
        if gap.next.is_some_and(|next| next.thread != self.thread) {
            return 0;
        }
        self.time.overlap(gap.time)
    }

    fn explains(&self, gap: &Gap) -> bool {
        self.covers(gap) >= gap.time.duration().div_ceil(PARTS)
    }
}

/// A gap is known only after the calls in it, and may yet be split by work that comes later. So
/// when the log is full it keeps what explains a gap, what is recent, and what is long.
#[derive(Default)]
pub struct HostLog(Vec<Activity>);

impl HostLog {
    pub fn add<'a>(
        &mut self,
        (thread, time, name): (Tid, Interval, &Text),
        gpus: impl Iterator<Item = &'a Gaps> + Clone,
    ) {
        let shortest_gap = gpus.clone().map(Gaps::floor).min().unwrap_or(0);
        if time.start == 0 || time.duration() <= shortest_gap / PARTS {
            return;
        }
        self.0.push(Activity { thread, time, name: name.clone() });
        if self.0.len() < MAX_ACTIVITIES {
            return;
        }
        let recent = self.0.split_off(MAX_ACTIVITIES - MAX_ACTIVITIES / 4);
        self.0.sort_by_cached_key(|activity| {
            let gaps = gpus.clone().flat_map(|gaps| gaps.during(activity.time));
            let explained =
                gaps.filter(|gap| activity.explains(gap)).map(|gap| gap.time.duration());
            Reverse((explained.max(), activity.time.duration()))
        });
        self.0.truncate(MAX_ACTIVITIES / 4);
        self.0.extend(recent);
    }

    /// The one that covers the most of a gap.
    pub fn longest_in(&self, gap: &Gap) -> Option<&Activity> {
        self.0
            .iter()
            .filter(|activity| activity.explains(gap))
            .max_by_key(|activity| activity.covers(gap))
    }

    /// The shortest one that covers half of a gap.
    pub fn innermost_around(&self, gap: &Gap) -> Option<&Activity> {
        let around = self.0.iter().filter(|it| it.covers(gap) >= gap.time.duration().div_ceil(2));
        around.min_by_key(|activity| activity.time.duration())
    }
}
