//! The schema of rocspan's Perfetto files: every category, event name, track name and argument
//! name. The writer and the reader have none of their own. `docs/perfetto.md` is its user's guide.
//!
//! An event's name, times and track, together with its arguments, hold the whole record.
//!
//! - **A new field** is one line in its record's `arguments!` declaration, such as that of `Kernel`
//!   in [`gpu`]. The line serves for writing and reading, and the crate does not compile without it.
//! - **A new kind of record** that is one slice or instant goes into [`simple`], and gets an arm in
//!   `ProcessWriter::write`, which does not compile without it.
//! - [`rocprofv3`] has that tool's words for the same things. A new field needs nothing there.
//! - A change that an older reader would misread raises [`signature::FORMAT_VERSION`]. A new
//!   argument or category does not.

mod argument;
pub mod collectives;
pub mod common;
pub mod derived;
pub mod gpu;
pub mod host;
pub mod info;
pub mod names;
pub mod rocprofv3;
pub mod signature;
pub mod simple;
pub mod stack;
pub mod thread_trace;
pub mod tracks;
pub mod wave_tracks;
