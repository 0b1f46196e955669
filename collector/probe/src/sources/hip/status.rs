//! The result of a HIP call, which the tracer callback does not give.
//!
//! HIP keeps it for each thread, and asking for it would change it. So it is read from HIP's
//! thread-local `TlsAggregator`, where it follows the first `std::stack`:
//!
//! ```text
//! | device | std::stack, 80 bytes | last_error_ | last_command_error_ (from HIP 6.4) |
//! ```

use std::cell::Cell;
use std::sync::OnceLock;

use rocspan_wire::records::NO_RESULT;

use crate::base::sys;

/// The size of libstdc++'s `std::deque`, and of the blocks that it allocates.
const STACK_WORDS: usize = 10;
const BLOCK_BYTES: usize = 512;

pub struct Status {
    module: usize,
    bytes: usize,
    after_stack: usize,
    offset: OnceLock<Option<usize>>,
}

impl Status {
    pub fn new((module, bytes): (usize, usize), since_6_4: bool) -> Self {
        Self { module, bytes, after_stack: if since_6_4 { 4 } else { 0 }, offset: OnceLock::new() }
    }

    /// What the HIP call that is returning on this thread returns.
    #[inline(always)]
    pub fn read(&self) -> i32 {
        // A process has one HIP that is hooked.
        thread_local!(static PLACE: Cell<*const i32> = const { Cell::new(std::ptr::null()) });
        if PLACE.get().is_null() {
            PLACE.set(self.locate());
        }
        // SAFETY: it is null, or in this thread's storage.
        unsafe { PLACE.get().as_ref() }.map_or(NO_RESULT, |result| *result)
    }

    /// Where the calling thread's result is, or null.
    #[cold]
    fn locate(&self) -> *const i32 {
        if self.bytes == 0 {
            return std::ptr::null();
        }
        // SAFETY: this is the thread's storage in a loaded library, and the offset is inside it.
        unsafe {
            let storage = sys::__tls_get_addr(&[self.module, 0]);
            let words = || std::slice::from_raw_parts(storage.cast(), self.bytes / 8);
            let offset = self.offset.get_or_init(|| self.find(words()));
            offset.map_or(std::ptr::null(), |offset| storage.add(offset).cast())
        }
    }

    /// A deque is its map and that map's length, and then two cursors. Each of those is a position,
    /// the two ends of its block, and the block's entry in the map.
    fn find(&self, words: &[usize]) -> Option<usize> {
        let is_stack = |w: &[usize]| {
            let is_cursor = |c: &[usize]| {
                c[2].wrapping_sub(c[1]) == BLOCK_BYTES
                    && (c[1]..c[2]).contains(&c[0])
                    && c[3].wrapping_sub(w[0]) / 8 < w[1]
            };
            is_cursor(&w[2..6]) && is_cursor(&w[6..10])
        };
        let start = words.windows(STACK_WORDS + 1).position(is_stack)?;
        Some((start + STACK_WORDS) * 8 + self.after_stack)
    }
}
