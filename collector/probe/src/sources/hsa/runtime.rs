//! The steps of hooking a runtime, in their order, and its shutdown.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Release;

use rocspan_wire::capture::Capture;

use super::api::{self, ACTIVE, Root};
use super::{
    agents, beneath, borrowed, code, copies, handlers, memory, queues, signals, traced, unhook,
    watcher,
};
use crate::base::libraries::Library;
use crate::base::{output, session, source};

/// Whether HSA has come to us, or the user has been told that it has not.
static ACCOUNTED_FOR: AtomicBool = AtomicBool::new(false);

/// Takes the runtime's tables, and says whether they can be used.
pub fn adopt(root: &Root) -> bool {
    output::HSA_VERSION.get_or_init(|| Library::find(&[api::LIBRARY]).first()?.version());
    ACCOUNTED_FOR.store(true, Release);
    if api::is_active() {
        output::gap("a second HSA runtime has started, and its GPU work is not traced");
        return false;
    }
    let is_known = api::adopt(root).and_then(|()| code::start()).is_some();
    if !is_known {
        note_no_tables("rocspan has not checked this HSA's tables");
    }
    is_known
}

/// From here on, the runtime is asked about agents and addresses.
pub fn activate() {
    agents::discover();
    unhook::note_start();
    ACTIVE.set();
    agents::describe();
}

/// Puts in the hooks of the `runtime` source.
pub fn hook(root: &Root) {
    signals::hook();
    queues::hook();
    copies::hook();
    handlers::hook();
    code::hook();
    memory::hook(root);
    if session::is_dormant() {
        return unhook::begin();
    }
    if session::asked().any(Capture::HSA) {
        traced::hook();
    }
    watcher::start();
}

pub fn shut_down() {
    if api::is_active() {
        unhook::end();
        watcher::stop();
        watcher::collect();
        ACTIVE.clear();
        queues::forget_all();
        beneath::forget_all();
        borrowed::forget_all();
        handlers::forget_all();
        code::forget_all();
    }
}

pub fn note_no_tables(why: &str) {
    let effect = if source::is_sdk() { "may be linked to the wrong call" } else { "is not traced" };
    output::gap(&format!("GPU work {effect}, because {why}"));
}

/// For a caller who knows that HSA is running.
#[inline]
pub fn note_if_never_hooked() {
    output::gap_once(
        &ACCOUNTED_FOR,
        "GPU work is not traced, because HSA had started before the probe came, or did not load it \
         (HSA_TOOLS_ROCPROFILER_V1_TOOLS must be 1 beside rocprofiler-sdk)",
    );
}
