//! When one process kept one GPU busy.

use rocspan_collector::record::Interval;

use super::gaps::{Gap, Gaps, Next};
use crate::busy::Busy;

#[derive(Clone, Default)]
pub struct Usage {
    pub busy: Busy,
    pub collectives: Busy,
    pub gaps: Gaps,
    /// From the first operation's start to the last one's end.
    hull: Option<Interval>,
    /// The time that is not idle, once the tracing has been paused.
    busy_or_paused: Option<Busy>,
}

impl Usage {
    pub fn live() -> Self {
        Self { busy: Busy::live(), collectives: Busy::live(), ..Self::default() }
    }

    pub fn work(&mut self, time: Interval, is_collective: bool, next: Option<Next>) {
        self.hull = Some(self.hull.unwrap_or(time).hull(time));
        self.gaps.cover(time, next);
        self.busy.add(time);
        if is_collective {
            self.collectives.add(time);
        }
        if let Some(known) = &mut self.busy_or_paused {
            known.add(time);
        }
    }

    pub fn pause(&mut self, time: Interval) {
        self.gaps.cover(time, None);
        self.busy_or_paused.get_or_insert_with(|| self.busy.clone()).add(time);
    }

    pub fn busy_or_paused_ns(&self) -> u64 {
        self.busy_or_paused.as_ref().unwrap_or(&self.busy).total()
    }

    /// The busy and the idle time between the first operation and the last.
    pub fn span_ns(&self) -> u64 {
        let hull = self.hull.unwrap_or_default();
        let Some(mut known) = self.busy_or_paused.clone() else { return hull.duration() };
        let idle = known.add(hull);
        self.busy.total().saturating_add(idle)
    }

    /// The longest gaps between two operations.
    pub fn longest_gaps(&self, count: usize) -> impl Iterator<Item = Gap> {
        let hull = self.hull.unwrap_or_default();
        let gaps = self.gaps.longest(usize::MAX).into_iter();
        gaps.filter(move |gap| hull.contains(gap.time)).take(count)
    }
}
