//! Makes calls of a run of polls.

use rocspan_wire::polls::Poll;
use rocspan_wire::records::Exit;

use super::ProcessState;
use crate::live::decode::thread::ThreadState;
use crate::live::decode::{Out, Shared};
use crate::record::{Folded, Tid};

impl ProcessState {
    /// `None` if the record is damaged.
    pub(super) fn polls(
        &mut self,
        tail: &[u8],
        (tid, thread): (Tid, &mut ThreadState),
        shared: &mut Shared,
        out: &mut Out,
    ) -> Option<()> {
        let Shared { calls, texts, .. } = shared;
        thread.flush_paused_ranges(out);
        for poll in nested(tail) {
            let open = calls.enter(tid, poll.enter, &poll.argument, &mut self.streams, texts)?;
            thread.enter(open);
            if poll.calls > 0 {
                let (open, place) = thread.innermost()?;
                let exit = Exit { time: poll.end, result: poll.result, ..Exit::default() };
                let (mut call, _) = calls.exit(open, exit, &mut self.streams, texts);
                if poll.calls > 1 {
                    call.folded = Folded { calls: poll.calls, ns: poll.ns };
                }
                thread.exit(call, place, out);
            }
        }
        Some(())
    }
}

/// Calls of several kinds take turns in a run. Since a thread's calls must nest, each kind lasts at
/// least as long as those that began within it.
fn nested(tail: &[u8]) -> Vec<Poll> {
    let mut polls: Vec<_> = Poll::all_in(tail).take(Poll::MOST).collect();
    for at in (0..polls.len()).rev() {
        let grow = |end: u64, it: &Poll| if it.enter.time < end { end.max(it.end) } else { end };
        polls[at].end = polls[at + 1..].iter().fold(polls[at].end, grow);
    }
    polls
}
