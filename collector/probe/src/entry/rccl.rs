//! Takes the place of RCCL's functions.
//!
//! Code that is linked with RCCL calls the exports, and `dlsym` gives stand-ins, each of which is
//! tied to the function that was found. A call that is not for RCCL, or not the thread's outermost,
//! jumps on with its registers and its stack as they were.

use std::arch::naked_asm;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use rocspan_wire::functions::rccl_index;

use crate::base::libraries::{Dlsym, next_symbol, real_dlsym};
use crate::base::{guard, sys};
use crate::sources::rccl::binding::{self, Target};
use crate::sources::rccl::functions::{self, ID_WORDS, REGISTERS};
use crate::sources::rccl::{self, addresses};

const EXPORTS: usize = rccl_index("");
/// Enough for four copies of RCCL. Calls through further ones are not traced.
const STAND_INS: usize = 4 * EXPORTS;
const STAND_IN_BYTES: usize = 16;

/// What each stand-in is for: a place in the table of functions, and a definition.
static TIED: [OnceLock<(usize, Target)>; STAND_INS] = [const { OnceLock::new() }; STAND_INS];

thread_local! {
    /// The frame of the call that is being followed, and where that went.
    static OUTER: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

macro_rules! export {
    ($($name:ident)*) => {
        $(
            #[unsafe(naked)]
            #[cfg_attr(shared_library, unsafe(no_mangle))]
            unsafe extern "C" fn $name() {
                naked_asm!(
                    "endbr64",
                    "mov r11d, {place}",
                    "jmp {pass}",
                    place = const rccl_index(stringify!($name)),
                    pass = sym pass,
                )
            }
        )*

        /// Each name with its address, in the order of the table.
        fn exports() -> [(&'static CStr, usize); EXPORTS] {
            let mut all = [(c"", 0); EXPORTS];
            $(
                let name = const { c_string(concat!(stringify!($name), "\0")) };
                all[const { rccl_index(stringify!($name)) }] = (name, $name as *const () as usize);
            )*
            const { assert!([$(stringify!($name)),*].len() == EXPORTS) };
            all
        }
    };
}

const fn c_string(text: &str) -> &CStr {
    match CStr::from_bytes_with_nul(text.as_bytes()) {
        Ok(text) => text,
        Err(_) => c"",
    }
}

export! {
    ncclAllGather ncclAllReduce ncclAllReduceWithBias ncclAllToAll ncclAllToAllv ncclAlltoAll
    ncclAlltoAllv ncclBcast ncclBroadcast ncclGather ncclReduce ncclReduceScatter ncclScatter
    ncclSend ncclRecv ncclGroupStart ncclGroupEnd ncclGroupSimulateEnd ncclCommInitRank
    ncclCommInitRankConfig ncclCommInitRankScalable ncclCommInitAll ncclCommSplit ncclCommShrink
    ncclCommFinalize ncclCommDestroy ncclCommAbort ncclCommRegister ncclCommDeregister ncclMemAlloc
    ncclMemFree
}

/// All stand-ins, one after another. They are numbered after the exports.
#[unsafe(naked)]
unsafe extern "C" fn stand_ins() {
    naked_asm!(
        ".set .Lrocspan_stand_in, {first}",
        ".rept {count}",
        "endbr64",
        ".byte 0x41, 0xbb; .long .Lrocspan_stand_in", // mov r11d
        ".byte 0xe9; .long {pass} - . - 4",           // jmp, in its long form
        "int3",
        ".set .Lrocspan_stand_in, .Lrocspan_stand_in + 1",
        ".endr",
        first = const EXPORTS,
        count = const STAND_INS,
        pass = sym pass,
    )
}

/// The stack while [`pass`] runs, from its top.
#[repr(C)]
struct Frame {
    /// The arguments that a followed call finds on the stack.
    copied: [u64; ID_WORDS],
    registers: [u64; REGISTERS],
    other_registers: [u64; 18],
    frame_pointer: usize,
    caller: usize,
    stack_arguments: [u64; 0],
}

#[repr(C)]
struct Next {
    address: usize,
    /// 1 if [`after`] is to run when that returns.
    is_followed: usize,
}

/// Takes the number of the export or stand-in in `r11`. No frame of Rust's is on the stack while
/// RCCL runs, so an exception or a thread's cancellation passes as it would without the probe.
#[unsafe(naked)]
unsafe extern "C" fn pass() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "sub rsp, 128",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movups [rsp + 16 * \\n], xmm\\n; .endr",
        "push rax; push rax; push r9; push r8; push rcx; push rdx; push rsi; push rdi",
        "sub rsp, 128",
        "mov edi, r11d; mov rsi, rsp",
        "call {before}",
        "mov r11, rax; mov r10, rdx",
        "mov rdi, [rsp + 128]; mov rsi, [rsp + 136]; mov rdx, [rsp + 144]; mov rcx, [rsp + 152]",
        "mov r8, [rsp + 160]; mov r9, [rsp + 168]; mov rax, [rsp + 176]",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movups xmm\\n, [rbp - 128 + 16 * \\n]; .endr",
        "test r10, r10",
        "jnz 2f",
        ".cfi_remember_state; leave; .cfi_def_cfa rsp, 8",
        "jmp r11",
        "2: .cfi_restore_state",
        "call r11",
        "mov [rsp], rax; mov edi, eax",
        "call {after}",
        "mov rax, [rsp]",
        "leave; .cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        before = sym before,
        after = sym after,
    )
}

