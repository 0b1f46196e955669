//! Stands in for the functions that the standard library and the unwinder take from a recent glibc.
//!
//! A child of the traced program may run on an older glibc than rocspan was built on, and would not
//! start if the probe lacked a symbol there. `build.rs` sees to the symbols' versions. None of these
//! is exported.

use std::arch::global_asm;
use std::ffi::c_int;

use super::sys;

macro_rules! stand_in {
    ($($name:literal: $function:path),*) => {$(
        global_asm!(
            concat!(".globl ", $name),
            concat!(".hidden ", $name),
            concat!($name, ": jmp {}"),
            sym $function
        );
    )*};
}

stand_in!("stat64": stat::<4>, "fstat64": stat::<5>, "lstat64": stat::<6>, "_dl_find_object": find_object);

unsafe extern "C" fn stat<const SYSTEM_CALL: i64>(file: usize, status: usize) -> c_int {
    // SAFETY: on x86-64, the function's arguments and structure are the system call's.
    unsafe { sys::syscall(SYSTEM_CALL, file, status) as c_int }
}

/// `found` is the start of `struct dl_find_object`, of which the unwinder reads the fifth word.
extern "C" fn find_object(address: usize, found: &mut [usize; 5]) -> c_int {
    const PT_GNU_EH_FRAME: u32 = 0x6474_e550;
    if let Some(real) = super::loader::find_object() {
        // SAFETY: the unwinder has passed the whole structure.
        return unsafe { real(address, found) };
    }
    let is_found = sys::any_loaded_object(|object| {
        let addresses = object.addresses();
        let frames = object.headers().iter().find(|header| header.kind == PT_GNU_EH_FRAME);
        *found =
            [0, addresses.start, addresses.end, 0, frames.map_or(0, |it| object.base + it.address)];
        addresses.contains(&address)
    });
    if is_found { 0 } else { -1 }
}
