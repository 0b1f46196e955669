//! Which names get series of their own.
//!
//! The first names that come are admitted, so a small program is counted exactly by name. Half of
//! the places for kernels and for operators are kept for names that prove to take much time, since a
//! large program's first are those of its start-up.

use foldhash::HashMap;
use rocspan_collector::record::Text;

use super::catalogue::Label;

/// A round ends after this many runs of names that are not admitted. Its heavy names then are.
const RUNS_PER_ROUND: u32 = 1024;
/// A name is heavy if it took at least the round's time divided by this.
const HEAVY_DIVISOR: u64 = 100;
const MAX_CHARACTERS: usize = 128;

/// The kinds of name, each of which has its own places.
#[derive(Clone, Copy)]
pub enum Table {
    Kernels,
    Annotations,
    Operators,
    Steps,
    Collectives,
    Functions,
    Causes,
}

/// The names of one owner.
pub struct Names {
    /// In the order of [`Table`].
    tables: [NameLimiter; 7],
    /// Stands for all names that have no series of their own.
    other: Text,
}

impl Names {
    /// With 30 kernels, these limits keep an owner with one GPU within 300 series.
    pub fn new(kernels: usize) -> Self {
        let (operators, words) = (kernels / 3, (kernels / 4).max(7));
        let by_weight = |label, max: usize| NameLimiter::new(label, max, max.div_ceil(2));
        let by_arrival = |label, max| NameLimiter::new(label, max, max);
        let tables = [
            by_weight(Label::Kernel, kernels),
            by_arrival(Label::Range, kernels - operators),
            by_weight(Label::Range, operators),
            by_arrival(Label::Step, (kernels / 8).max(4)),
            by_arrival(Label::Collective, words),
            by_arrival(Label::Function, words),
            by_arrival(Label::Cause, words),
        ];
        Self { tables, other: "(other)".into() }
    }

    /// Counts a run, and returns the value of its label.
    #[inline]
    pub fn count(&mut self, table: Table, name: &Text, time: u64) -> Text {
        let name = shortened(name);
        if self.tables[table as usize].count(&name, time) { name } else { self.other.clone() }
    }

    /// The same for a run that has been counted.
    pub fn label(&self, table: Table, name: &Text) -> Text {
        let name = shortened(name);
        let is_admitted = self.tables[table as usize].admitted.contains_key(&name);
        if is_admitted { name } else { self.other.clone() }
    }

    /// Where names have been turned away since the last call, frees the places of those that have not
    /// run since then, and tells `freed` of each.
    pub fn free_unused(&mut self, mut freed: impl FnMut(Label, &Text)) {
        for table in &mut self.tables {
            let is_crowded = std::mem::take(&mut table.is_crowded);
            table.admitted.retain(|name, has_run| {
                let stays = std::mem::take(has_run) || !is_crowded;
                if !stays {
                    freed(table.label, name);
                }
                stays
            });
        }
    }
}

struct NameLimiter {
    label: Label,
    max: usize,
    /// So many places go to the first names that come.
    first: usize,
    /// Each with whether it has run of late.
    admitted: HashMap<Text, bool>,
    is_crowded: bool,
    /// The runs and time of each other name in this round.
    candidates: HashMap<Text, (u32, u64)>,
    runs: u32,
    /// The time of all names in this round, admitted or not.
    time: u64,
}

impl NameLimiter {
    fn new(label: Label, max: usize, first: usize) -> Self {
        let (admitted, is_crowded, candidates, runs, time) = Default::default();
        Self { label, max, first, admitted, is_crowded, candidates, runs, time }
    }

    /// Counts a run, and says whether its name has series of its own.
    #[inline]
    fn count(&mut self, name: &Text, time: u64) -> bool {
        self.time = self.time.saturating_add(time);
        if let Some(has_run) = self.admitted.get_mut(name) {
            *has_run = true;
            return true;
        }
        if self.admitted.len() < self.first {
            self.admitted.insert(name.clone(), true);
            return true;
        }
        self.is_crowded = true;
        if self.admitted.len() < self.max {
            let (runs, total) = self.candidates.entry(name.clone()).or_default();
            (*runs, *total) = (*runs + 1, total.saturating_add(time));
            self.runs += 1;
            if self.runs >= RUNS_PER_ROUND {
                self.end_round();
            }
        } else {
            self.time = 0; // the next round begins when a place is free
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
        self.admitted.extend(heavy.into_iter().take(room).map(|(name, _)| (name, true)));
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
