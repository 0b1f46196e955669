//! Which annotations are steps: the outermost that repeat.
//!
//! The second of a family shows that the first was a step too. One that holds others for long is
//! an epoch or a serving loop, and one that overlaps its like is a request. Neither is a step.
//! Nor is a first one that only captures a graph.
//! Until an annotation has been a step, a graph's replay is taken for one like it.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use crate::record::{Candidate, Nanos, Owners, Range, RangeScope, RecordId, Step, Text};

/// An annotation with others in it is no step if it has more records than this.
pub const MAX_STEP_RECORDS: u64 = 100_000;
/// Nor if it lasts longer than this, unless earlier ones of its family were steps.
pub const MAX_STEP_NS: Nanos = 5_000_000_000;
/// Inside so many undecided annotations, no further one may be a step.
const MAX_DEPTH: usize = 8;
/// With more families than this, those that have not repeated are taken never to.
const MAX_FAMILIES: usize = 4096;

enum Family {
    /// It has been seen once.
    First {
        candidate: Arc<Candidate>,
        start: Nanos,
        is_open: bool,
        /// It has captured a graph and replayed none.
        only_captures: bool,
    },
    Steps,
    Overlaps,
}

#[derive(Default)]
pub struct Steps {
    families: HashMap<Text, Family>,
    /// How many candidates had none around them.
    at_top: u64,
    /// Whether an annotation has turned out to be a step.
    has_annotated_steps: bool,
}

impl Steps {
    /// Takes an annotation that begins inside `around`, while none of its family is open on its
    /// thread.
    pub fn open(
        &mut self,
        range: (RecordId, &Range),
        names: (&Text, &Text),
        around: &Owners,
    ) -> Option<Arc<Candidate>> {
        let candidate = self.candidate(range, names, around)?;
        self.has_annotated_steps |= candidate.repeats.get() == Some(&true);
        Some(candidate)
    }

    /// Takes a graph's replay, which is a step only for want of others.
    pub fn open_replay(
        &mut self,
        (id, range): (RecordId, &Range),
        around: &Owners,
    ) -> Option<Arc<Candidate>> {
        self.note_capture(around, false);
        (!self.has_annotated_steps).then_some(())?;
        self.candidate((id, range), (&range.name, &range.name), around)
    }

    /// Notes that a capture begins inside `around`, or else a replay.
    pub fn note_capture(&mut self, around: &Owners, is_capture: bool) {
        let undecided = around.candidate().into_iter().flat_map(|it| it.outwards());
        for outer in undecided.filter(|it| it.repeats.get().is_none()) {
            if let Some(Family::First { only_captures, .. }) = self.families.get_mut(&outer.family)
            {
                *only_captures = is_capture;
            }
        }
    }

    fn candidate(
        &mut self,
        (id, range): (RecordId, &Range),
        (name, family): (&Text, &Text),
        around: &Owners,
    ) -> Option<Arc<Candidate>> {
        let undecided = || around.candidate().into_iter().flat_map(|it| it.outwards());
        for outer in undecided().filter(|it| it.repeats.get().is_none()) {
            if let Some(Family::First { start, is_open: true, .. }) =
                self.families.get(&outer.family)
                && (range.start.saturating_sub(*start) > MAX_STEP_NS
                    || id.0.get() - outer.id.0.get() > MAX_STEP_RECORDS)
            {
                _ = outer.repeats.set(false);
                self.families.remove(&outer.family);
            }
        }
        let is_called_step = is_called_step(family);
        let is_request = |it: &Candidate| is_called_step && it.may_be_request;
        undecided()
            .filter(|it| is_request(it))
            .for_each(|request| self.note_overlap(&request.family));
        let outer = match around.step() {
            Step::In(step) if is_request(step) => None,
            Step::None => None,
            Step::In(_) => return None,
            Step::Undecided if undecided().any(|it| it.repeats.get() == Some(&true)) => {
                return None;
            }
            Step::Undecided if undecided().count() >= MAX_DEPTH => return None,
            Step::Undecided => around.candidate().cloned(),
        };
        self.at_top += u64::from(outer.is_none());
        let (name, family, repeats) = (name.clone(), family.clone(), OnceLock::new());
        let may_be_request = range.scope == RangeScope::Process && !is_called_step;
        let candidate = Arc::new(Candidate { id, name, family, outer, repeats, may_be_request });
        match self.families.get(&candidate.family) {
            Some(Family::Overlaps) => return None,
            Some(Family::Steps) => _ = candidate.repeats.set(true),
            None if !is_called_step => {
                let first = Family::First {
                    candidate: candidate.clone(),
                    start: range.start,
                    is_open: true,
                    only_captures: false,
                };
                self.settle(&candidate.family, first);
            }
            _ => {
                self.settle(&candidate.family, Family::Steps);
                _ = candidate.repeats.set(true);
            }
        }
        Some(candidate)
    }

