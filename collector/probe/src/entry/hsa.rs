//! How HSA and the probe find each other.

use super::dormant;
use crate::base::libraries::Library;
use crate::base::{guard, session, source};
use crate::sources::hsa::api::{self, Asking, Root, Status, hook};
use crate::sources::{hip, hsa, sdk};

/// Makes HSA call `OnLoad` of a library that is loaded already, with no setting. A high number
/// comes late, so our hooks are the first that the program's calls meet.
#[cfg_attr(shared_library, unsafe(no_mangle))]
static HSA_AMD_TOOL_PRIORITY: u32 = 1 << 20;

/// HSA calls this as it starts, which is during the program's first HIP call at the latest.
pub extern "C" fn on_load(root: &Root, _version: u64, _failed: u64, _names: usize) -> bool {
    super::start();
    guard(dormant::listen);
    (session::is_joined() || session::is_dormant()) && guard(|| start(root)).unwrap_or(false)
}

/// HSA calls this as it shuts down, and then restores its tables.
pub extern "C" fn on_unload() {
    guard(hsa::shut_down);
}

/// Hooks HSA if it is running. If it is not, it will call us as it starts.
pub fn start_late() {
    if hsa::late::find_running().is_some_and(start) {
        hsa::late::note_unknown_queues();
    } else if Library::is_any_loaded(&["librocprofiler-"]) {
        sdk::let_hsa_load_us();
    }
}

/// Hooks a runtime that is starting or running, and says whether it could.
fn start(root: &Root) -> bool {
    sdk::stop_waiting();
    hip::bind();
    let _asking = Asking::begin();
    if !hsa::adopt(root) {
        return false;
    }
    hsa::activate();
    if source::is_sdk() {
        // The SDK sees the work, and HSA only tells us of agents, addresses and who launches.
        sdk::launchers::hook();
    } else {
        hook!(init: hsa_init);
        hsa::hook(root);
    }
    true
}

/// HIP calls this when it starts, also if something else has started HSA before HIP was loaded.
extern "C" fn init<const F: usize>() -> Status {
    guard(hip::bind);
    // SAFETY: that is its type.
    unsafe { api::next::<extern "C" fn() -> Status>(F)() }
}
