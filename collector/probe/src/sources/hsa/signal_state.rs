//! Reads a completion signal from its memory, as the GPU writes it.
//!
//! A packet's signal may be a bare `amd_signal_t` that HSA did not make. HSA's functions abort on
//! one, and no hook tells us when it is freed.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::api::Handle;
use crate::base::sys;

/// Words of `amd_signal_t`, and then of the `SharedSignal` that HSA keeps it in.
const KIND: usize = 0;
const VALUE: usize = 1;
const TICKS: [usize; 2] = [4, 5];
const SDMA_START: usize = 8;
const ID: usize = 10;

const KIND_USER: u64 = 1;
const HSA_ID: u64 = 0x71fc_ca6a_3d5d_5276;
/// No copy starts at this tick.
const UNSEEN: u64 = 1;
const PAGE: u64 = 4096;

#[derive(Clone, Copy)]
pub struct SignalState {
    pub value: i64,
    /// The GPU's clock at the start and end of the last packet that was timed with it.
    pub ticks: [u64; 2],
}

#[derive(Clone, Copy)]
pub struct Signal {
    handle: Handle,
    is_bare: bool,
}

impl Signal {
    /// One that HSA has made for us.
    pub fn ours(handle: Handle) -> Self {
        Self { handle, is_bare: false }
    }

    /// # Safety
    /// It must be a signal that exists now. Unless it is bare, it must exist whenever it is read.
    pub unsafe fn of_program(handle: Handle) -> Self {
        let signal = Self::ours(handle);
        let has_id =
            handle % PAGE + 8 * (ID as u64) < PAGE && signal.word(ID).load(Relaxed) == HSA_ID;
        Self { is_bare: !has_id, ..signal }
    }

    pub fn handle(self) -> Handle {
        self.handle
    }

    /// `None` for a bare signal whose memory is gone, or holds something else now.
    #[inline]
    pub fn read(self) -> Option<SignalState> {
        if self.is_bare {
            // Twice, since the ticks must be read after the value.
            let value = sys::read_if_mapped::<2>(self.handle)?[VALUE].cast_signed();
            let words =
                sys::read_if_mapped::<6>(self.handle).filter(|words| words[KIND] == KIND_USER)?;
            return Some(SignalState { value, ticks: TICKS.map(|at| words[at]) });
        }
        let value = self.word(VALUE).load(Acquire).cast_signed();
        Some(SignalState { value, ticks: TICKS.map(|at| self.word(at).load(Relaxed)) })
    }

    /// Whether a copy engine may have written times, which go elsewhere than a queue's.
    pub fn may_have_engine_ticks(self) -> bool {
        self.is_bare || self.word(SDMA_START).load(Relaxed) != 0
    }

    /// Leaves a mark that HSA wipes when it takes the signal for a copy. The mark stays if a tool
    /// gives HSA another signal, and this one then has the times of an earlier copy.
    pub fn mark_as_unseen(self) {
        if !self.is_bare {
            self.word(SDMA_START).store(UNSEEN, Relaxed);
        }
    }

    pub fn is_unseen(self) -> bool {
        !self.is_bare && self.word(SDMA_START).load(Relaxed) == UNSEEN
    }

    /// Makes one of ours ready for another packet.
    #[inline]
    pub fn reset(self) {
        TICKS.into_iter().for_each(|at| self.word(at).store(0, Relaxed));
        self.word(VALUE).store(1, Relaxed);
    }

    #[inline]
    fn word(&self, index: usize) -> &AtomicU64 {
        // SAFETY: a handle is its signal's address. The constructors see to it that the word is mapped.
        unsafe { &*(self.handle as *const AtomicU64).add(index) }
    }
}
