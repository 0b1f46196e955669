//! Finds the libraries that the program has loaded, wherever they came from, and loads none.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::ops::Range;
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
    addresses: Range<usize>,
}

impl Library {
    /// The loaded libraries whose file names begin in one of these ways, in the order of loading.
    pub fn find(prefixes: &[&str]) -> Vec<Self> {
        let mut all = Vec::new();
        sys::any_loaded_object(|object| {
            if is_named(object, prefixes) {
                let tls = object.headers().iter().find(|header| header.kind == sys::PT_TLS);
                let tls = (object.tls_module, tls.map_or(0, |header| header.memory_bytes));
                all.push(Self { path: object.path().into(), tls, addresses: object.addresses() });
            }
            false
        });
        all
    }

    /// Whether [`find`](Self::find) would find any. It allocates nothing.
    pub fn is_any_loaded(prefixes: &[&str]) -> bool {
        sys::any_loaded_object(|object| is_named(object, prefixes))
    }

    pub fn path(&self) -> &Path {
        OsStr::from_bytes(self.path.to_bytes()).as_ref()
    }

    /// What follows `.so.` in its file's real name. The copies in Python wheels have nothing there.
    pub fn version(&self) -> Option<String> {
        let mut resolved = [0; 4096];
        // SAFETY: it writes no more than that. The version of it that we get cannot allocate.
        let is_resolved = unsafe { !sys::realpath(self.path.as_ptr(), &mut resolved).is_null() };
        let file = if is_resolved {
            OsStr::from_bytes(sys::until_nul(&resolved)).as_ref()
        } else {
            self.path()
        };
        Some(file.file_name()?.to_string_lossy().split_once(".so.")?.1.into())
    }

    /// Whether this address is in it.
    pub fn holds(&self, address: usize) -> bool {
        self.addresses.contains(&address)
    }

    /// The address of one of its functions. The library then stays loaded for good.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        // SAFETY: with `RTLD_NOLOAD`, no code runs.
        lookup(unsafe { sys::dlopen(self.path.as_ptr(), sys::RTLD_LAZY | sys::RTLD_NOLOAD) }, name)
    }
}

fn is_named(object: &sys::LoadedObject, prefixes: &[&str]) -> bool {
    let name = object.path().to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

/// The function that would have this name without the probe.
pub fn next_symbol(name: &CStr) -> Option<usize> {
    lookup(sys::RTLD_NEXT, name)
}

/// The file from which the probe was loaded.
pub fn probe_path() -> &'static CStr {
    let mut info = [c"".as_ptr(); 4];
    // SAFETY: it fills in four pointers. The first is to a name that lasts as long as the probe.
    unsafe {
        sys::dladdr(probe_path as *const () as usize, &mut info);
        CStr::from_ptr(info[0])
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