/// What a call gets if the function exists nowhere else.
extern "C" fn absent() -> c_int {
    rccl::SYSTEM_ERROR
}

unsafe extern "C" fn before(number: u32, frame: *mut Frame) -> Next {
    let outer = OUTER.get();
    // SAFETY: `pass` has made the frame.
    let caller = match (unsafe { (*frame).caller }, outer) {
        // RCCL's function has ended with a jump to this one.
        (caller, Some((_, function))) if is_in_pass(caller) => function,
        (caller, _) => caller,
    };
    let find = || match (number as usize).checked_sub(EXPORTS) {
        Some(stand_in) => TIED[stand_in].get().cloned(),
        None => {
            let place = number as usize;
            Some((place, binding::target_of(place, exports()[place].0, caller)?))
        }
    };
    let Some((place, target)) = guard(find).flatten() else {
        return Next { address: absent as *const () as usize, is_followed: 0 };
    };
    let is_inner = outer.is_some_and(|(outer, _)| frame.addr() < outer);
    let follow = || {
        let rccl = target.rccl.as_ref().filter(|rccl| !is_inner && !rccl.contains(&caller))?;
        let function = functions::get(place)?;
        if outer.is_some() {
            // An exception has left that call.
            after(rccl::SYSTEM_ERROR);
        }
        super::start();
        let mut words = [0; REGISTERS + ID_WORDS];
        // SAFETY: the function is RCCL's, and so has these arguments.
        unsafe {
            let on_stack = (&raw const (*frame).stack_arguments).cast();
            (&mut (*frame).copied)[..function.stack_words]
                .copy_from_slice(sys::slice(on_stack, function.stack_words));
            words[..REGISTERS].copy_from_slice(&(*frame).registers);
            words[REGISTERS..][..function.stack_words]
                .copy_from_slice(sys::slice(on_stack, function.stack_words));
            OUTER.set(Some((frame.addr(), target.address)));
            guard(|| rccl::enter(function, words, rccl));
        }
        Some(())
    };
    Next { address: target.address, is_followed: guard(follow).flatten().is_some().into() }
}

fn is_in_pass(address: usize) -> bool {
    const MORE_THAN_ITS_BYTES: usize = 512;
    address.wrapping_sub(pass as *const () as usize) < MORE_THAN_ITS_BYTES
}

extern "C" fn after(status: c_int) {
    // SAFETY: it is an error, or what the call has returned.
    guard(|| unsafe { rccl::exit(status) });
    OUTER.set(None);
}

#[used]
#[cfg_attr(shared_library, unsafe(link_section = ".init_array"))]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    guard(|| addresses::restore(&exports(), || {}));
}

/// What is to answer this call of `dlsym`, if it asks for one of RCCL's functions.
pub fn lookup(handle: usize, name: &CStr, caller: usize) -> Option<Dlsym> {
    if handle != 0 && handle != sys::RTLD_NEXT {
        // A plug-in is asked for a function before it is used. Any look-up waits for the loader.
        addresses::restore(&exports(), || _ = next_symbol(c"dlsym"));
    }
    place_of(name)?;
    (handle != sys::RTLD_NEXT || binding::is_probe_next(name, caller)).then_some(dlsym_of_rccl)
}

fn place_of(name: &CStr) -> Option<usize> {
    name.to_bytes().starts_with(b"nccl").then_some(())?;
    exports().iter().position(|(ours, _)| *ours == name)
}

#[unsafe(naked)]
unsafe extern "C" fn dlsym_of_rccl(handle: usize, name: *const c_char) -> usize {
    naked_asm!("endbr64", "mov rdx, [rsp]", "jmp {answer}", answer = sym answer)
}

/// The last call of the real `dlsym` leaves `dlerror` as the program expects it.
unsafe extern "C" fn answer(handle: usize, text: *const c_char, caller: usize) -> usize {
    // SAFETY: these are the program's arguments to `dlsym`. "Next" counts from the caller, so that
    // must not be a tail call.
    let (name, real) = unsafe {
        (CStr::from_ptr(text), |handle| std::hint::black_box(real_dlsym()(handle, text)))
    };
    // The probe was linked so that it looks into itself first.
    let program = || {
        // SAFETY: null opens the program itself.
        unsafe { sys::dlopen(std::ptr::null(), sys::RTLD_LAZY) }
    };
    let first = match handle {
        0 => real(program()),
        sys::RTLD_NEXT => binding::is_probe as *const () as usize,
        handle => real(handle),
    };
    if first == 0 && handle != 0 {
        return 0;
    }
    let find = || {
        let local = || binding::local(name, caller).filter(|_| handle == 0);
        let found = match first {
            0 => local(),
            first if binding::is_probe(first) => binding::global(name).or_else(local),
            first => Some(first),
        }?;
        Some(stand_in(name, found, caller).unwrap_or(found))
    };
    match guard(find) {
        Some(Some(found)) => {
            sys::dlerror();
            found
        }
        _ => real(sys::RTLD_NEXT),
    }
}

fn stand_in(name: &CStr, address: usize, caller: usize) -> Option<usize> {
    let (place, target) = (place_of(name)?, binding::target_at(name, address));
    target.rccl.as_ref().filter(|rccl| !rccl.contains(&caller))?;
    let is_it = |tied: &OnceLock<(usize, Target)>| {
        let (known, theirs) = tied.get_or_init(|| (place, target.clone()));
        (*known, theirs.address, &theirs.rccl) == (place, address, &target.rccl)
    };
    Some(stand_ins as *const () as usize + TIED.iter().position(is_it)? * STAND_IN_BYTES)
}
