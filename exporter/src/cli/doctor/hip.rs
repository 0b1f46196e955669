//! Bindings: the HIP functions that the self-test calls.

use std::ffi::CStr;
use std::path::Path;

use anyhow::ensure;
use libloading::os::unix::{Library, RTLD_NOW};
use nix::libc::RTLD_NODELETE;

/// A pointer, handle, size or enumerator. On x86-64 each of these is passed in one register.
pub type Word = usize;

pub struct Hip(Library);

impl Hip {
    /// Loads HIP into this process for good, and starts it.
    pub fn start(library: &Path) -> anyhow::Result<Self> {
        // SAFETY: the library is HIP, which may be loaded at any time.
        let hip = Self(unsafe { Library::open(Some(library), RTLD_NOW | RTLD_NODELETE) }?);
        // A HIP that was loaded by name is hooked during its first call, which is not recorded.
        (0..2).try_for_each(|_| hip.make(c"hipGetDeviceCount", &[]).map(drop))?;
        Ok(hip)
    }

    /// Calls a function whose first argument is where it stores its result, and returns that.
    pub fn make(&self, name: &CStr, others: &[Word]) -> anyhow::Result<Word> {
        let mut made: Word = 0;
        self.call(name, &[&[(&raw mut made).expose_provenance()], others].concat())?;
        Ok(made)
    }

    pub fn call(&self, name: &CStr, arguments: &[Word]) -> anyhow::Result<()> {
        self.function(name)?(arguments)
    }

    /// The function, for calling it often. It takes up to six arguments.
    pub fn function<'a>(
        &self,
        name: &'a CStr,
    ) -> anyhow::Result<impl Fn(&[Word]) -> anyhow::Result<()> + use<'a>> {
        type Function = extern "C" fn(Word, Word, Word, Word, Word, Word) -> i32;
        // SAFETY: HIP's functions return a status, and ignore the registers beyond their arguments.
        // The self-test passes only what HIP has given it, and addresses of its own live values.
        let function = unsafe { *self.0.get::<Function>(name)? };
        Ok(move |arguments: &[Word]| {
            let [a, b, c, d, e, f] =
                std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
            let status = function(a, b, c, d, e, f);
            ensure!(status == 0, "{} returned {status}", name.to_string_lossy());
            Ok(())
        })
    }
}
