//! Ranges and marks.
//!
//! A preloaded probe stands in for the five functions that `libroctx64` and
//! `librocprofiler-sdk-roctx` share, and for the latter's pause and resume. It passes each call on,
//! so other tools still see it. A probe that is loaded later can only use the callback that
//! `libroctx64` has.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use rocspan_wire::capture::Capture;
use rocspan_wire::now;
use rocspan_wire::records::{Mark, PausedPop, PausedPush, Pop, Push, Start, Stop};

use crate::libraries::{Library, probe_is_preloaded, registered_callback};
use crate::{dormant, guard, output, pause, sys};

const LIBRARIES: [&str; 2] = ["librocprofiler-sdk-roctx", "libroctx64"];

/// The functions. The first five have these numbers in `libroctx64`'s callback.
const NAMES: [&CStr; 7] = [
    c"roctxMarkA",
    c"roctxRangePushA",
    c"roctxRangePop",
    c"roctxRangeStartA",
    c"roctxRangeStop",
    c"roctxProfilerPause",
    c"roctxProfilerResume",
];
const MARK: usize = 0;
const PUSH: usize = 1;
const POP: usize = 2;
const START: usize = 3;
const STOP: usize = 4;
const PAUSE: usize = 5;
const RESUME: usize = 6;

const NOT_SOUGHT: usize = 0;
const ABSENT: usize = 1;
static REAL: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(NOT_SOUGHT) }; NAMES.len()];

thread_local! {
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    /// For each open range, whether it is in the ring. A program that pushes and never pops goes
    /// round and round.
    static RECORDED: [Cell<bool>; LEVELS] = const { [const { Cell::new(false) }; LEVELS] };
}

const LEVELS: usize = 1024;

/// Our function of this name.
pub fn stand_in(name: &CStr) -> Option<usize> {
    let ours = [
        roctxMarkA as *const (),
        roctxRangePushA as *const (),
        roctxRangePop as *const (),
        roctxRangeStartA as *const (),
        roctxRangeStop as *const (),
        roctxProfilerPause as *const (),
        roctxProfilerResume as *const (),
    ];
    NAMES.iter().position(|known| *known == name).map(|index| ours[index].addr())
}

/// Looks again for real functions that were not there before.
pub fn library_appeared() {
    REAL.iter().for_each(|real| _ = real.compare_exchange(ABSENT, NOT_SOUGHT, Relaxed, Relaxed));
}

/// Hooks a loaded `libroctx64`, unless its callers reach us anyway.
pub fn bind() {
    if probe_is_preloaded() {
        return;
    }
    let ours = on_event as *const () as usize;
    for library in Library::find(&LIBRARIES) {
        let why = match library.symbol(c"roctxRegisterTracerCallback") {
            // SAFETY: it is a function that takes a callback of this type.
            Some(register) => unsafe {
                if registered_callback(register).is_none_or(|now| now == 0 || now == ours) {
                    transmute::<usize, extern "C" fn(usize)>(register)(ours);
                    continue;
                }
                "another tracer has its callback"
            },
            None => "it has no callback",
        };
        output::note(&format!(
            "ranges and marks of {} are not traced, because {why}: start the program with \
             `rocspan run`, or `rocspan run --dormant`",
            library.path().display()
        ));
    }
}

/// In a forked child or a new session: the ranges that are open began in another trace.
pub fn forget_parent() {
    RECORDED.with(|levels| levels.iter().for_each(|recorded| recorded.set(false)));
}

/// `data` is `roctx_api_data_t`: the text and then the ID, or for a stop only the ID.
unsafe extern "C" fn on_event(_domain: u32, function: u32, data: &[usize; 2]) -> c_int {
    let (function, [first, second]) = (function as usize, *data);
    let (text, id) = if function == STOP { (0, first) } else { (first, second) };
    // SAFETY: the library passes on the program's text.
    unsafe { record(function, text as *const c_char, id as u64) };
    0
}

