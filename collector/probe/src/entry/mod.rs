//! The ways into the probe: its constructor, and the functions that it exports.

mod dlsym;
mod dormant;
mod exec;
mod hip;
mod hsa;
mod namesakes;
mod rccl;
mod roctx;
mod sdk;

use std::ffi::{CStr, c_char};
use std::panic;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use rocspan_wire::escape::Escape;
use rocspan_wire::segment::Segment;

use crate::base::libraries::Library;
use crate::base::{
    fork, guard, inherited, libraries, output, pause, sandbox, session, sys, threads,
};
use crate::sources;

const SET_UP_TIMEOUT: Duration = Duration::from_secs(2);

#[used]
#[cfg_attr(shared_library, unsafe(link_section = ".init_array"))]
static ON_LOAD: extern "C" fn() = on_load;

/// The probe is in every process of a job, and most never use ROCm. So this neither allocates nor
/// calls the system, unless the program is linked with one of ROCm's libraries.
extern "C" fn on_load() {
    if inherited::get().session.as_bytes().is_empty() {
        dormant::watch_main_thread();
    } else {
        exec::prepare();
    }
    if Library::is_any_loaded(&["libamdhip64", "libhsa-runtime64", "libroctx64", "librocprofiler-"])
    {
        start();
    }
}

/// Every way into the probe begins with this. Even a program that is linked with ROCm may use it
/// before [`on_load`] has run, from the constructor of one of its own libraries.
#[inline]
fn start() {
    if !IS_SET_UP.load(Acquire) {
        set_up_once();
    }
}

static IS_SET_UP: AtomicBool = AtomicBool::new(false);

#[cold]
fn set_up_once() {
    /// The thread that does it.
    static BY: AtomicU32 = AtomicU32::new(0);
    match BY.compare_exchange(0, sys::thread_id(), Relaxed, Relaxed) {
        Ok(_) => {
            guard(set_up);
            IS_SET_UP.store(true, Release);
        }
        Err(thread) if thread == sys::thread_id() => {}
        // Not for long, since this thread may hold the loader's lock, which that one needs.
        Err(_) => {
            let began = Instant::now();
            while !IS_SET_UP.load(Acquire) && began.elapsed() < SET_UP_TIMEOUT {
                std::thread::sleep(Duration::from_micros(100));
            }
            IS_SET_UP.store(true, Release);
        }
    }
}

fn set_up() {
    panic::set_hook(Box::new(|panic| {
        output::gap(&format!("the probe failed, and stopped recording: {panic}"));
        session::leave();
    }));
    // Two probes would record everything twice, and each take the other's state for its own.
    if libraries::foremost_probe().is_some_and(|it| it != rocspan_join as *const () as usize) {
        return;
    }
    sys::in_forked_child(in_forked_child);
    let address = String::from_utf8_lossy(inherited::get().session.as_bytes());
    if sandbox::has_own_filter() && sandbox::survives(Segment::try_system_calls) == Some(false) {
        sandbox::survives(escape("its seccomp filter forbids shared memory").report(&address));
    } else if !join(&address) {
        if !address.is_empty() {
            escape("its user, IPC namespace or seccomp filter keeps it from rocspan's memory")
                .report(&address)();
        }
        dormant::enable(true);
    }
}

fn escape(why: &str) -> Escape {
    let name = String::from_utf8_lossy(&threads::process_name().unwrap_or_default()).into();
    Escape { pid: std::process::id(), name, why: why.into() }
}

extern "C" fn in_forked_child() {
    sources::sdk::after_fork();
    fork::begin_generation();
    session::end_epoch();
    // An attachment stays with the parent.
    if session::is_dormant() {
        dormant::sleep();
        dormant::watch_main_thread();
    }
}

/// Starts recording into the session with this address, and says whether that exists.
///
/// # Safety
/// `address` must be a C string.
#[cfg_attr(shared_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocspan_join(address: *const c_char) -> bool {
    // SAFETY: the caller's promise.
    let address = unsafe { CStr::from_ptr(address) };
    start();
    guard(|| join(&address.to_string_lossy())).unwrap_or(false)
}

fn join(address: &str) -> bool {
    let Some(segment) = Segment::join(address) else { return false };
    enter(segment);
    dormant::enable(false);
    sources::hsa::describe();
    session::open();
    sources::hip::bind();
    roctx::bind();
    true
}

fn enter(segment: Segment) -> &'static Segment {
    pause::join(segment.has_selected_regions());
    session::enter(segment)
}
