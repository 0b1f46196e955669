//! How many spans may be sent now.

use rocspan_collector::record::Nanos;

/// How many seconds' worth may be saved up, or owed.
const BURST_SECONDS: f64 = 10.;
/// An empty bucket reopens only when it holds this many seconds' worth, so that kept spans come in
/// runs and not one here and there.
const SECONDS_TO_REOPEN: f64 = 0.1;

/// A token bucket on the clock of the records.
pub struct TokenBucket {
    per_second: f64,
    balance: f64,
    now: Nanos,
    open: bool,
}

impl TokenBucket {
    pub fn full(per_second: f64) -> Self {
        Self { per_second, balance: per_second * BURST_SECONDS, now: 0, open: true }
    }

    /// One that begins to fill with the first time that it is given.
    pub fn empty() -> Self {
        Self { per_second: 0., balance: 0., now: 0, open: false }
    }

    pub fn now(&self) -> Nanos {
        self.now
    }

    pub fn is_open(&self) -> bool {
        self.open
    }

    /// Fills it up to `time`, and at this rate from then on.
    pub fn advance(&mut self, time: Nanos, per_second: f64) {
        let seconds = time.saturating_sub(self.now) as f64 / 1e9;
        self.now = self.now.max(time);
        self.change(seconds * self.per_second);
        self.per_second = per_second;
    }

    pub fn spend(&mut self, spans: u64) {
        self.change(-(spans as f64));
    }

    fn change(&mut self, by: f64) {
        let max = self.per_second * BURST_SECONDS;
        self.balance = (self.balance + by).clamp(-max, max);
        self.open = self.balance > if self.open { 0. } else { self.per_second * SECONDS_TO_REOPEN };
    }
}
