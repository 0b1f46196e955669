//! Which names get series of their own.
//!
//! Half of the places go to the first names that come, so a small program is counted exactly by
//! name. The rest are kept for names that prove to matter, since a large program's first kernels
//! are those of its start-up.

use foldhash::{HashMap, HashSet};
use rocspan_collector::record::Text;

/// After so many runs under names that have no place, the heavy ones among them get one.
const ROUND: u32 = 1024;
/// A name is heavy if it took one part in so many of a round's time.
const HEAVY: u64 = 100;
const MAX_CHARACTERS: usize = 128;

#[derive(Default)]
pub struct Names {
    most: usize,
    placed: HashSet<Text>,
    /// The runs and time of each other name in this round.
    candidates: HashMap<Text, (u32, u64)>,
    runs: u32,
    /// Of all names in this round.
    time: u64,
}

impl Names {
    pub fn new(most: usize) -> Self {
        Self { most, ..Self::default() }
    }

    pub fn has(&self, name: &Text) -> bool {
        self.placed.contains(name)
    }

    /// Counts a run, and says whether its name has a place.
    #[inline]
    pub fn count(&mut self, name: &Text, time: u64) -> bool {
        self.time = self.time.saturating_add(time);
        if self.has(name)
            || self.placed.len() < self.most.div_ceil(2) && self.placed.insert(name.clone())
        {
            return true;
        }
        if self.placed.len() < self.most {
            let (runs, total) = self.candidates.entry(name.clone()).or_default();
            (*runs, *total) = (*runs + 1, total.saturating_add(time));
            self.runs += 1;
            if self.runs >= ROUND {
                self.end_round();
            }
        }
        false
    }

    /// A name that came only once may never come again.
    fn end_round(&mut self) {
        let least = std::mem::take(&mut self.time) / HEAVY;
        let is_heavy = |(_, (runs, time)): &(Text, (u32, u64))| *runs > 1 && *time >= least;
        let mut heavy: Vec<_> = self.candidates.drain().filter(is_heavy).collect();
        heavy.sort_by(|one, other| (other.1.1, other.0.as_str()).cmp(&(one.1.1, one.0.as_str())));
        let room = self.most - self.placed.len();
        self.placed.extend(heavy.into_iter().take(room).map(|(name, _)| name));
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
