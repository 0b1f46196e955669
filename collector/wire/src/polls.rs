//! Folds the calls of a thread that polls, which may make ten million in a second.
//!
//! A run of polls is one [`Polls`] record, with a [`Poll`] for each kind of call in it. While the run
//! lasts, that record is the ring's [`Draft`]. So its counts are right whenever the thread dies.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::records::{Body, Enter, Exit, Polls};
use crate::ring::{DRAFT_WORDS, Draft, Writer};
use crate::roles::Role;

/// A longer call, or a longer time between two calls, ends a run. These are nanoseconds.
const LONGEST_GAP: u64 = 1_000_000;
const LONGEST_RUN: u64 = 1_000_000_000;

/// The words of a [`Poll`] in a tail.
const START: usize = 0;
const FUNCTION_AND_RESULT: usize = 2;
const ARGUMENT: usize = 3;
const END: usize = 4;
const CALLS_AND_NS: usize = 5;
const WORDS: usize = 6;

/// A function's part in a run of polls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Polling {
    /// It asks whether work is done, and may begin a run.
    Asks,
    /// Frameworks call it around each poll, so it may go on with a run.
    Accompanies,
}

impl Polling {
    /// `None` for a function whose calls are never folded.
    pub fn of(function: &str) -> Option<Self> {
        let accompanies =
            function.ends_with("LastError") || ["hipGetDevice", "hipSetDevice"].contains(&function);
        match Role::of(function) {
            Role::Query if function.ends_with("Query") => Some(Self::Asks),
            _ => (accompanies && function.starts_with("hip")).then_some(Self::Accompanies),
        }
    }
}

/// The calls of a run that have the same function, argument and result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Poll {
    /// The first of them.
    pub enter: Enter,
    /// The tail of that.
    pub argument: [u8; 8],
    /// When the last of them returned.
    pub end: u64,
    /// What each returned.
    pub result: i32,
    /// How many they are. 0 is one that has not returned: it is the last of its record, and an
    /// [`Exit`] follows as for any call.
    pub calls: u32,
    /// The sum of their durations.
    pub ns: u32,
}

impl Poll {
    /// How many a record can have.
    pub const MOST: usize = DRAFT_WORDS / WORDS;

    /// Those in a tail, in the order of their starts.
    pub fn all_in(tail: &[u8]) -> impl Iterator<Item = Self> {
        tail.as_chunks::<8>().0.as_chunks::<WORDS>().0.iter().map(|words| {
            let [time, correlation, kind, _, end, sums] = words.map(u64::from_ne_bytes);
            Self {
                enter: Enter { time, correlation, function: kind as u32, argument_bytes: 8 },
                argument: words[ARGUMENT],
                end,
                result: (kind >> 32) as i32,
                calls: sums as u32,
                ns: (sums >> 32) as u32,
            }
        })
    }
}

/// Begins a call as a part of a run. If that fails, it is to be written as any other.
#[inline]
pub fn enter(ring: &mut Writer, polling: Polling, call: &Enter, arguments: &[u8]) -> bool {
    if arguments.len() > size_of::<u64>() {
        return false;
    }
    let argument = arguments.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte));
    let add = |draft: &Draft| {
        draft.set_due(call.time + LONGEST_GAP);
        draft.push([call.time, call.correlation, call.function.into(), argument, 0, 0])
    };
    let goes_on = |draft: &Draft| {
        let began = draft.words().get(START).map_or(0, |start| start.load(Relaxed));
        call.time <= draft.due() && call.time.wrapping_sub(began) < LONGEST_RUN
    };
    ring.change_draft(|draft| goes_on(draft) && add(draft))
        || polling == Polling::Asks
            && ring.begin_draft(Polls::KIND, Polls::PRIORITY, |draft| _ = add(draft))
}

