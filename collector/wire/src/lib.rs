//! What the probe in a traced program and the collector outside it agree on.
//!
//! A [`segment`] of shared memory holds a [`ring`] for each thread, and rings carry [`records`].
//! A dormant probe is woken at its [`mailbox`], and tells an agent of that with a [`knock`]. A second
//! rocspan gets a copy of a session's trace at its [`outlet`]. Nothing here is kept compatible: sides
//! whose layouts differ refuse each other.

pub mod capture;
pub mod choice;
pub mod collectives;
pub mod escape;
pub mod functions;
pub mod graphs;
pub mod knock;
mod layout;
#[allow(unsafe_code)]
pub mod mailbox;
#[allow(unsafe_code)]
pub mod outlet;
pub mod polls;
#[allow(unsafe_code)]
pub mod records;
#[allow(unsafe_code)]
pub mod ring;
pub mod roles;
pub mod sdk;
#[allow(unsafe_code)]
pub mod segment;
pub mod stacks;
#[allow(unsafe_code)]
mod sys;

pub use sys::now;

/// Whether a library is a probe of any build, by its file's name.
pub fn is_probe_path(path: &[u8]) -> bool {
    path.rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(b"librocspan"))
}
