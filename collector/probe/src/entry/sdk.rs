//! What rocprofiler-sdk calls, through the tool library.

use std::ffi::{c_char, c_int};

use super::dormant;
use crate::base::source::SdkState;
use crate::base::{guard, session, source};
use crate::sources::sdk;
use crate::sources::sdk::abi::{self, Data};

/// What the tool library's `rocprofiler_configure` calls.
#[cfg_attr(shared_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocspan_configure(
    version: u32,
    _text: *const c_char,
    _priority: u32,
    client: *mut abi::Client,
) -> Option<&'static abi::Tool> {
    super::start();
    // SAFETY: these are the SDK's arguments.
    unsafe { sdk::configure(version, client) }
}

/// `rocprofiler_tool_configure_attach_result_t`, from SDK 1.1 on.
#[repr(C)]
struct Attachable {
    size: usize,
    attach: extern "C" fn(usize, *const u64, u64, Data) -> c_int,
    detach: extern "C" fn(Data),
    data: usize,
}

/// What the tool library's `rocprofiler_configure_attach` calls. An attachment by the SDK's own
/// means brings no session, so it leaves the probe dormant, for `rocspan attach` to wake.
#[cfg_attr(shared_library, unsafe(no_mangle))]
extern "C" fn rocspan_configure_attach(
    _: u32,
    _: usize,
    _: u32,
    _: usize,
) -> Option<&'static Attachable> {
    extern "C" fn attach(_: usize, _: *const u64, _: u64, _: Data) -> c_int {
        guard(|| {
            dormant::listen_late();
            sdk::switch(session::is_joined());
        });
        0
    }
    /// The SDK has stopped our contexts already.
    extern "C" fn detach(_: Data) {
        guard(sdk::flush);
    }
    static ATTACHABLE: Attachable =
        Attachable { size: size_of::<Attachable>(), attach, detach, data: 0 };
    (!source::sdk_is(SdkState::GivenUp)).then_some(&ATTACHABLE)
}
