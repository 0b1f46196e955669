//! How long the drain sleeps between sweeps.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_millis(1);
const LONGEST_FOR_JOB: Duration = Duration::from_millis(4);
const LONGEST_FOR_GUEST: Duration = Duration::from_millis(50);
/// A thread that launches as fast as it can takes longer than this to write a byte.
const NANOS_A_BYTE: u64 = 6;
/// So much of a sweep is still in the processor's cache when it is decoded.
const BATCH_BYTES: usize = 256 << 10;

/// Waking costs more than a small sweep does, so it sleeps for as long as the rings allow.
pub struct Pace {
    pub interval: Duration,
    longest: Duration,
    batch_bytes: usize,
}

impl Pace {
    pub fn new(ring_bytes: usize, is_guest: bool) -> Self {
        let until_full = Duration::from_nanos(ring_bytes as u64 * NANOS_A_BYTE);
        let most = if is_guest { LONGEST_FOR_GUEST } else { LONGEST_FOR_JOB };
        let (longest, batch_bytes) =
            (until_full.clamp(LONGEST_FOR_JOB, most), BATCH_BYTES.min(ring_bytes / 32));
        Self { interval: SHORTEST, longest, batch_bytes }
    }

    /// Takes the bytes of a sweep. New threads may be followed by more, which wait for rings.
    pub fn follow(&mut self, bytes: usize, has_new_threads: bool) {
        let factor = (self.batch_bytes as f64 / bytes.max(1) as f64).min(2.0);
        let interval = if has_new_threads { SHORTEST } else { self.interval.mul_f64(factor) };
        self.interval = interval.clamp(SHORTEST, self.longest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_slows_down_by_degrees_and_speeds_up_at_once() {
        let mut pace = Pace::new(8 << 20, true);
        let millis = [0, 0, 9000, 0, 0, 0, 0, 4 << 20].map(|bytes| {
            pace.follow(bytes, false);
            pace.interval.as_millis()
        });
        assert_eq!(millis, [2, 4, 8, 16, 32, 50, 50, 3]);
    }
}