/// # Safety
/// `text` must be null or a C string.
#[inline(always)]
unsafe fn record(function: usize, text: *const c_char, id: u64) {
    crate::start();
    let wanted = output::asked().any(Capture::MARKERS);
    let paused = wanted && pause::is_on();
    if !wanted {
        guard(dormant::listen);
    }
    // SAFETY: ROCTx takes a C string. It is copied before the call returns.
    let text = || unsafe { sys::text(text) };
    guard(|| match function {
        PUSH => {
            let depth = DEPTH.replace(DEPTH.get().saturating_add(1));
            let recorded = wanted
                && match paused {
                    true => output::emit(&PausedPush { time: now() }, text()),
                    false => output::emit(&Push { time: now() }, text()),
                };
            RECORDED.with(|levels| levels[depth as usize % LEVELS].set(recorded));
        }
        POP => {
            let Some(depth) = DEPTH.get().checked_sub(1) else { return };
            DEPTH.set(depth);
            if RECORDED.with(|levels| levels[depth as usize % LEVELS].get()) {
                match paused {
                    true => output::emit(&PausedPop { time: now() }, &[]),
                    false => output::emit(&Pop { time: now() }, &[]),
                };
            }
        }
        MARK if wanted && !paused => _ = output::emit(&Mark { time: now() }, text()),
        START if wanted && !paused => _ = output::emit(&Start { time: now(), id }, text()),
        STOP if wanted => _ = output::emit(&Stop { time: now(), id }, &[]),
        _ => {}
    });
}

/// Calls the library's function, if the program has loaded a library. All take at most one
/// word, and return at most one.
///
/// # Safety
/// `argument` must be valid for that function.
#[inline]
unsafe fn pass_on(function: usize, argument: usize) -> Option<u64> {
    if REAL[function].load(Relaxed) == NOT_SOUGHT {
        let find = || Library::find(&LIBRARIES).iter().find_map(|it| it.symbol(NAMES[function]));
        REAL[function].store(guard(find).flatten().unwrap_or(ABSENT), Relaxed);
    }
    let real = Some(REAL[function].load(Relaxed)).filter(|&real| real > ABSENT)?;
    // SAFETY: see above.
    Some(unsafe { transmute::<usize, extern "C" fn(usize) -> u64>(real) }(argument))
}

#[cfg_attr(shared_library, unsafe(no_mangle))]
unsafe extern "C" fn roctxMarkA(text: *const c_char) {
    // SAFETY: this is the program's argument to that function.
    unsafe {
        record(MARK, text, 0);
        pass_on(MARK, text.addr());
    }
}

#[cfg_attr(shared_library, unsafe(no_mangle))]
unsafe extern "C" fn roctxRangePushA(text: *const c_char) -> c_int {
    // SAFETY: this is the program's argument to that function.
    unsafe {
        let level = pass_on(PUSH, text.addr()).unwrap_or(DEPTH.get().into());
        record(PUSH, text, 0);
        level as c_int
    }
}

#[cfg_attr(shared_library, unsafe(no_mangle))]
extern "C" fn roctxRangePop() -> c_int {
    let level = DEPTH.get() as c_int - 1;
    // SAFETY: it has no argument.
    unsafe {
        record(POP, std::ptr::null(), 0);
        pass_on(POP, 0).map_or(level, |level| level as c_int)
    }
}

#[cfg_attr(shared_library, unsafe(no_mangle))]
unsafe extern "C" fn roctxRangeStartA(text: *const c_char) -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1 << 62);
    // SAFETY: this is the program's argument to that function.
    unsafe {
        let id = pass_on(START, text.addr()).unwrap_or_else(|| NEXT_ID.fetch_add(1, Relaxed));
        record(START, text, id);
        id
    }
}

#[cfg_attr(shared_library, unsafe(no_mangle))]
extern "C" fn roctxRangeStop(id: u64) {
    // SAFETY: any ID is valid.
    unsafe {
        record(STOP, std::ptr::null(), id);
        pass_on(STOP, id as usize);
    }
}

/// Whichever thread is named, the whole process pauses, as it does under rocprofv3.
#[cfg_attr(shared_library, unsafe(no_mangle))]
extern "C" fn roctxProfilerPause(thread: u64) -> c_int {
    crate::start();
    guard(pause::pause);
    // SAFETY: any ID is valid.
    unsafe { pass_on(PAUSE, thread as usize) }.map_or(0, |status| status as c_int)
}

#[cfg_attr(shared_library, unsafe(no_mangle))]
extern "C" fn roctxProfilerResume(thread: u64) -> c_int {
    // SAFETY: any ID is valid.
    let status = unsafe { pass_on(RESUME, thread as usize) };
    crate::start();
    guard(pause::resume);
    status.map_or(0, |status| status as c_int)
}
