//! GPU work, memory and agents, through the tables that HSA hands to its tools.
//!
//! `queues` sees each packet before the GPU does, `copies` sees each copy, and `flight` follows
//! both until they have finished.

mod agents;
mod api;
mod code;
mod copies;
mod flight;
mod late;
mod launchers;
mod memory;
mod packets;
mod queues;
mod rest;
mod signals;
mod traced;
mod watcher;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use rocspan_wire::capture::Capture;
use rocspan_wire::functions::HSA_ALL;
use rocspan_wire::records::Untimed;

use crate::calls::{self, Entry, Origin};
use crate::libraries::Library;
use crate::{dormant, guard, hip, output, sdk};
pub use api::is_probe_asking;
use api::{Asking, Root, Status, hook};
pub use late::start_late;
pub use memory::owner;
pub use rest::{describe_if_up, is_drained, sleep, wake};

/// Makes HSA call [`OnLoad`] of a library that is loaded already, with no setting. A high number
/// comes late, so our hooks are the first that the program's calls meet.
#[cfg_attr(shared_library, unsafe(no_mangle))]
static HSA_AMD_TOOL_PRIORITY: u32 = 1 << 20;

/// Whether the runtime is up and hooked in this very process. If not, hooks only pass calls on.
static ACTIVE: AtomicBool = AtomicBool::new(false);

/// Whether HSA has come to us, or the user has been told that it has not.
static ACCOUNTED_FOR: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn is_active() -> bool {
    ACTIVE.load(Acquire)
}

/// HSA calls this as it starts, which is during the program's first HIP call at the latest.
#[cfg_attr(shared_library, unsafe(no_mangle))]
extern "C" fn OnLoad(root: &Root, _version: u64, _failed: u64, _names: usize) -> bool {
    crate::start();
    guard(dormant::listen);
    (output::is_joined() || dormant::is_enabled()) && guard(|| start(root)).unwrap_or(false)
}

/// HSA calls this as it shuts down, and then restores its tables.
#[cfg_attr(shared_library, unsafe(no_mangle))]
extern "C" fn OnUnload() {
    guard(|| {
        if is_active() {
            rest::end();
            watcher::stop();
            collect();
            ACTIVE.store(false, Release);
            queues::forget_all();
            flight::forget_borrowed();
            code::forget_all();
        }
    });
}

/// Hooks a runtime that is starting or running, and says whether it could.
pub fn start(root: &Root) -> bool {
    output::HSA_VERSION.get_or_init(|| Library::find(&["libhsa-runtime64"]).first()?.version());
    ACCOUNTED_FOR.store(true, Release);
    sdk::stop_waiting();
    hip::bind();
    if is_active() {
        output::note("a second HSA runtime has started, and its GPU work is not traced");
        return false;
    }
    let _asking = Asking::begin();
    if api::adopt(root).and_then(|()| code::start()).is_none() {
        note_no_tables("rocspan has not checked this HSA's tables");
        return false;
    }
    sdk::leave_unless(|| (0..HSA_ALL).any(api::is_hooked_by_sdk));
    agents::discover();
    rest::note_start();
    ACTIVE.store(true, Release);
    describe();
    // The SDK sees the work then, and HSA only tells us of agents, addresses and who launches.
    if sdk::is_source() {
        launchers::hook();
        return true;
    }
    hook!(init: hsa_init);
    signals::hook();
    queues::hook();
    copies::hook();
    code::hook();
    memory::hook(root);
    if dormant::is_enabled() {
        rest::begin();
        return true;
    }
    if output::asked().any(Capture::HSA) {
        traced::hook();
    }
    watcher::start();
    true
}

fn note_no_tables(why: &str) {
    let effect = if sdk::is_source() { "may be linked to the wrong call" } else { "is not traced" };
    output::note(&format!("GPU work {effect}, because {why}"));
}

/// Tells the session about the agents, if HSA is up.
pub fn describe() {
    if is_active() {
        let _asking = Asking::begin();
        agents::describe();
    }
}

/// For a caller who knows that HSA is running.
#[inline]
pub fn note_if_never_hooked() {
    output::note_once(
        &ACCOUNTED_FOR,
        "GPU work is not traced, because HSA had started before the probe came, or did not load it \
         (HSA_TOOLS_ROCPROFILER_V1_TOOLS must be 1 beside rocprofiler-sdk)",
    );
}

/// Records the work that has finished.
pub fn collect() {
    if is_active() {
        queues::all().for_each(|queue| queue.line.collect(false));
        flight::collect_borrowed(false);
    }
}

/// In a forked child: the parent's queues are not here, and its threads may have held our locks.
pub fn forget_parent() {
    ACTIVE.store(false, Release);
}

/// HIP calls this when it starts, also if something else has started HSA before HIP was loaded.
extern "C" fn init<const F: usize>() -> Status {
    guard(hip::bind);
    // SAFETY: that is its type.
    unsafe { api::next::<extern "C" fn() -> Status>(F)() }
}

/// What is to be recorded of work that this thread launches now.
#[inline]
fn capture_of_launch() -> Capture {
    if dormant::is_earlier_work() { Capture::NOTHING } else { output::capture() }
}

/// Leaves out work that goes through another tool, which gives it a signal of its own. Ours would
/// get a barrier's times, or none. Says whether the call is to count the work: a copy that lacks a
/// piece must not pass for whole.
#[cold]
fn leave_untimed(origin: Origin) -> bool {
    static SAID: AtomicBool = AtomicBool::new(false);
    output::note_once(
        &SAID,
        "kernels or copies are left out, because another profiler takes their times: run without \
         it or, if it uses rocprofiler-sdk 1.x, start the program with `rocspan run --source sdk`, \
         and `--dormant` to attach later",
    );
    output::emit(&Untimed {}, &[]);
    origin.is_piece()
}

/// Runs an HSA call that launches work. Outside any other call it is recorded, so that the work
/// has a call to hang from. `call` gives the status, if the function has one.
#[inline]
fn launching(function: usize, call: impl FnOnce(Origin) -> Option<Status>) -> Option<Status> {
    if let Some(origin) = calls::origin() {
        return call(origin);
    }
    calls::enter(Origin::NONE, Some(Entry::bare(function)));
    let status = call(calls::origin().unwrap_or(Origin::NONE));
    calls::exit(|exit| exit.result = status.unwrap_or(exit.result));
    status
}