/// Ends the call that [`enter`] has begun. If that fails, `exit` is to be written.
#[inline]
pub fn exit(ring: &mut Writer, exit: &Exit) -> bool {
    let get = |poll: &[AtomicU64; WORDS], word: usize| poll[word].load(Relaxed);
    let fold = |draft: &Draft| {
        let Some((open, earlier)) = draft.words().as_chunks().0.split_last() else { return false };
        if exit.time > draft.due() {
            return false;
        }
        let kind = get(open, FUNCTION_AND_RESULT) | u64::from(exit.result.cast_unsigned()) << 32;
        let is_alike = |it: &_| {
            get(it, FUNCTION_AND_RESULT) == kind && get(it, ARGUMENT) == get(open, ARGUMENT)
        };
        let at = earlier.iter().position(is_alike).unwrap_or(earlier.len());
        let poll = earlier.get(at).unwrap_or(open);
        let one_more = exit.time.wrapping_sub(get(open, START)) << 32 | 1;
        if at < earlier.len() {
            draft.truncate(earlier.len() * WORDS);
        }
        poll[FUNCTION_AND_RESULT].store(kind, Relaxed);
        poll[END].store(exit.time, Relaxed);
        poll[CALLS_AND_NS].store(get(poll, CALLS_AND_NS).wrapping_add(one_more), Relaxed);
        draft.set_due(exit.time + LONGEST_GAP);
        true
    };
    exit.launched == 0 && exit.out == 0 && ring.change_draft(fold)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::Message;
    use crate::ring::tests::with_ring;
    use crate::ring::{Ring, Writing, split};

    /// Far in the future, so that no draft comes due by itself.
    const BEGIN: u64 = 1 << 62;

    /// Makes a call of 10 ns as the probe does. Function 0 asks, and the others accompany it.
    fn call(ring: &mut Writer, time: u64, function: u32, result: Option<i32>) {
        let polling = if function == 0 { Polling::Asks } else { Polling::Accompanies };
        let call = Enter { time: BEGIN + time, correlation: time, function, argument_bytes: 1 };
        let is_folded = enter(ring, polling, &call, &[7]);
        assert!(is_folded || ring.write(Enter::KIND, Enter::PRIORITY, call.as_bytes(), &[7]));
        let Some(result) = result else { return };
        let end = Exit { time: call.time + 10, result, ..Exit::default() };
        let is_folded = is_folded && exit(ring, &end);
        assert!(is_folded || ring.write(Exit::KIND, Exit::PRIORITY, end.as_bytes(), &[]));
    }

    /// For each record that is not an [`Exit`]: the function and the number of each kind of call.
    fn taken(ring: Ring, writing: Writing) -> Vec<Vec<(u32, u32)>> {
        let mut bytes = Vec::new();
        assert_eq!(ring.take(writing, &mut bytes), 0);
        let kinds = |(kind, content)| match Message::read(kind, content)? {
            Message::Polls(_, tail) => {
                assert!(Poll::all_in(tail).all(|it| it.ns == 10 * it.calls && it.argument[0] == 7));
                Some(Poll::all_in(tail).map(|it| (it.enter.function, it.calls)).collect())
            }
            Message::Enter(it, _) => Some(vec![(it.function, 1)]),
            _ => None,
        };
        split(&bytes).filter_map(kinds).collect()
    }

    #[test]
    fn calls_that_are_alike_are_counted_together() {
        with_ring(64, |ring| {
            let mut writer = ring.writer();
            call(&mut writer, 0, 1, Some(0));
            for time in (100..10_100).step_by(100) {
                call(&mut writer, time, 0, Some(600));
                call(&mut writer, time + 50, 1, Some(600));
            }
            call(&mut writer, 20_000, 0, Some(0));
            assert_eq!(taken(ring, Writing::GoesOn), [[(1, 1)]]);
            call(&mut writer, 20_100, 0, None);
            assert_eq!(taken(ring, Writing::Ended), [[(0, 100), (1, 100), (0, 1), (0, 0)]]);
        });
    }

    #[test]
    fn a_run_ends_at_a_gap_and_after_a_second() {
        with_ring(64, |ring| {
            let mut writer = ring.writer();
            call(&mut writer, 0, 0, Some(600));
            (2..1503).for_each(|step| call(&mut writer, step * LONGEST_GAP, 0, Some(600)));
            assert_eq!(taken(ring, Writing::Stops), [[(0, 1)], [(0, 1000)], [(0, 501)]]);
        });
    }

    #[test]
    fn no_call_is_lost_or_counted_twice_while_the_reader_takes_drafts() {
        const CALLS: u64 = 20_000;
        with_ring(1 << 16, |ring| {
            let mut writer = ring.writer();
            let count = || {
                let polls = taken(ring, Writing::Stops).into_iter().flatten();
                polls.map(|(_, calls)| u64::from(calls.max(1))).sum::<u64>()
            };
            let mut counted = 0;
            std::thread::scope(|scope| {
                let each =
                    move |it: u64| call(&mut writer, it * 20, 0, Some((it / 50 % 13) as i32));
                let thread = scope.spawn(move || (0..CALLS).for_each(each));
                while !thread.is_finished() {
                    counted += count();
                }
            });
            assert_eq!(counted + count(), CALLS);
        });
    }
}
