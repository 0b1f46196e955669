//! Finds the tables of an HSA that started before the probe was loaded, or has yet to show them.
//!
//! HSA does not export them. But each of its public functions is a stub that jumps through the core
//! table, and that follows the root in memory.

use std::mem::transmute;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rocspan_wire::functions::hsa_index;

use super::api::{self, Handle, Root, SUCCESS, Status, is_active};
use super::{beneath, passage, runtime};
use crate::base::libraries::{Library, first_operand};
use crate::base::{output, threads};

const VERSION_MAJOR: u32 = 0;
const AGENT_MEMORY_AVAILABLE: u32 = 0xa015;
/// `mov rax, [rip + offset]`
const LOAD_TABLE: [u8; 3] = [0x48, 0x8b, 0x05];
/// A root is its version, and from four to seven pointers.
const ROOT_WORDS: std::ops::RangeInclusive<usize> = 6..=9;

/// The tables of an HSA that is running and not yet hooked. They are given only once.
pub fn find_running() -> Option<&'static Root> {
    static HELD: AtomicBool = AtomicBool::new(false);
    let libraries = Library::find(&[api::LIBRARY]);
    let is_new = |library: &&Library| !HELD.load(Relaxed) && !is_active() && hold_open(library);
    let library = libraries.iter().find(is_new)?;
    // It may have called us meanwhile.
    if HELD.swap(true, Relaxed) || is_active() || is_inherited(library) {
        return None;
    }
    let Some(root) = root(library) else {
        let path = library.path().display();
        runtime::note_no_tables(&format!(
            "a late attach cannot find the tables of {path}: start the program with `rocspan run \
             --dormant`"
        ));
        return None;
    };
    Some(root)
}

/// rocprofiler-sdk may be about to get the tables of an HSA that is starting.
pub fn get_beneath_sdk() {
    for library in Library::find(&[api::LIBRARY]).iter().filter(|_| !is_active()) {
        root(library).and_then(|root| beneath::hook(library, root, passage::after_tool));
    }
}

/// Tells the user if the runtime cannot be asked about the queues that it has already.
pub fn note_unknown_queues() {
    if api::entry(const { hsa_index("hsa_amd_queue_get_info") }).is_none() {
        output::gap(
            "before ROCm 6.2, a late attach cannot give the kernels of queues that exist already: \
             start the program with `rocspan run --dormant`",
        );
    }
}

/// Says whether HSA is running, and then keeps it so for good, since it would not tell us of its
/// shutdown. This also waits for a start that is under way.
fn hold_open(library: &Library) -> bool {
    let (Some(ask), Some(init)) =
        (library.symbol(c"hsa_system_get_info"), library.symbol(c"hsa_init"))
    else {
        return false;
    };
    // SAFETY: those are their types, and the version is no wider than the value.
    unsafe {
        let ask = transmute::<usize, extern "C" fn(u32, &mut u64) -> Status>(ask);
        ask(VERSION_MAJOR, &mut 0) == SUCCESS
            && transmute::<usize, extern "C" fn() -> Status>(init)() == SUCCESS
    }
}

/// Whether a running HSA is only the copy that a fork has left, as in a data loader's worker. Its
/// queues are not mapped here, so they must not be touched. Its driver refuses every request.
fn is_inherited(library: &Library) -> bool {
    type Iterate = extern "C" fn(api::Visitor<Vec<Handle>>, &mut Vec<Handle>) -> Status;
    type Ask = extern "C" fn(Handle, u32, &mut u64) -> Status;
    let has_driver = || {
        let (iterate, ask) =
            (library.symbol(c"hsa_iterate_agents")?, library.symbol(c"hsa_agent_get_info")?);
        // SAFETY: those are their types, and the attribute is 64 bits wide.
        let (iterate, ask) =
            unsafe { (transmute::<usize, Iterate>(iterate), transmute::<usize, Ask>(ask)) };
        let mut agents = Vec::new();
        iterate(api::list, &mut agents);
        agents.into_iter().find(|&agent| ask(agent, AGENT_MEMORY_AVAILABLE, &mut 0) == SUCCESS)
    };
    threads::is_forked() && has_driver().is_none()
}

fn root(library: &Library) -> Option<&'static Root> {
    let stub = library.symbol(c"hsa_iterate_agents")?;
    // SAFETY: the stub reads that pointer itself. The core table is a static of the library's, with
    // others before it, and a root is known by its size and its pointer to that table.
    unsafe {
        let core = (first_operand(stub, LOAD_TABLE)?.0 as *const *const usize).read();
        // It is null until the library's constructors have run.
        core.as_ref()?;
        let is_root = |&words: &usize| {
            core.sub(words).read() >> 32 == words * 8 && core.sub(words - 2).read() == core.addr()
        };
        ROOT_WORDS.clone().find(is_root).map(|words| &*core.sub(words).cast())
    }
}
