//! The library that rocprofiler-sdk loads as its tool. It only hands over to the probe.
//!
//! The probe cannot export `rocprofiler_configure` itself. It is preloaded everywhere, and a
//! runtime that sees that name loads the SDK, and aborts if there is none.

#![no_std]
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_int, c_void};

const RTLD_LAZY: c_int = 1;
const RTLD_GLOBAL: c_int = 0x100;
const PATH_MAX: usize = 4096;

type Configure = unsafe extern "C" fn(u32, *const c_char, u32, *mut c_void) -> *const c_void;

#[link(name = "dl")]
#[link(name = "c")]
unsafe extern "C" {
    #[cfg(shared_library)]
    safe fn abort() -> !;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<Configure>;
    fn dladdr(address: *const c_void, info: &mut [*const c_char; 4]) -> c_int;
}

/// Looks a function up in the probe, whose path is this library's without the `-sdk`.
fn in_probe(name: &CStr) -> Option<Configure> {
    let (mut info, mut path) = ([core::ptr::null(); 4], [0; PATH_MAX]);
    // SAFETY: on success the first field is this library's path. `path` keeps a NUL at its end.
    unsafe {
        (dladdr(in_probe as *const c_void, &mut info) != 0).then_some(())?;
        let stem = CStr::from_ptr(info[0]).to_bytes().strip_suffix(b"-sdk.so")?;
        let bytes = stem.iter().chain(b".so");
        path.iter_mut().take(PATH_MAX - 1).zip(bytes).for_each(|(to, from)| *to = *from);
        let probe = dlopen(path.as_ptr().cast(), RTLD_LAZY | RTLD_GLOBAL);
        if probe.is_null() { None } else { dlsym(probe, name.as_ptr()) }
    }
}

macro_rules! hand_over {
    ($($name:ident => $to:literal),*) => {$(
        #[cfg_attr(shared_library, unsafe(no_mangle))]
        #[cfg_attr(not(shared_library), allow(dead_code))]
        unsafe extern "C" fn $name(
            version: u32,
            text: *const c_char,
            priority: u32,
            client: *mut c_void,
        ) -> *const c_void {
            // SAFETY: the probe's function takes what the SDK has passed.
            let call = |configure: Configure| unsafe { configure(version, text, priority, client) };
            in_probe($to).map_or(core::ptr::null(), call)
        }
    )*};
}

hand_over!(
    rocprofiler_configure => c"rocspan_configure",
    rocprofiler_configure_attach => c"rocspan_configure_attach"
);

/// Nothing here can panic.
#[cfg(shared_library)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}
