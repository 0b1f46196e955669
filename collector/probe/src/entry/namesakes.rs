//! `OnLoad` and `OnUnload`, the names by which HSA calls its tools.
//!
//! Programs have functions of those names too, and a preloaded probe takes their place. So a call
//! that does not come from HSA goes on to the program's function, with its registers as they were.

use std::arch::naked_asm;
use std::ffi::CStr;

use crate::base::guard;
use crate::base::libraries::{self, Library};
use crate::sources::hsa::api;

macro_rules! export {
    ($name:ident, $text:literal, $ours:path) => {
        #[unsafe(naked)]
        #[cfg_attr(shared_library, unsafe(no_mangle))]
        unsafe extern "C" fn $name() {
            extern "C" fn choose(caller: usize) -> usize {
                let exported = $name as *const () as usize;
                guard(|| namesake($text, exported, caller)).flatten().unwrap_or($ours as *const () as usize)
            }
            naked_asm!(
                "endbr64",
                "push rdi; push rsi; push rdx; push rcx; push r8; push r9; push rax",
                "sub rsp, 128",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movups [rsp + 16 * \\n], xmm\\n; .endr",
                "mov rdi, [rsp + 184]", // the caller
                "call {choose}",
                "mov r11, rax",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movups xmm\\n, [rsp + 16 * \\n]; .endr",
                "add rsp, 128",
                "pop rax; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi",
                "jmp r11",
                choose = sym choose,
            )
        }
    };
}

export!(OnLoad, c"OnLoad", super::hsa::on_load);
export!(OnUnload, c"OnUnload", super::hsa::on_unload);

/// The function that `caller` means by this name, unless that is ours.
fn namesake(name: &CStr, exported: usize, caller: usize) -> Option<usize> {
    if Library::find(&[api::LIBRARY]).iter().any(|hsa| hsa.holds(caller)) {
        return None;
    }
    // A plug-in's own function is not among the global ones.
    let mut all = Library::find(&[""]);
    all.sort_by_key(|library| !library.holds(caller));
    let own =
        |library: &Library| library.symbol(name).filter(|&it| it != exported && library.holds(it));
    libraries::next_symbol(name).or_else(|| all.iter().find_map(own))
}
