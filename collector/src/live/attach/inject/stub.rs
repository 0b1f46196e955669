//! The code that is copied into the process, and its page of data.
//!
//! ```c
//! void start(struct data *d) {          // on the stopped thread
//!     int before = errno;
//!     d->status = pthread_create(&d->thread, NULL, load, d);
//!     errno = before;
//! }
//! void *load(struct data *d) {          // on the new one
//!     pthread_detach(pthread_self());
//!     void *probe = dlopen(d->path, RTLD_NOW | RTLD_NODELETE);
//!     void (*listen)(void) = probe ? dlsym(probe, d->entry) : NULL;
//!     if (listen) listen(); else strncpy(d->error, dlerror(), ERROR_BYTES), d->failed = 1;
//! }
//! ```

use std::arch::global_asm;
use std::ffi::CStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::super::LoadFailure;
use super::PAGE;
use super::memory::{Libc, Memory};

/// The functions that the stub calls. Its data begins with their addresses.
pub const FUNCTIONS: [&str; 7] = [
    "__errno_location",
    "pthread_create",
    "pthread_self",
    "pthread_detach",
    "dlopen",
    "dlsym",
    "dlerror",
];
const THREAD: usize = 64;
const STATUS: usize = 72;
const FAILED: usize = 76;
const ENTRY: usize = 80;
const PATH: usize = 128;
const ERROR: usize = 2048;
const ERROR_BYTES: usize = 1024;
const CODE_BYTES: usize = 256;
pub const MAX_PATH_BYTES: usize = ERROR - PATH;

global_asm!(
    ".pushsection .rodata.rocspan_stub, \"a\"",
    ".globl rocspan_stub",
    ".hidden rocspan_stub",
    "rocspan_stub:",
    "push rbx; push r12; push r13",
    "mov rbx, rdi",
    "call [rbx]",
    "mov r12, rax; mov r13d, [rax]",
    "lea rdi, [rbx + {THREAD}]; xor esi, esi; lea rdx, [rip + 2f]; mov rcx, rbx",
    "call [rbx + 8]",
    "mov [rbx + {STATUS}], eax; mov [r12], r13d",
    "pop r13; pop r12; pop rbx",
    "ret",
    "2: endbr64",
    "push rbx; mov rbx, rdi",
    "call [rbx + 16]",
    "mov rdi, rax; call [rbx + 24]",
    "lea rdi, [rbx + {PATH}]; mov esi, {FLAGS}; call [rbx + 32]",
    "test rax, rax; jz 3f",
    "mov rdi, rax; lea rsi, [rbx + {ENTRY}]; call [rbx + 40]",
    "test rax, rax; jz 3f",
    "pop rbx; jmp rax",
    "3: call [rbx + 48]",
    "xor ecx, ecx; test rax, rax; jz 5f",
    "4: mov dl, [rax + rcx]; mov [rbx + rcx + {ERROR}], dl",
    "test dl, dl; jz 5f",
    "inc ecx; cmp ecx, {ERROR_BYTES}; jb 4b",
    "5: mov byte ptr [rbx + {FAILED}], 1",
    "pop rbx; ret",
    ".org rocspan_stub + {CODE_BYTES}",
    ".popsection",
    THREAD = const THREAD,
    STATUS = const STATUS,
    FAILED = const FAILED,
    ENTRY = const ENTRY,
    PATH = const PATH,
    ERROR = const ERROR,
    ERROR_BYTES = const ERROR_BYTES,
    CODE_BYTES = const CODE_BYTES,
    FLAGS = const libc::RTLD_NOW | libc::RTLD_NODELETE,
);

// SAFETY: the assembly above defines it with this size, as read-only data that never runs here.
unsafe extern "C" {
    safe static rocspan_stub: [u8; CODE_BYTES];
}

pub fn code() -> &'static [u8] {
    &rocspan_stub
}

/// The path must be shorter than [`MAX_PATH_BYTES`].
pub fn data(libc: &Libc, path: &Path) -> Vec<u8> {
    let mut data: Vec<u8> = libc.for_stub.iter().flat_map(|at| at.to_le_bytes()).collect();
    for (offset, text) in [(ENTRY, &b"rocspan_listen"[..]), (PATH, path.as_os_str().as_bytes())] {
        data.resize(offset, 0);
        data.extend(text);
    }
    data
}

/// What has gone wrong so far for the stub with the data at this address.
pub fn failure(memory: &Memory, address: u64) -> io::Result<Option<LoadFailure>> {
    let data = memory.read(address, PAGE)?;
    let error = CStr::from_bytes_until_nul(&data[ERROR..]).unwrap_or_default();
    Ok(match (data[STATUS], data[FAILED]) {
        (0, 0) => None,
        (0, _) => Some(LoadFailure::Loader(error.to_string_lossy().into())),
        (code, _) => Some(LoadFailure::Thread(io::Error::from_raw_os_error(code.into()))),
    })
}
