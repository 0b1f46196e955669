//! Moves a GPU's clock where its times cannot be true.
//!
//! The runtime converts the GPU's ticks to the host's clock, and on some GPUs is off by hundreds
//! of microseconds. Work cannot start before its call, or end after it was seen to be over. So each
//! GPU's times are moved by the least that keeps both true. Durations do not change.

use std::collections::BTreeMap;

use super::Out;
use crate::record::{AgentId, Counter, CounterValue, Event, Interval};

/// In nanoseconds. A time that is further off is no matter of clocks, and is left as it is.
const MAX_SHIFT: u64 = 100_000_000;
const COUNTER: &str = "Clock shift (ns)";

#[derive(Default)]
pub struct Shifts {
    by_gpu: BTreeMap<AgentId, i64>,
    /// The largest so far, in either direction.
    pub largest: u64,
}

impl Shifts {
    /// `bounds` are as in [`rocspan_wire::records::Dispatch`]. Each change of a shift is recorded.
    #[inline]
    pub fn apply(
        &mut self,
        gpu: AgentId,
        time: Interval,
        bounds: [u64; 2],
        out: &mut Out,
    ) -> Interval {
        let current = self.by_gpu.get(&gpu).copied().unwrap_or(0);
        let Some(shift) = least_change(current, time, bounds) else { return time };
        let [start, end] = [time.start, time.end].map(|it| it.saturating_add_signed(shift));
        if shift != current {
            self.by_gpu.insert(gpu, shift);
            self.largest = self.largest.max(shift.unsigned_abs());
            let reading = CounterValue { name: COUNTER.into(), value: shift as f64 };
            out.push(Event::Counter(Box::new(Counter { time: start, agent: Some(gpu), reading })));
        }
        Interval::new(start, end)
    }
}

fn least_change(shift: i64, time: Interval, [launched, seen]: [u64; 2]) -> Option<i64> {
    if time.start == 0 || time.end < time.start || seen == 0 {
        return None;
    }
    let shift = shift.min(seen.checked_signed_diff(time.end)?);
    Some(shift.max(launched.checked_signed_diff(time.start)?))
        .filter(|shift| shift.unsigned_abs() <= MAX_SHIFT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shift_changes_only_as_far_as_it_must() {
        let time = Interval::new(1000, 1100);
        assert_eq!(least_change(0, time, [900, 1200]), Some(0));
        assert_eq!(least_change(0, time, [1209, 1500]), Some(209));
        assert_eq!(least_change(209, time, [900, 1500]), Some(209));
        assert_eq!(least_change(209, time, [0, 1050]), Some(-50));
        assert_eq!(least_change(0, time, [1001 + MAX_SHIFT, 2 * MAX_SHIFT]), None);
        assert_eq!(least_change(209, Interval::new(0, 1100), [900, 1200]), None);
    }
}
