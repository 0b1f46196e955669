//! Recordings as a source of records.
//!
//! Files are in no useful order, so they are read whole into temporary files, and then played in
//! the order that the correlator needs. Bad input thus shows before a sink has seen anything.
//!
//! ```
//! use rocspan_collector::record::Record;
//! use rocspan_formats::recording::Inputs;
//!
//! let recording = Inputs::find(&["../../examples/recording"])?.read(&|_| {})?;
//! let mut records: Vec<Record> = Vec::new();
//! let played = recording.play(&mut records, &|_| {})?;
//! assert_eq!(played.account.kernels, 36);
//! # Ok::<(), rocspan_collector::sink::SinkError>(())
//! ```

pub use crate::import::{InputError, Progress};
pub use crate::merge::inputs::Inputs;
pub use crate::merge::play::{Played, Recording};
