//! Finds the process's interpreter, and makes sure that it is one whose layout is known.

use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, fence};

use super::layouts::{LAYOUTS, Layout, OBJECT_TYPE, TYPE_BYTES};
use super::{field, reuse};
use crate::base::libraries::Library;
use crate::base::{loader, output, sys};

/// Null, or leaked. Threads that race may each make one, so that none has to wait.
static FOUND: AtomicPtr<Interpreter> = AtomicPtr::new(ptr::null_mut());
static IS_REFUSED: AtomicBool = AtomicBool::new(false);
/// How many objects had been loaded when there was no interpreter among them.
static ABSENT_AT: AtomicU64 = AtomicU64::new(0);

/// Its functions need no GIL, and work before it has started and after it has ended.
pub struct Interpreter {
    pub layout: &'static Layout,
    /// The address of `PyCode_Type`.
    pub code_type: usize,
    thread_state: extern "C" fn() -> usize,
    is_finalizing: extern "C" fn() -> c_int,
}

impl Interpreter {
    #[inline]
    pub fn get() -> Option<&'static Self> {
        // SAFETY: it is null, or leaked.
        unsafe { FOUND.load(Acquire).as_ref() }.or_else(Self::find)
    }

    /// Whether it has begun to shut down, which follows the program's `atexit` functions.
    #[inline]
    pub fn is_ending(&self) -> bool {
        // What was read before is judged by this answer.
        fence(Acquire);
        (self.is_finalizing)() != 0
    }

    /// `None` if the calling thread runs no Python.
    ///
    /// A shutdown frees the states of other threads under them, though not their frames. It says so
    /// first, so what is read of a state holds if [`is_ending`](Self::is_ending) is false after it.
    #[inline]
    pub fn innermost_frame(&self) -> Option<usize> {
        let checked = |address: usize| (address != 0 && !self.is_ending()).then_some(address);
        let state = checked((self.thread_state)())?;
        // SAFETY: see above.
        unsafe {
            let frame = checked(field(state, self.layout.state_frame))?;
            self.layout.c_frame_frame.map_or(Some(frame), |at| checked(field(frame, at)))
        }
    }

    #[cold]
    fn find() -> Option<&'static Self> {
        static SAID: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
        (!IS_REFUSED.load(Relaxed)).then_some(())?;
        let loads = loader::ask(|changes| Some(changes.loads))?;
        (ABSENT_AT.load(Relaxed) != loads).then_some(())?;
        match loader::ask(|_| Some(Self::among_libraries()))? {
            Some(Ok(found)) => {
                // SAFETY: that is what it is.
                unsafe { reuse::watch(found.code_type) };
                let found = Box::leak(Box::new(found));
                FOUND.store(found, Release);
                return Some(found);
            }
            Some(Err(what)) => {
                IS_REFUSED.store(true, Relaxed);
                let [first, .., last] = &LAYOUTS;
                let (first, last) = (first.minor, last.minor);
                let text = format!(
                    "the stacks of {what} are not read: `--stacks python` knows the usual builds \
                     of CPython 3.{first} to 3.{last}"
                );
                output::note_once(&SAID[0], &text);
            }
            None => {
                ABSENT_AT.store(loads, Relaxed);
                let text = "some work has no stack, because its process had loaded no Python: \
                            `--stacks native` gives C and C++ frames";
                output::note_once(&SAID[1], text);
            }
        }
        None
    }

    /// The error says what it is instead.
    fn among_libraries() -> Option<Result<Self, String>> {
        // The program comes first, and has the names of all libraries that were loaded globally.
        let program = Library::find(&[""]).into_iter().take(1);
        program.chain(Library::find(&["libpython3", "libpypy"])).find_map(|library| {
            if library.symbol(c"PyPy_GetVersion").is_some() {
                return Some(Err("PyPy".into()));
            }
            // SAFETY: it has this type, and gives a static text.
            let version = unsafe {
                type GetVersion = extern "C" fn() -> *const c_char;
                sys::text(transmute::<usize, GetVersion>(library.symbol(c"Py_GetVersion")?)())
            };
            let version = String::from_utf8_lossy(version);
            Some(Self::of(&library, version.split(' ').next()?))
        })
    }

    fn of(library: &Library, version: &str) -> Result<Self, String> {
        let symbol = |name: &CStr| library.symbol(name);
        for (name, build) in
            [(c"_Py_DecRefShared", "free-threaded"), (c"_Py_NegativeRefcount", "debug")]
        {
            if symbol(name).is_some() {
                return Err(format!("a {build} build of Python {version}"));
            }
        }
        let layout = layout_of(version).ok_or_else(|| format!("Python {version}"))?;
        let checked = || {
            let (code_type, type_type) = (symbol(c"PyCode_Type")?, symbol(c"PyType_Type")?);
            let thread_state = symbol(c"PyGILState_GetThisThreadState")?;
            let is_finalizing =
                symbol(c"Py_IsFinalizing").or_else(|| symbol(c"_Py_IsFinalizing"))?;
            let Layout { state_frame, frame_previous, frame_code, frame_position, .. } = *layout;
            let owner = layout.frame_owner.unwrap_or(0);
            let known = [state_frame, frame_previous, frame_code, frame_position, owner];
            // SAFETY: a type and the runtime are far larger than these offsets, in any build. The
            // functions have these types.
            unsafe {
                let agrees = match layout.stated_at {
                    Some(places) => {
                        let runtime = symbol(c"_PyRuntime")?;
                        places.map(|at| field::<usize>(runtime, at)) == known
                    }
                    None => true,
                };
                let is_usual = field::<usize>(code_type, OBJECT_TYPE) == type_type
                    && field::<usize>(code_type, TYPE_BYTES) == layout.code_bytes;
                (agrees && is_usual).then(|| Self {
                    layout,
                    code_type,
                    thread_state: transmute::<usize, extern "C" fn() -> usize>(thread_state),
                    is_finalizing: transmute::<usize, extern "C" fn() -> c_int>(is_finalizing),
                })
            }
        };
        checked().ok_or_else(|| format!("an unusual build of Python {version}"))
    }
}

/// Layouts still change between alpha and beta releases, so those have none.
fn layout_of(version: &str) -> Option<&'static Layout> {
    let (minor, patch) = version.strip_prefix("3.")?.split_once('.')?;
    let is_settled = !patch.contains(['a', 'b']);
    LAYOUTS.iter().find(|layout| is_settled && minor.parse() == Ok(layout.minor))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_known_and_settled_versions_have_a_layout() {
        let minor = |version| super::layout_of(version).map(|layout| layout.minor);
        assert_eq!(["3.10.0", "3.12.4+", "3.14.0rc2"].map(minor), [10, 12, 14].map(Some));
        assert_eq!(["3.9.18", "3.15.0", "3.14.0b1", "3.1.4", "2.7.18", ""].map(minor), [None; 6]);
    }
}
