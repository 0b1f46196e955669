//! Records every HSA call, on request.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rocspan_wire::capture::Capture;
use rocspan_wire::functions::HSA_ALL;

use super::api;
use crate::base::calls::{self, Entry, Origin};
use crate::base::{guard, pause};

/// No HSA function takes more than these twelve words, or a floating-point number. The stack's six
/// are passed on as one structure; those that a function does not take are never looked at.
pub type Function = extern "C-unwind" fn(usize, usize, usize, usize, usize, usize, Stack) -> usize;

#[repr(C)]
pub struct Stack(pub [usize; 6]);

/// What each entry held before: the runtime's function, or one of our other hooks.
static INNER: [AtomicUsize; HSA_ALL] = [const { AtomicUsize::new(0) }; HSA_ALL];

pub fn hook() {
    macro_rules! sixteen_each {
        ($($high:literal)*) => { [$(sixteen_each!(@ $high: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),*] };
        (@ $high:literal: $($low:literal)*) => { [$(traced::<{ $high * 16 + $low }> as Function),*] };
    }
    const HOOKS: &[Function] = sixteen_each!(0 1 2 3 4 5 6 7 8 9 10 11 12).as_flattened();
    const { assert!(HOOKS.len() >= HSA_ALL) };
    for (function, inner) in INNER.iter().enumerate() {
        if let Some(entry) = api::entry(function) {
            inner.store(entry.load(Relaxed), Release);
            api::replace(function, HOOKS[function] as *const ());
        }
    }
}

extern "C-unwind" fn traced<const F: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    stack: Stack,
) -> usize {
    call(F, [a, b, c, d, e, f], stack)
}

#[inline(never)]
fn call(function: usize, [a, b, c, d, e, f]: [usize; 6], stack: Stack) -> usize {
    // SAFETY: see `Function`.
    let inner = unsafe { std::mem::transmute::<usize, Function>(INNER[function].load(Acquire)) };
    if !pause::capture().any(Capture::HSA) {
        return inner(a, b, c, d, e, f, stack);
    }
    guard(|| calls::enter(Origin::NONE, Some(Entry::bare(function))));
    let result = inner(a, b, c, d, e, f, stack);
    guard(|| calls::exit(|exit| exit.result = result as i32));
    result
}
