//! GPU work, memory and agents, through the tables that HSA hands to its tools.
//!
//! `queues` and `packets` see each packet before the GPU does, `copies` sees each copy, and
//! `in_flight` and `borrowed` follow both until they have finished. Where another tool lies between
//! the program and the GPU, `passage`, `beneath` and `markers` find them again behind it.

mod agents;
mod alarm;
pub mod api;
mod beneath;
mod borrowed;
mod callbacks;
mod code;
mod copies;
mod handlers;
mod in_flight;
pub mod late;
mod launch;
mod markers;
mod memory;
mod packet;
mod packets;
mod passage;
mod pending;
mod queues;
pub mod replay;
mod runtime;
mod signal_state;
mod signals;
#[cfg(test)]
mod tests;
pub mod traced;
mod unfinished;
mod unhook;
mod watcher;

pub use agents::describe;
pub use api::{is_active, is_probe_asking};
pub use memory::owner;
pub use runtime::{activate, adopt, hook, note_if_never_hooked, shut_down};
pub use unhook::{describe_if_up, is_drained, sleep, wake};
pub use watcher::collect;
