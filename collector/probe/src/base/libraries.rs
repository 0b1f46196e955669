//! Finds the libraries that the program has loaded, wherever they came from, and loads none.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::sys;

pub type Dlsym = unsafe extern "C" fn(usize, *const c_char) -> usize;

/// A loaded library.
pub struct Library {
    path: CString,
    /// The module ID and size of its thread-local storage.
    pub tls: (usize, usize),
}

impl Library {
    /// The loaded libraries whose file names begin in one of these ways, in the order of loading.
    pub fn find(prefixes: &[&str]) -> Vec<Self> {
        extern "C" fn visit(object: &sys::LoadedObject, _: usize, all: *mut c_void) -> c_int {
            // SAFETY: `all` is the vector below, and the loader describes a loaded object.
            unsafe {
                let headers =
                    std::slice::from_raw_parts(object.headers, object.header_count.into());
                let tls = headers.iter().find(|header| header.kind == sys::PT_TLS);
                (*all.cast::<Vec<Library>>()).push(Library {
                    path: CStr::from_ptr(object.path).into(),
                    tls: (object.tls_module, tls.map_or(0, |header| header.memory_bytes)),
                });
            }
            0
        }
        let mut all = Vec::<Self>::new();
        // SAFETY: `visit` takes this vector.
        unsafe { sys::dl_iterate_phdr(visit, (&raw mut all).cast()) };
        all.retain(|library| {
            let name = library.path().file_name().unwrap_or_default().as_bytes();
            prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
        });
        all
    }

    pub fn path(&self) -> &Path {
        OsStr::from_bytes(self.path.to_bytes()).as_ref()
    }

    /// What follows `.so.` in its file's real name. The copies in Python wheels have nothing there.
    pub fn version(&self) -> Option<String> {
        let file = std::fs::canonicalize(self.path()).unwrap_or_else(|_| self.path().into());
        Some(file.file_name()?.to_string_lossy().split_once(".so.")?.1.into())
    }

    /// Whether this address is in it.
    pub fn holds(&self, address: usize) -> bool {
        let mut info = [std::ptr::null(); 4];
        // SAFETY: the first field is null, or the path of the library that has the address.
        unsafe {
            sys::dladdr(address, &mut info) != 0 && sys::text(info[0]) == self.path.to_bytes()
        }
    }

    /// The address of one of its functions. The library then stays loaded for good.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        // SAFETY: with `RTLD_NOLOAD`, no code runs.
        lookup(unsafe { sys::dlopen(self.path.as_ptr(), sys::RTLD_LAZY | sys::RTLD_NOLOAD) }, name)
    }
}

/// Whether our functions come before the runtimes'.
pub fn probe_is_preloaded() -> bool {
    foremost_probe().is_some()
}

/// The address of `rocspan_join` in the first probe that is preloaded.
pub fn foremost_probe() -> Option<usize> {
    // SAFETY: null opens the program itself.
    lookup(unsafe { sys::dlopen(std::ptr::null(), sys::RTLD_LAZY) }, c"rocspan_join")
}

/// If a function begins with this instruction: the address that its offset stands for, and the
/// address of the next instruction.
///
/// # Safety
/// `function` must be a function's address.
pub unsafe fn first_operand(function: usize, instruction: [u8; 3]) -> Option<(usize, usize)> {
    const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
    // SAFETY: code is readable, and a library's does not end within a few bytes of such a function.
    unsafe {
        let start = function + if *(function as *const [u8; 4]) == ENDBR64 { 4 } else { 0 };
        let [a, b, c, offset @ ..] = *(start as *const [u8; 7]);
        let target = (start + 7).wrapping_add_signed(i32::from_le_bytes(offset) as isize);
        ([a, b, c] == instruction).then_some((target, start + 7))
    }
}

/// The callback that a runtime has now, which it cannot be asked for. `None` if its function for
/// registering one does anything but store it.
///
/// # Safety
/// `register` must be a function's address.
pub unsafe fn registered_callback(register: usize) -> Option<usize> {
    // `mov [rip + offset], rdi; ret`, and `lea rax, [rip + offset]; mov [rax], rdi; ret`
    let forms: [([u8; 3], &[u8]); 2] =
        [([0x48, 0x89, 0x3d], &[0xc3]), ([0x48, 0x8d, 0x05], &[0x48, 0x89, 0x38, 0xc3])];
    // SAFETY: the caller's promise. The function itself writes a pointer there.
    forms.into_iter().find_map(|(first, rest)| unsafe {
        let (slot, next) = first_operand(register, first)?;
        let is_all = std::slice::from_raw_parts(next as *const u8, rest.len()) == rest;
        is_all.then(|| (slot as *const usize).read_volatile())
    })
}

fn lookup(handle: usize, name: &CStr) -> Option<usize> {
    // SAFETY: the handle is one from `dlopen`.
    let address = if handle == 0 { 0 } else { unsafe { real_dlsym()(handle, name.as_ptr()) } };
    if address == 0 {
        sys::dlerror(); // so that the program does not take our failure for its own
    }
    (address != 0).then_some(address)
}

pub fn real_dlsym() -> Dlsym {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: every x86-64 glibc has this version of `dlsym`, with that type.
    unsafe {
        if ADDRESS.load(Relaxed) == 0 {
            let address = sys::dlvsym(sys::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr());
            ADDRESS.store(address, Relaxed);
        }
        std::mem::transmute::<usize, Dlsym>(ADDRESS.load(Relaxed))
    }
}
