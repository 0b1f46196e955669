//! Records ranges, marks and pauses, and passes their calls on to the program's ROCTx.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::mem::transmute;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rocspan_wire::capture::Capture;
use rocspan_wire::now;
use rocspan_wire::records::{Mark, Paused, PausedPop, PausedPush, Pop, Push, Resumed, Start, Stop};

use crate::base::calls::new_correlation;
use crate::base::libraries::Library;
use crate::base::{guard, output, pause, session, sys};

pub const LIBRARIES: [&str; 2] = ["librocprofiler-sdk-roctx", "libroctx64"];

/// The functions. The first five have these numbers in `libroctx64`'s callback.
pub const NAMES: [&CStr; 7] = [
    c"roctxMarkA",
    c"roctxRangePushA",
    c"roctxRangePop",
    c"roctxRangeStartA",
    c"roctxRangeStop",
    c"roctxProfilerPause",
    c"roctxProfilerResume",
];
pub const MARK: usize = 0;
pub const PUSH: usize = 1;
pub const POP: usize = 2;
pub const START: usize = 3;
pub const STOP: usize = 4;
pub const PAUSE: usize = 5;
pub const RESUME: usize = 6;

const NOT_SOUGHT: usize = 0;
const ABSENT: usize = 1;
static REAL: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(NOT_SOUGHT) }; NAMES.len()];

thread_local! {
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    /// For each open range, whether it was recorded in [`EPOCH`]. The depth wraps around here,
    /// since some programs push and never pop.
    static RECORDED: [Cell<bool>; LEVELS] = const { [const { Cell::new(false) }; LEVELS] };
    /// The [`session::epoch`] in which the thread last recorded a push.
    static EPOCH: Cell<u64> = const { Cell::new(0) };
}

const LEVELS: usize = 1024;

/// How many ranges the thread has open.
pub fn depth() -> u32 {
    DEPTH.get()
}

/// # Safety
/// `text` must be null or a C string.
#[inline(always)]
pub unsafe fn record(function: usize, text: *const c_char, id: u64) {
    let wanted = session::asked().any(Capture::MARKERS);
    let paused = wanted && pause::is_on();
    // SAFETY: the caller's promise. It is copied before the call returns.
    let text = || unsafe { sys::text(text) };
    match function {
        PUSH => {
            let depth = DEPTH.replace(DEPTH.get().saturating_add(1));
            let epoch = match (wanted, paused) {
                (false, _) => None,
                (true, true) => output::emit_opening(
                    &PausedPush { time: now(), correlation: new_correlation() },
                    text(),
                ),
                (true, false) => output::emit_opening(
                    &Push { time: now(), correlation: new_correlation() },
                    text(),
                ),
            };
            RECORDED.with(|levels| {
                if epoch.is_some_and(|epoch| EPOCH.replace(epoch) != epoch) {
                    levels.iter().for_each(|recorded| recorded.set(false));
                }
                levels[depth as usize % LEVELS].set(epoch.is_some());
            });
        }
        POP => {
            let Some(depth) = DEPTH.get().checked_sub(1) else { return };
            DEPTH.set(depth);
            match RECORDED.with(|levels| levels[depth as usize % LEVELS].get()) {
                false => {}
                true if paused => output::emit_closing(EPOCH.get(), &PausedPop { time: now() }),
                true => output::emit_closing(EPOCH.get(), &Pop { time: now() }),
            }
        }
        MARK if wanted && !paused => {
            _ = output::emit(&Mark { time: now(), correlation: new_correlation() }, text())
        }
        START if wanted && !paused => {
            _ = output::emit(&Start { time: now(), correlation: new_correlation(), id }, text())
        }
        STOP if wanted => _ = output::emit(&Stop { time: now(), id }, &[]),
        _ => {}
    }
}

/// `roctxProfilerPause`.
pub fn pause() {
    if let Some(since) = pause::begin()
        && session::asked() != Capture::NOTHING
    {
        output::emit(&Paused { since }, &[]);
    }
}

/// `roctxProfilerResume`.
pub fn resume() {
    if let Some(since) = pause::end()
        && session::asked() != Capture::NOTHING
    {
        output::emit(&Resumed { since, time: now() }, &[]);
    }
}

/// Looks again for real functions that were not there before.
pub fn library_appeared() {
    REAL.iter().for_each(|real| _ = real.compare_exchange(ABSENT, NOT_SOUGHT, Relaxed, Relaxed));
}

/// Calls the library's function, if the program has loaded a library. All take at most one
/// word, and return at most one.
///
/// # Safety
/// `argument` must be valid for that function.
#[inline]
pub unsafe fn pass_on(function: usize, argument: usize) -> Option<u64> {
    if REAL[function].load(Relaxed) == NOT_SOUGHT {
        let find = || Library::find(&LIBRARIES).iter().find_map(|it| it.symbol(NAMES[function]));
        REAL[function].store(guard(find).flatten().unwrap_or(ABSENT), Relaxed);
    }
    let real = Some(REAL[function].load(Relaxed)).filter(|&real| real > ABSENT)?;
    // SAFETY: see above.
    Some(unsafe { transmute::<usize, extern "C" fn(usize) -> u64>(real) }(argument))
}