    /// Takes families, each with whether it is one of steps, before any has been seen.
    pub fn know(&mut self, families: Vec<(Text, bool)>) {
        for (family, is_step) in families {
            self.has_annotated_steps |= is_step;
            self.families.insert(family, if is_step { Family::Steps } else { Family::Overlaps });
        }
    }

    /// Notes that an annotation overlaps another of this family, and is not inside it.
    pub fn note_overlap(&mut self, family: &Text) {
        self.settle(family, Family::Overlaps);
    }

    /// Notes that a candidate has ended on its thread, where the `later` ones are still open. Of two
    /// that overlap like that, one is no step.
    pub fn leave<'a>(&mut self, ended: &Candidate, later: impl Iterator<Item = &'a Candidate>) {
        for inner in later.filter(|it| ended.is(it.outer.as_deref())) {
            let inner_stays = inner.repeats.get() == Some(&true) || ended.may_be_request;
            self.note_overlap(if inner_stays { &ended.family } else { &inner.family });
        }
        if ended.repeats.get().is_none()
            && let Some(Family::First { is_open, only_captures, .. }) =
                self.families.get_mut(&ended.family)
        {
            *is_open = false;
            if *only_captures {
                _ = ended.repeats.set(false);
                self.families.remove(&ended.family);
            }
        }
    }

    /// Decides all that is left. In a trace of one step, that is the only annotation at the top.
    pub fn end(&mut self) {
        let any_repeats = self.families.values().any(|family| matches!(family, Family::Steps));
        self.give_up(!any_repeats && self.at_top == 1);
    }

    fn give_up(&mut self, top_is_step: bool) {
        for (_, family) in self.families.drain() {
            if let Family::First { candidate, .. } = family {
                _ = candidate.repeats.set(top_is_step && candidate.outer.is_none());
            }
        }
    }

    fn settle(&mut self, family: &Text, state: Family) {
        if self.families.len() >= MAX_FAMILIES && !self.families.contains_key(family) {
            let steps = self.families.extract_if(|_, it| matches!(it, Family::Steps));
            let steps: Vec<_> = steps.take(MAX_FAMILIES / 2).collect();
            self.give_up(false);
            self.families.extend(steps);
        }
        let repeats = matches!(state, Family::Steps);
        if let Some(Family::First { candidate, .. }) = self.families.insert(family.clone(), state) {
            _ = candidate.repeats.set(repeats);
        }
    }
}

/// Whether a family's last word says that it is a step, as that of `ProfilerStep#N` does. Such a
/// one is a step even if it is long, or the only one.
fn is_called_step(family: &str) -> bool {
    let mut words = family.split(|it: char| !it.is_alphabetic());
    let last = words.rfind(|word| !matches!(*word, "" | "N")).unwrap_or_default();
    let last =
        last.strip_suffix('N').filter(|it| !it.ends_with('O')).unwrap_or(last).to_ascii_lowercase();
    last.ends_with("step") || last == "iter" || last == "iteration"
}
