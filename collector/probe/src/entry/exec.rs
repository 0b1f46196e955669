//! Follows the program into a child that it gives an environment without the probe.
//!
//! The child gets further entries at the end of that environment. The loader takes the last
//! `LD_PRELOAD` that it finds. The child's probe then removes those entries, so the child sees just
//! the environment that it was given.
//!
//! These functions run between `vfork` and `exec`, so they neither allocate nor lock.

use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute;
use std::ptr;
use std::sync::OnceLock;

use crate::base::inherited::{self, InlineString, PRELOAD, SESSION, probe_in};
use crate::base::{libraries, sys};

type Text = *const c_char;
type List = *const Text;
type Exec = unsafe extern "C" fn(Text, List, List) -> c_int;
type Spawn = unsafe extern "C" fn(usize, Text, usize, usize, List, List) -> c_int;

/// The first of the entries that were added.
const MARKER: &CStr = c"ROCSPAN_ADDED=1";
/// AddressSanitizer refuses to start unless it is the first library.
const ASAN: &CStr = c"ASAN_OPTIONS=verify_asan_link_order=0";
/// A larger environment is passed on as it is.
const MAX_ENTRIES: usize = 2048;
const R_OK: c_int = 4;

/// The C library's functions, and the probe's file.
struct Next {
    own_path: &'static CStr,
    execve: Exec,
    execvpe: Exec,
    fexecve: Exec,
    posix_spawn: Spawn,
    posix_spawnp: Spawn,
}

fn next() -> &'static Next {
    static NEXT: OnceLock<Next> = OnceLock::new();
    let find = |name| libraries::next_symbol(name).unwrap_or_else(|| std::process::abort());
    // SAFETY: every glibc has these functions, with these types. `fexecve` takes its descriptor in
    // the register of a path.
    NEXT.get_or_init(|| unsafe {
        Next {
            own_path: libraries::probe_path(),
            execve: transmute::<usize, Exec>(find(c"execve")),
            execvpe: transmute::<usize, Exec>(find(c"execvpe")),
            fexecve: transmute::<usize, Exec>(find(c"fexecve")),
            posix_spawn: transmute::<usize, Spawn>(find(c"posix_spawn")),
            posix_spawnp: transmute::<usize, Spawn>(find(c"posix_spawnp")),
        }
    })
}

/// For the probe's constructor, once it has read the environment.
pub fn prepare() {
    next();
    // SAFETY: the program has no thread of its own yet. The array gets shorter as under `unsetenv`.
    unsafe {
        let (list, count) = (sys::environ, entries(sys::environ).len());
        let (mut added, mut kept) = (Added::default(), 0);
        for at in 0..count {
            let entry = list.add(at).read();
            if !added.includes(CStr::from_ptr(entry)) {
                list.add(kept).write(entry);
                kept += 1;
            }
        }
        (kept..count).for_each(|at| list.add(at).write(ptr::null()));
    }
}

/// Picks the entries that were added out of an environment. A library's constructor, or a launcher
/// that cannot load the probe, may have put others after them.
#[derive(Default)]
struct Added {
    /// Those that are still to come.
    expected: &'static [&'static [u8]],
}

impl Added {
    fn includes(&mut self, entry: &CStr) -> bool {
        const AFTER_MARKER: [&[u8]; 3] = [PRELOAD.to_bytes(), SESSION.to_bytes(), ASAN.to_bytes()];
        let is_named = |name: &&[u8]| {
            entry.to_bytes().strip_prefix(*name).is_some_and(|rest| matches!(rest, [] | [b'=', ..]))
        };
        if entry == MARKER {
            self.expected = &AFTER_MARKER;
            return true;
        }
        let found = self.expected.iter().position(is_named);
        found.inspect(|at| self.expected = &self.expected[at + 1..]).is_some()
    }
}

/// # Safety
/// `list` must be null, or an array of C strings that ends in null.
unsafe fn entries<'a>(list: List) -> &'a [Text] {
    // SAFETY: the caller's promise.
    unsafe {
        let count =
            (0..).take_while(|&at| !list.is_null() && !list.add(at).read().is_null()).count();
        sys::slice(list, count)
    }
}

