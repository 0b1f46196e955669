//! Takes the place of `dlsym`.
//!
//! Being preloaded puts our functions before the runtimes' for code that is linked to those. Code
//! that asks a library for a function by name, as Python's `ctypes` and roctracer do, gets ours
//! from here.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char};

use crate::base::libraries::{Dlsym, Library, real_dlsym};
use crate::base::{guard, sys};
use crate::sources::{roctx, sdk};

/// The real one answers by who called it, so this must jump to it and leave no frame.
#[unsafe(naked)]
#[cfg_attr(shared_library, unsafe(no_mangle))]
unsafe extern "C" fn dlsym(handle: usize, name: *const c_char) -> usize {
    naked_asm!(
        "endbr64",
        "mov rdx, [rsp]", // the caller
        "push rdi",
        "push rsi",
        "push rax", // aligns the stack
        "call {choose}",
        "pop rsi",
        "pop rsi",
        "pop rdi",
        "jmp rax",
        choose = sym choose_dlsym,
    )
}

unsafe extern "C" fn choose_dlsym(handle: usize, name: *const c_char, caller: usize) -> Dlsym {
    // SAFETY: `dlsym` takes a C string.
    let name = unsafe { CStr::from_ptr(name) };
    // rocprofiler-register asks for this before it loads the SDK or gives it a runtime's tables, and
    // the SDK as it starts.
    if handle == 0 && name == c"rocprofiler_configure" {
        super::start();
        guard(sdk::before_it_is_loaded);
        guard(sdk::before_it_gets_tables);
    }
    if let Some(lookup) = guard(|| super::rccl::lookup(handle, name, caller)).flatten() {
        return lookup;
    }
    if handle == 0 && (name == c"OnLoad" || name == c"OnUnload") {
        return dlsym_past_us;
    }
    let is_library = handle != 0 && handle != sys::RTLD_NEXT;
    if is_library && stand_in(name).is_some() { dlsym_of_ours } else { real_dlsym() }
}

/// A program that looks for a function of its own must not find ours.
unsafe extern "C" fn dlsym_past_us(handle: usize, name: *const c_char) -> usize {
    // SAFETY: these are the program's arguments to `dlsym`.
    let found = unsafe { real_dlsym()(handle, name) };
    let is_ours = || Library::find(&["librocspan"]).iter().any(|probe| probe.holds(found));
    if guard(is_ours) != Some(true) {
        return found;
    }
    // SAFETY: as above. It must not be a tail call, since "next" counts from the caller.
    std::hint::black_box(unsafe { real_dlsym()(sys::RTLD_NEXT, name) })
}

unsafe extern "C" fn dlsym_of_ours(handle: usize, name: *const c_char) -> usize {
    // SAFETY: these are the program's arguments to `dlsym`.
    let (real, name) = unsafe { (real_dlsym()(handle, name), CStr::from_ptr(name)) };
    let ours = || stand_in(name).filter(|_| real != 0).inspect(|_| roctx::library_appeared());
    guard(ours).flatten().unwrap_or(real)
}

fn stand_in(name: &CStr) -> Option<usize> {
    super::roctx::stand_in(name).or_else(|| super::hip::stand_in(name))
}
