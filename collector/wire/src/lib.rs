//! What the probe in a traced program and the collector outside it agree on.
//!
//! A [`segment`] of shared memory holds a [`ring`] for each thread, and rings carry [`records`].
//! A dormant probe is woken at its [`mailbox`]. Nothing here is kept compatible: sides whose
//! layouts differ refuse each other.

pub mod capture;
pub mod choice;
pub mod functions;
mod layout;
#[allow(unsafe_code)]
pub mod mailbox;
#[allow(unsafe_code)]
pub mod records;
#[allow(unsafe_code)]
pub mod ring;
pub mod roles;
pub mod sdk;
#[allow(unsafe_code)]
pub mod segment;
#[allow(unsafe_code)]
mod sys;

pub use sys::now;
