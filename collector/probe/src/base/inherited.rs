//! What the environment said when the process began.
//!
//! The probe starts only once ROCm is used, and the program may have changed its environment by
//! then. Nothing here allocates or calls the system.

use std::ffi::CStr;
use std::sync::OnceLock;

use super::sys;

pub const SESSION: &CStr = rocspan_wire::segment::VARIABLE;
pub const PRELOAD: &CStr = c"LD_PRELOAD";

/// A C string that is built in place. What does not fit makes it empty.
pub struct InlineString<const BYTES: usize>([u8; BYTES]);

impl<const BYTES: usize> InlineString<BYTES> {
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut bytes = [0; BYTES];
        if parts.iter().map(|part| part.len()).sum::<usize>() < BYTES {
            bytes
                .iter_mut()
                .zip(parts.iter().copied().flatten())
                .for_each(|(to, from)| *to = *from);
        }
        Self(bytes)
    }

    pub fn as_bytes(&self) -> &[u8] {
        sys::until_nul(&self.0)
    }

    pub fn as_ptr(&self) -> *const std::ffi::c_char {
        self.0.as_ptr().cast()
    }
}

pub struct Inherited {
    /// The session's address. It is empty for a dormant probe.
    pub session: InlineString<64>,
    /// The probe's entry in [`PRELOAD`].
    pub probe: InlineString<1024>,
}

pub fn get() -> &'static Inherited {
    static INHERITED: OnceLock<Inherited> = OnceLock::new();
    // SAFETY: the value is copied at once.
    let value = |name: &CStr| unsafe { sys::text(sys::getenv(name.as_ptr())) };
    INHERITED.get_or_init(|| Inherited {
        session: InlineString::of(&[value(SESSION)]),
        probe: InlineString::of(probe_in(value(PRELOAD)).as_slice()),
    })
}

/// The probe among the libraries of a value of [`PRELOAD`].
pub fn probe_in(preload: &[u8]) -> Option<&[u8]> {
    preload.split(|byte| b": ".contains(byte)).find(|library| rocspan_wire::is_probe_path(library))
}
