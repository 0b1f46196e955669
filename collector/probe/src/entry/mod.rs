//! The ways into the probe: its constructor, and the functions that it exports.

mod dlsym;
mod dormant;
mod hip;
mod hsa;
mod roctx;
mod sdk;

use std::ffi::{CStr, c_char};
use std::panic;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rocspan_wire::segment::{self, Segment};

use crate::base::{fork, guard, libraries, output, pause, session, sys};
use crate::sources;

#[used]
#[cfg_attr(shared_library, unsafe(link_section = ".init_array"))]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    start();
}

/// The loader runs a preloaded library's constructor after those of the program's own libraries,
/// which may use ROCm. So every way into the probe begins with this.
#[inline]
fn start() {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if !STARTED.load(Relaxed) && !STARTED.swap(true, Relaxed) {
        set_up();
    }
}

#[cold]
fn set_up() {
    panic::set_hook(Box::new(|panic| {
        output::note(&format!("the probe failed, and stopped recording: {panic}"));
        session::leave();
    }));
    guard(|| {
        // Two probes would record everything twice, and each take the other's state for its own.
        if libraries::foremost_probe().is_some_and(|it| it != rocspan_join as *const () as usize) {
            return;
        }
        sys::pthread_atfork(None, None, Some(in_forked_child));
        if !std::env::var(segment::VARIABLE).is_ok_and(|address| join(&address)) {
            dormant::enable(true);
        }
    });
}

extern "C" fn in_forked_child() {
    sources::sdk::after_fork();
    fork::begin_generation();
    session::end_epoch();
    // An attachment stays with the parent.
    if session::is_dormant() {
        dormant::sleep();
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
    guard(|| join(&address.to_string_lossy())).unwrap_or(false)
}

fn join(address: &str) -> bool {
    let Some(segment) = Segment::join(address) else { return false };
    enter(segment);
    dormant::enable(false);
    sources::hip::bind();
    roctx::bind();
    sources::hsa::describe();
    true
}

fn enter(segment: Segment) -> &'static Segment {
    pause::join(segment.has_selected_regions());
    session::enter(segment)
}
