//! Work that has been launched, and lacks only its times.
//!
//! The GPU writes those into the work's completion signal. A kernel without one gets one of ours,
//! in `in_flight`. A signal of the program's or of a tool's is `borrowed`, and never replaced or changed.

use std::sync::atomic::AtomicBool;

use rocspan_wire::records::{Dispatch, Transfer, Unfinished, Untimed, UntimedCause};

use super::agents;
use super::api::{self, Handle};
use super::signal_state::Signal;
use crate::base::output;

/// How many operations are collected at a time, and the room that their records take.
pub const BATCH: usize = 256;
pub const BATCH_BYTES: usize = BATCH * (size_of::<Dispatch>() + 8);

#[derive(Clone, Copy)]
pub enum Pending {
    /// With its agent.
    Kernel(Dispatch, Handle),
    Copy(Transfer),
    /// Its session has ended. A later one learns only that it is unfinished.
    Disowned(Unfinished),
}

impl Pending {
    /// As the oldest of its GPU's operations.
    pub fn unfinished(&self) -> Unfinished {
        match self {
            Self::Kernel(it, _) => Unfinished {
                launched: it.bounds[0],
                dispatch: it.dispatch,
                agent: it.agent,
                kernel: it.kernel,
                collectives: it.collectives,
                replay: it.replay,
                node: it.node,
                ..Unfinished::default()
            },
            Self::Copy(it) => Unfinished {
                launched: it.bounds[0],
                agent: if agents::is_gpu(it.source) { it.source } else { it.destination },
                ..Unfinished::default()
            },
            Self::Disowned(it) => *it,
        }
    }

    /// Returns what it was. It loses the numbers that only its own session knows.
    pub fn disown(&mut self) -> Self {
        let Unfinished { launched, dispatch, agent, .. } = self.unfinished();
        let left = Unfinished { launched, dispatch, agent, ..Unfinished::default() };
        std::mem::replace(self, Self::Disowned(left))
    }

    /// `signal` must have counted this work alone, and have fallen before `seen_at`. `ticks` is
    /// `None` unless a queue has written them since the launch.
    #[inline]
    pub fn record(&self, signal: Signal, ticks: Option<[u64; 2]>, seen_at: u64) {
        let mut times = [0; 2];
        match (self, ticks) {
            (Self::Kernel(dispatch, agent), Some(ticks)) => {
                // The end goes first, as in HSA itself: it may make HSA read its clocks anew.
                for (tick, time) in ticks.into_iter().zip(&mut times).rev() {
                    // SAFETY: it is an agent of this runtime.
                    unsafe {
                        api::hsa_amd_profiling_convert_tick_to_system_domain(*agent, tick, time)
                    };
                }
                let [start, end] = agents::to_nanoseconds(times);
                output::emit(
                    &Dispatch { start, end, bounds: [dispatch.bounds[0], seen_at], ..*dispatch },
                    &[],
                );
            }
            (Self::Copy(_), _) if signal.is_unseen() => self.leave_to_tool(),
            (Self::Copy(transfer), _) if ticks.is_some() || signal.may_have_engine_ticks() => {
                // SAFETY: HSA has taken the signal for a copy, and it exists until that is recorded.
                let status = unsafe {
                    api::hsa_amd_profiling_get_async_copy_time(signal.handle(), &mut times)
                };
                if status != api::SUCCESS {
                    return self.count_untimed(UntimedCause::NoTimestamps);
                }
                let [start, end] = agents::to_nanoseconds(times);
                output::emit(
                    &Transfer { start, end, bounds: [transfer.bounds[0], seen_at], ..*transfer },
                    &[],
                );
            }
            _ => self.count_untimed(UntimedCause::NoTimestamps),
        }
    }

    /// Counts work that cannot be found again behind another tool, which takes its times.
    #[cold]
    pub fn leave_to_tool(self) {
        static SAID: AtomicBool = AtomicBool::new(false);
        output::note_once(
            &SAID,
            "some kernels or copies are left out, because another profiler takes their times: stop \
             it or, if it uses rocprofiler-sdk, start the program with `rocspan run`, and \
             `--dormant` to attach later",
        );
        self.count_untimed(UntimedCause::OtherProfiler);
    }

    #[cold]
    pub fn count_untimed(self, cause: UntimedCause) {
        let (correlation, part, replay, node) = match self {
            Self::Kernel(it, _) => (it.correlation, it.part.into(), it.replay, it.node),
            Self::Copy(it) => (it.correlation, it.part, it.replay, it.node),
            Self::Disowned(_) => return,
        };
        let dispatch = if let Self::Kernel(it, _) = self { it.dispatch } else { 0 };
        output::emit(
            &Untimed { correlation, dispatch, cause: cause as u32, part, replay, node },
            &[],
        );
    }
}
