//! Takes the place of HIP's function for registering a tracer.

use std::ffi::CStr;

use crate::base::guard;
use crate::sources::hip;

/// Our function of this name.
pub fn stand_in(name: &CStr) -> Option<usize> {
    (name == hip::REGISTER).then_some(hipRegisterTracerCallback as *const () as usize)
}

#[cfg_attr(shared_library, unsafe(no_mangle))]
unsafe extern "C" fn hipRegisterTracerCallback(callback: usize) {
    super::start();
    // SAFETY: this is the program's argument to that function.
    guard(|| unsafe { hip::register_other(callback) });
}
