//! Tells a code object from an earlier one at the same address.
//!
//! Generated code is freed and made again all the time, and nothing in a code object of 3.10 or 3.11
//! is both unique and quick to read. So the type's destructor is wrapped in one that counts.

use std::mem::transmute;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use super::layouts::TYPE_DESTRUCTOR;

/// A weak reference's callback may end the thread, which unwinds.
type Destructor = unsafe extern "C-unwind" fn(usize);

const COUNTER_BITS: u32 = 12;

/// Addresses share counters. That only has a stack defined again without need.
static FREED: [AtomicU32; 1 << COUNTER_BITS] = [const { AtomicU32::new(0) }; 1 << COUNTER_BITS];
static ORIGINAL: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
fn counter(code: usize) -> &'static AtomicU32 {
    &FREED[code.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - COUNTER_BITS)]
}

/// A number that has changed if a code object at this address was freed since [`watch`].
#[inline(always)]
pub fn count(code: usize) -> u32 {
    counter(code).load(Relaxed)
}

/// # Safety
/// This must be the address of `PyCode_Type`, in a library that stays loaded.
pub unsafe fn watch(code_type: usize) {
    unsafe extern "C-unwind" fn destroy(code: usize) {
        counter(code).fetch_add(1, Relaxed);
        // SAFETY: it was stored before this function could be called.
        unsafe { transmute::<usize, Destructor>(ORIGINAL.load(Acquire))(code) }
    }
    // SAFETY: the type is static and writable, and the interpreter never writes this field.
    let slot = unsafe { AtomicUsize::from_ptr((code_type + TYPE_DESTRUCTOR) as *mut usize) };
    let (original, ours) = (slot.load(SeqCst), destroy as Destructor as usize);
    // Threads that race here all store the same.
    if original != ours {
        _ = ORIGINAL.compare_exchange(0, original, Release, Relaxed);
        _ = slot.compare_exchange(ORIGINAL.load(Acquire), ours, SeqCst, SeqCst);
    }
}
