//! What every reader builds on: the importer that takes its events, and the parsing that they share.
//! Nothing here knows a reader, or what `merge` does with the events.

pub mod activity;
pub mod collectives;
pub mod content;
pub mod conventions;
pub mod coverage;
pub mod error;
pub mod format;
pub mod graphs;
pub mod importer;
pub mod json;
pub mod limits;
pub mod number;
pub mod order;
pub mod pieces;
pub mod requests;

pub use error::InputError;

/// Is told now and then how much of a job is done, from 0 to 1.
pub type Progress<'a> = &'a dyn Fn(f64);
