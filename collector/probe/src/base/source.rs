//! Where this process's calls and work come from: the probe's own hooks, or rocprofiler-sdk.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU8};

use rocspan_wire::sdk::{self, Request};

use super::libraries::Library;

pub const SDK_LIBRARY: [&str; 1] = ["librocprofiler-sdk.so"];

/// What the session asks of the SDK, if it asks for that source.
pub static SDK_REQUEST: LazyLock<Option<Request>> =
    LazyLock::new(|| Request::from_text(&std::env::var(sdk::VARIABLE).ok()?));

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SdkState {
    /// It has not come yet.
    Awaited,
    InUse,
    /// It cannot be used, and the probe's own hooks have taken over.
    GivenUp,
    /// This is a forked child, in which it does not work.
    Inherited,
}

static SDK_STATE: AtomicU8 = AtomicU8::new(SdkState::Awaited as u8);
static HIP_IS_HOOKED: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn sdk_is(state: SdkState) -> bool {
    SDK_STATE.load(Acquire) == state as u8
}

pub fn set_sdk(state: SdkState) {
    SDK_STATE.store(state as u8, Release);
}

/// Whether calls and work come, or are to come, from the SDK.
pub fn is_sdk() -> bool {
    if sdk_is(SdkState::Awaited) { SDK_REQUEST.is_some() } else { !sdk_is(SdkState::GivenUp) }
}

/// Whether this address is in the SDK's library.
pub fn is_in_sdk(address: usize) -> bool {
    Library::find(&SDK_LIBRARY).iter().any(|library| library.holds(address))
}

/// Whether the probe has, or has had, HIP's tracer callback.
pub fn hip_is_hooked() -> bool {
    HIP_IS_HOOKED.load(Acquire)
}

pub fn set_hip_hooked() {
    HIP_IS_HOOKED.store(true, Release);
}
