//! Recordings as a source of records.
//!
//! Files are in no useful order, so they are read whole into temporary files, and then played in
//! the order that the correlator needs. Bad input thus shows before a sink has seen anything.
//! Our own Perfetto files can do without that: see [`Inputs::streamed`] and [`Inputs::within`].
//!
//! ```
//! use rocspan_collector::record::Record;
//! use rocspan_formats::recording::Recording;
//!
//! let recording = Recording::open(&["../../examples/recording"])?;
//! let mut records: Vec<Record> = Vec::new();
//! let played = recording.play(&mut records)?;
//! assert_eq!(played.account.kernels, 36);
//! # Ok::<(), rocspan_collector::sink::SinkError>(())
//! ```

pub use crate::import::{InputError, Progress};
pub use crate::merge::inputs::Inputs;
pub use crate::merge::play::{PlayError, Played, Recording};
