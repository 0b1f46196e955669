//! The sizes past which an input is refused. `docs/inputs.md` states them.

use std::io;

/// The longest row, line or JSON record. Kernel names reach some kilobytes.
pub const MAX_RECORD_BYTES: usize = 16 << 20;
/// How deep JSON may be nested, as in `serde_json`. Recordings reach 10.
pub const MAX_NESTING: usize = 128;
/// The most CPUs and GPUs that a run may have.
pub const MAX_AGENTS: usize = 4096;
/// How many times its size compressed data may unpack to. Recordings reach 40, and gzip 1032.
const MAX_RATIO: u64 = 500;
/// So much may be unpacked at any ratio.
const ALWAYS_UNPACKED: u64 = 64 << 20;

pub fn too_long(what: &str) -> io::Error {
    io::Error::other(format!("{what} is longer than the limit of {} MB", MAX_RECORD_BYTES >> 20))
}

/// Checks what has been unpacked so far, so that a refusal comes early.
pub fn check_unpacked(packed: u64, unpacked: u64) -> io::Result<()> {
    if unpacked > ALWAYS_UNPACKED && unpacked / MAX_RATIO > packed {
        let cause = format!("it unpacks to more than the limit of {MAX_RATIO} times its size");
        return Err(io::Error::other(cause));
    }
    Ok(())
}
