//! A signal frame, with which a thread can restore itself after a remote call.
//!
//! The layouts are the kernel's `rt_sigframe` and `_fpx_sw_bytes`.
//!
//! ```text
//! | return address | ucontext | siginfo | extended state | magic | red zone | the thread's stack
//! ```

use std::arch::x86_64::__cpuid_count;

use super::ptrace::Registers;

const RED_ZONE: u64 = 128;
/// Puts the return address 8 bytes off a multiple of 16, where a function expects it.
const HEAD_BYTES: usize = 456;
/// `UC_FP_XSTATE | UC_SIGCONTEXT_SS | UC_STRICT_RESTORE_SS`
const CONTEXT_FLAGS: u64 = 7;
const MAGIC_BEFORE: u32 = 0x4650_5853;
const MAGIC_AFTER: u32 = 0x4650_5845;
const SOFTWARE_BYTES: std::ops::Range<usize> = 464..512;
const HEADER_END: usize = 576;
const X87_AND_SSE: u64 = 3;

pub struct Frame {
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl Frame {
    /// A function that is entered with this on top of its stack returns to `sigreturn`, and that
    /// gives the thread these registers, this state and this mask.
    pub fn new(sigreturn: u64, r: &Registers, state: &[u8], mask: u64) -> Self {
        let state = as_in_frame(state);
        let state_address = (r.rsp - RED_ZONE - state.len() as u64) & !63;
        // The kernel ignores an alternate stack of no size, so the thread keeps the one it has.
        let head = [sigreturn, CONTEXT_FLAGS, 0, 0, 0, 0];
        let general = [
            r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rdi, r.rsi, r.rbp, r.rbx,
            r.rdx, r.rax, r.rcx, r.rsp, r.rip, r.eflags,
        ];
        let rest = [r.cs | r.ss << 48, 0, 0, 0, 0, state_address, 0, 0, 0, 0, 0, 0, 0, 0, mask];
        let words = head.into_iter().chain(general).chain(rest);
        let mut bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        bytes.resize(HEAD_BYTES, 0);
        bytes.extend(state);
        Self { address: state_address - HEAD_BYTES as u64, bytes }
    }
}

/// ptrace gives room for all that the processor has. The kernel refuses a frame with room for more
/// than the thread may use, so the state is described as ending with the last part that is in use.
fn as_in_frame(state: &[u8]) -> Vec<u8> {
    let mut state = state.to_vec();
    state.resize(state.len().max(HEADER_END) + 4, 0);
    let in_use = state[SOFTWARE_BYTES.end..].first_chunk().copied().map_or(0, u64::from_le_bytes);
    let parts = (2..64).filter(|part| in_use >> part & 1 == 1).map(|part| __cpuid_count(0xd, part));
    let size = parts.map(|part| part.ebx + part.eax).max().unwrap_or(HEADER_END as u32);
    let features = in_use | X87_AND_SSE;
    let description = [MAGIC_BEFORE, size + 4, features as u32, (features >> 32) as u32, size];
    let description = description.into_iter().flat_map(u32::to_le_bytes).chain([0; 28]);
    state.splice(SOFTWARE_BYTES, description);
    state[size as usize..][..4].copy_from_slice(&MAGIC_AFTER.to_le_bytes());
    state
}
