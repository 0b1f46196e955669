//! How ROCTx calls reach the probe.
//!
//! A preloaded probe stands in for the five functions that `libroctx64` and
//! `librocprofiler-sdk-roctx` share, and for the latter's pause and resume. It passes each call on,
//! so other tools still see it. A probe that is loaded later can only use the callback that
//! `libroctx64` has.

use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocspan_wire::capture::Capture;

use super::dormant;
use crate::base::libraries::{Library, probe_is_preloaded, registered_callback};
use crate::base::{guard, output, session};
use crate::sources::roctx::{
    self, LIBRARIES, MARK, NAMES, PAUSE, POP, PUSH, RESUME, START, STOP, pass_on,
};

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
        output::gap(&format!(
            "ranges and marks of {} are not traced, because {why}: start the program with \
             `rocspan run`, or `rocspan run --dormant`",
            library.path().display()
        ));
    }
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
    super::start();
    if !session::asked().any(Capture::MARKERS) {
        guard(dormant::listen);
    }
    // SAFETY: the caller's promise.
    guard(|| unsafe { roctx::record(function, text, id) });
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
        let level = pass_on(PUSH, text.addr()).unwrap_or(roctx::depth().into());
        record(PUSH, text, 0);
        level as c_int
    }
}

#[cfg_attr(shared_library, unsafe(no_mangle))]
extern "C" fn roctxRangePop() -> c_int {
    let level = roctx::depth() as c_int - 1;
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
    super::start();
    guard(roctx::pause);
    // SAFETY: any ID is valid.
    unsafe { pass_on(PAUSE, thread as usize) }.map_or(0, |status| status as c_int)
}

#[cfg_attr(shared_library, unsafe(no_mangle))]
extern "C" fn roctxProfilerResume(thread: u64) -> c_int {
    // SAFETY: any ID is valid.
    let status = unsafe { pass_on(RESUME, thread as usize) };
    super::start();
    guard(roctx::resume);
    status.map_or(0, |status| status as c_int)
}
