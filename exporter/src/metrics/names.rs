//! Which names get series of their own.
//!
//! The first names that come are admitted up to half of the limit, so a small program is counted
//! exactly by name. The other half is kept for names that prove to take much time, since a large
//! program's first kernels are those of its start-up.

use foldhash::{HashMap, HashSet};
use rocspan_collector::record::Text;

/// A round ends after this many runs of names that are not admitted. Its heavy names then are.
const RUNS_PER_ROUND: u32 = 1024;
/// A name is heavy if it took at least the round's time divided by this.
const HEAVY_DIVISOR: u64 = 100;
const MAX_CHARACTERS: usize = 128;

#[derive(Default)]
pub struct NameLimiter {
    max: usize,
    admitted: HashSet<Text>,
    /// The runs and time of each other name in this round.
    candidates: HashMap<Text, (u32, u64)>,
    runs: u32,
    /// The time of all names in this round, admitted or not.
    time: u64,
}

impl NameLimiter {
    pub fn new(max: usize) -> Self {
        Self { max, ..Self::default() }
    }

    pub fn has(&self, name: &Text) -> bool {
        self.admitted.contains(name)
    }

    /// Counts a run, and says whether its name has series of its own.
    #[inline]
    pub fn count(&mut self, name: &Text, time: u64) -> bool {
        self.time = self.time.saturating_add(time);
        if self.has(name)
            || self.admitted.len() < self.max.div_ceil(2) && self.admitted.insert(name.clone())
        {
            return true;
        }
        if self.admitted.len() < self.max {
            let (runs, total) = self.candidates.entry(name.clone()).or_default();
            (*runs, *total) = (*runs + 1, total.saturating_add(time));
            self.runs += 1;
            if self.runs >= RUNS_PER_ROUND {
                self.end_round();
            }
        }
        false
    }

    /// Admits the heavy names, heaviest first. One that ran only once may never run again, and is not.
    fn end_round(&mut self) {
        let least = std::mem::take(&mut self.time) / HEAVY_DIVISOR;
        let is_heavy = |(_, (runs, time)): &(Text, (u32, u64))| *runs > 1 && *time >= least;
        let mut heavy: Vec<_> = self.candidates.drain().filter(is_heavy).collect();
        heavy.sort_by(|one, other| (other.1.1, other.0.as_str()).cmp(&(one.1.1, one.0.as_str())));
        let room = self.max - self.admitted.len();
        self.admitted.extend(heavy.into_iter().take(room).map(|(name, _)| name));
        self.runs = 0;
    }
}

/// A name that is fit for a label. Long ones that begin alike stay apart by a hash of the whole.
pub fn shortened(name: &Text) -> Text {
    if name.len() <= MAX_CHARACTERS || name.chars().count() <= MAX_CHARACTERS {
        return if name.is_empty() { "(unnamed)".into() } else { name.clone() };
    }
    let hash = siphasher::sip::SipHasher13::new().hash(name.as_bytes()) as u32;
    format!("{name:.kept$}~{hash:08x}", kept = MAX_CHARACTERS - 9).as_str().into()
}
