//! State that a forked child must not take for its own.
//!
//! Such state is stamped with the process's [`generation`], so no module has to be told of a fork.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

static GENERATION: AtomicU32 = AtomicU32::new(1);

/// One more in a forked child than in its parent. It is never 0.
#[inline]
pub fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

/// To be called in a forked child.
pub fn begin_generation() {
    GENERATION.fetch_add(1, Relaxed);
}

/// A flag that is clear in a forked child.
pub struct ProcessFlag(AtomicU32);

impl ProcessFlag {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        self.0.load(Acquire) == generation()
    }

    /// Sets it, and says whether it was clear.
    #[inline]
    pub fn set(&self) -> bool {
        !self.is_set() && self.0.swap(generation(), AcqRel) != generation()
    }

    pub fn clear(&self) {
        self.0.store(0, Release);
    }
}