/// Calls `start` with this environment, or with one that has the probe and the session too.
///
/// # Safety
/// As for [`entries`].
unsafe fn with_probe(environment: List, start: impl FnOnce(List) -> c_int) -> c_int {
    // SAFETY: the caller's promise.
    let all = unsafe { entries(environment) };
    let value = |name: &CStr| {
        // SAFETY: as above.
        let texts = all.iter().map(|&entry| unsafe { CStr::from_ptr(entry) }.to_bytes());
        texts.rev().find_map(|text| text.strip_prefix(name.to_bytes())?.strip_prefix(b"="))
    };
    let (ours, preload, session) =
        (inherited::get(), value(PRELOAD).unwrap_or_default(), value(SESSION));
    let is_traced = !ours.session.as_bytes().is_empty() && !ours.probe.as_bytes().is_empty();
    // An empty session says that the child is not to be traced.
    let is_settled = session.is_some_and(|it| it.is_empty() || probe_in(preload).is_some());
    if !is_traced || is_settled || all.len() > MAX_ENTRIES || !can_load_probe() {
        return start(environment);
    }
    with_added(all, preload, start)
}

/// After a `chroot`, the loader would complain that it cannot.
fn can_load_probe() -> bool {
    // SAFETY: it is a C string.
    unsafe { sys::access(next().own_path.as_ptr(), R_OK) == 0 }
}

/// Not inlined, so that only a child that needs it takes this much of the stack.
#[inline(never)]
fn with_added(given: &[Text], preload: &[u8], start: impl FnOnce(List) -> c_int) -> c_int {
    let ours = inherited::get();
    let probe = if probe_in(preload).is_some() { &[] } else { ours.probe.as_bytes() };
    let preload = InlineString::<4096>::of(&[PRELOAD.to_bytes(), b"=", preload, b":", probe]);
    let session = InlineString::<96>::of(&[SESSION.to_bytes(), b"=", ours.session.as_bytes()]);
    let added = [MARKER.as_ptr(), preload.as_ptr(), session.as_ptr(), ASAN.as_ptr()];
    let mut all = [ptr::null(); MAX_ENTRIES + 5];
    all.iter_mut().zip(given.iter().chain(&added)).for_each(|(to, from)| *to = *from);
    start(all.as_ptr())
}

macro_rules! stand_ins {
    ($($name:ident($($argument:ident: $type:ty),*) = $next:ident with $environment:tt;)*) => {$(
        stand_ins!(@ $name($($argument: $type),*) $next $environment);
    )*};
    (@ $name:ident($($argument:ident: $type:ty),*) $next:ident given) => {
        #[cfg_attr(shared_library, unsafe(no_mangle))]
        unsafe extern "C" fn $name($($argument: $type,)* environment: List) -> c_int {
            // SAFETY: these are the program's arguments to that function.
            unsafe { with_probe(environment, |environment| (next().$next)($($argument,)* environment)) }
        }
    };
    (@ $name:ident($($argument:ident: $type:ty),*) $next:ident own) => {
        #[cfg_attr(shared_library, unsafe(no_mangle))]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            // SAFETY: this is what the C library does.
            unsafe { $next($($argument,)* sys::environ) }
        }
    };
}

stand_ins! {
    execve(path: Text, arguments: List) = execve with given;
    execvpe(file: Text, arguments: List) = execvpe with given;
    fexecve(descriptor: Text, arguments: List) = fexecve with given;
    execv(path: Text, arguments: List) = execve with own;
    execvp(file: Text, arguments: List) = execvpe with own;
    posix_spawn(pid: usize, path: Text, actions: usize, attributes: usize, arguments: List) = posix_spawn with given;
    posix_spawnp(pid: usize, file: Text, actions: usize, attributes: usize, arguments: List) = posix_spawnp with given;
}

/// Does what [`ASAN`] does, for a child that has `ASAN_OPTIONS` of its own.
#[cfg_attr(shared_library, unsafe(no_mangle))]
extern "C" fn __asan_default_options() -> Text {
    ASAN.as_ptr().wrapping_add("ASAN_OPTIONS=".len())
}
