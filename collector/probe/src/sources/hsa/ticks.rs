//! Turns a GPU's ticks into nanoseconds.
//!
//! HSA does that along a straight line, which it fits anew from time to time, and takes a lock for
//! each tick. So it is asked only about the first and the last of a batch.

use super::agents;
use super::api::{self, Handle};

/// Over more ticks than this, one of them may be garbage, and a line through it is not trusted.
const LONGEST: u64 = 1 << 32;

/// The clock of one GPU, between two ticks.
pub struct Line {
    agent: Handle,
    first_tick: u64,
    first_ns: u64,
    /// Nanoseconds for a tick, unless HSA is to be asked about each.
    slope: Option<f64>,
}

impl Line {
    /// A line that covers the start and the end of each of these.
    #[inline]
    pub fn through(agent: Handle, all: impl Iterator<Item = [u64; 2]>) -> Self {
        let hull = |[first, last]: [u64; 2], tick: u64| [first.min(tick), last.max(tick)];
        let [first_tick, last_tick] = all.flatten().fold([u64::MAX, 0], hull);
        let Some(ticks) = last_tick.checked_sub(first_tick).filter(|ticks| *ticks < LONGEST) else {
            return Self { agent, first_tick, first_ns: 0, slope: None };
        };
        let [first_ns, last_ns] = to_nanoseconds(agent, [first_tick, last_tick]);
        let slope = last_ns.checked_sub(first_ns).map(|ns| ns as f64 / ticks.max(1) as f64);
        Self { agent, first_tick, first_ns, slope }
    }

    #[inline]
    pub fn nanoseconds(&self, ticks: [u64; 2]) -> [u64; 2] {
        let Some(slope) = self.slope else { return to_nanoseconds(self.agent, ticks) };
        let since_first = |tick: u64| f64::from((tick - self.first_tick) as u32) * slope;
        ticks.map(|tick| self.first_ns.wrapping_add_signed((since_first(tick) + 0.5) as i64))
    }
}

/// HSA's own answer for a start and an end.
pub fn to_nanoseconds(agent: Handle, ticks: [u64; 2]) -> [u64; 2] {
    let mut times = [0; 2];
    // The end goes first, as in HSA itself: it may make HSA read its clocks anew.
    for (tick, time) in ticks.into_iter().zip(&mut times).rev() {
        // SAFETY: it is an agent of this runtime.
        unsafe { api::hsa_amd_profiling_convert_tick_to_system_domain(agent, tick, time) };
    }
    agents::to_nanoseconds(times)
}
