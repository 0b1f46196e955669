//! Recordings as a source of records.
//!
//! Files are in no useful order, so they are read whole into temporary files, and then played in
//! the order that the correlator needs. Bad input thus shows before a sink has seen anything.
//!
//! ```
//! use rocspan_collector::record::Record;
//! use rocspan_collector::recording::Inputs;
//!
//! let recording = Inputs::find(&["../examples/recording"])?.read(&|_| {})?;
//! let mut records: Vec<Record> = Vec::new();
//! let played = recording.play(&mut records, &|_| {})?;
//! assert_eq!(played.account.kernels, 36);
//! # Ok::<(), rocspan_collector::sink::SinkError>(())
//! ```

mod agent;
mod att;
mod clock;
mod content;
mod csv;
mod error;
mod format;
mod inputs;
mod intake;
mod job;
mod json;
mod kineto;
mod limits;
mod number;
mod order;
mod pftrace;
mod play;
mod requests;
mod rocpd;
mod rocprofv3_json;
mod roctracer;
mod rpd;
mod twins;
mod vocabulary;

pub use error::InputError;
pub use inputs::Inputs;
pub use play::{Played, Recording};

/// Is told now and then how much of a job is done, from 0 to 1.
pub type Progress<'a> = &'a dyn Fn(f64);
