//! The probe as a tool of rocprofiler-sdk 1.x.
//!
//! It is one only where the user asks for that. Where the SDK starts for another tool, `hsa` follows
//! the work through it.
//!
//! Everything but PC samples comes by callback, and goes straight to the rings: records that wait
//! in the SDK's buffers would die with the program. ROCTx is seen by `roctx`, as ever.

pub mod abi;
mod calls;
mod code;
mod counters;
mod environment;
mod functions;
pub mod launchers;
mod memory;
mod samples;
mod setup;
mod thread_trace;
mod turns;
mod work;

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use abi::{Api, Data};
use rocspan_wire::records::Refusal;
use setup::Sdk;

use crate::base::libraries::Library;
use crate::base::source::{SDK_LIBRARY, SDK_REQUEST, SdkState};
use crate::base::{guard, output, session, source, sys};
use crate::sources::{hip, hsa};

const TOOLS: &CStr = c"ROCP_TOOL_LIBRARIES";

static SDK: OnceLock<Sdk> = OnceLock::new();

/// For callbacks.
#[inline]
fn sdk() -> Option<&'static Sdk> {
    SDK.get().filter(|_| source::sdk_is(SdkState::InUse))
}

/// The SDK is starting for whichever tool, or is about to be given a runtime's tables.
pub fn before_it_gets_tables() {
    if Library::find(&SDK_LIBRARY).is_empty() {
        return;
    }
    let_hsa_load_us();
    if !source::is_sdk() && (session::is_joined() || session::is_dormant()) {
        hsa::late::get_beneath_sdk();
    }
}

/// Without this, an HSA that starts beside the SDK passes over all its other tools.
pub fn let_hsa_load_us() {
    if !hsa::is_active() {
        environment::put(c"HSA_TOOLS_ROCPROFILER_V1_TOOLS=1");
    }
}

/// HSA tells the SDK of itself before it tells us, so one that has not come by now never will.
pub fn stop_waiting() {
    if source::sdk_is(SdkState::Awaited) && SDK_REQUEST.is_some() {
        give_up("the program's runtimes are not linked with rocprofiler-register");
    }
}

/// A runtime is about to load the SDK for us, and aborts the program if it cannot. So where its
/// installation has none, we take our name off the list of tools.
pub fn before_it_is_loaded() {
    if !source::sdk_is(SdkState::Awaited)
        || SDK_REQUEST.is_none()
        || !Library::find(&SDK_LIBRARY).is_empty()
    {
        return;
    }
    let has_sdk_beside = |register: &Library| {
        let files = register.path().parent().and_then(|folder| folder.read_dir().ok());
        let mut names = files.into_iter().flatten().flatten().map(|file| file.file_name());
        names.any(|name| name.as_encoded_bytes().starts_with(SDK_LIBRARY[0].as_bytes()))
    };
    let registers = Library::find(&["librocprofiler-register"]);
    if !registers.is_empty() && !registers.iter().any(has_sdk_beside) {
        // SAFETY: `rocspan run` has put us last in the list. It is cut in place, since `setenv`
        // could free what another thread is reading.
        unsafe {
            let list = sys::getenv(TOOLS.as_ptr());
            if let Some(others) = sys::text(list).strip_suffix(b"-sdk.so:") {
                list.add(others.iter().rposition(|&byte| byte == b':').map_or(0, |at| at + 1))
                    .write(0);
            }
        }
        give_up("the program's ROCm has no rocprofiler-sdk");
    }
}

/// In a forked child, before its generation begins. Until HSA starts, plain tracing has nothing that a fork would break.
pub fn after_fork() {
    if sdk().is_some_and(|sdk| hsa::is_active() || work::has_begun() || sdk.request.needs_sdk()) {
        source::set_sdk(SdkState::Inherited);
    }
}

fn give_up(why: &str) {
    source::set_sdk(SdkState::GivenUp);
    match &*SDK_REQUEST {
        Some(request) if request.needs_sdk() => refuse(why),
        _ => output::note(&format!("the `runtime` source is used, because {why}")),
    }
    hip::bind();
}

/// Tells the user that something which was asked for cannot be had. The run then counts as failed.
fn refuse(why: &str) {
    output::emit(&Refusal {}, why.as_bytes());
}

/// Answers `rocprofiler_configure`.
///
/// # Safety
/// The arguments must be the SDK's.
pub unsafe fn configure(version: u32, client: *mut abi::Client) -> Option<&'static abi::Tool> {
    static TOOL: abi::Tool =
        abi::Tool { size: size_of::<abi::Tool>(), initialize, finalize, tool_data: 0 };
    let checked = || {
        if version / 10_000 != 1 {
            let name = version_name(version);
            give_up(&format!("the program has rocprofiler-sdk {name}, and rocspan works with 1.x"));
        }
        // It may be asked again, as by a second copy of the SDK.
        source::sdk_is(SdkState::Awaited) && VERSION.load(Acquire) == 0
    };
    guard(checked).filter(|usable| *usable)?;
    VERSION.store(version as usize, Release);
    // SAFETY: from 1.0 on, this is the client's layout.
    unsafe { (*client).name = c"rocspan".as_ptr() };
    Some(&TOOL)
}

static VERSION: AtomicUsize = AtomicUsize::new(0);

fn version_name(version: u32) -> String {
    format!("{}.{}.{}", version / 10_000, version / 100 % 100, version % 100)
}

/// `finalize_us` is a function of the SDK that is calling, and so tells which copy that is.
extern "C" fn initialize(finalize_us: usize, _: Data) -> c_int {
    let start = || {
        let libraries = Library::find(&SDK_LIBRARY);
        let library = libraries.iter().find(|it| it.holds(finalize_us)).or(libraries.first());
        let library = library.ok_or("rocprofiler-sdk is not a library of its own")?;
        let api = Api::bind(|name| library.symbol(name)).map_err(|name| {
            format!("{} has no {}", library.path().display(), name.trim_end_matches('\0'))
        })?;
        let request = SDK_REQUEST.clone().unwrap_or_default();
        let sdk = Sdk::configure(api, VERSION.load(Acquire) as u32, request)?;
        let sdk = SDK.get_or_init(|| sdk);
        source::set_sdk(SdkState::InUse);
        sdk.switch(session::is_joined());
        Ok::<(), String>(())
    };
    guard(|| start().map_err(|why| give_up(&why))).map_or(-1, |_| 0)
}

extern "C" fn finalize(_: Data) {
    guard(|| sdk().map(samples::finish));
}

/// Starts or stops the SDK's work for us, as a dormant probe wakes and sleeps.
pub fn switch(on: bool) {
    sdk().inspect(|sdk| sdk.switch(on));
}

/// Whether all the work that the SDK has announced is recorded.
pub fn is_drained() -> bool {
    sdk().is_none_or(|_| work::in_flight() == 0)
}

/// The SDK has ended an attachment of its own, and has stopped our contexts.
pub fn flush() {
    sdk().map(samples::flush);
}
