//! rocprofv3's CSV and JSON files. [`Rocprofv3Sink`] writes them with its names, columns and shapes,
//! and [`Recording`](crate::recording::Recording) reads them.
//!
//! ```
//! use rocspan_formats::naming::{Placing, Template};
//! use rocspan_formats::rocprofv3::{Formats, Rocprofv3Sink};
//! use rocspan_formats::recording::Recording;
//! use rocspan_collector::sink::Sink;
//!
//! let folder = tempfile::tempdir()?;
//! let name = Template::new(&folder.path().join("app"), &[]);
//! let formats = Formats { csv: true, json: false };
//! let mut sink = Box::new(Rocprofv3Sink::new(name, formats, Placing::AtOnce)?);
//! Recording::open(&["../../examples/recording"])?.play(&mut *sink)?;
//! sink.finish()?;
//! assert!(folder.path().join("app_kernel_trace.csv").exists());
//! # Ok::<(), rocspan_collector::sink::SinkError>(())
//! ```

pub(crate) mod agent;
pub(crate) mod agents;
pub(crate) mod category;
pub(crate) mod cells;
pub(crate) mod csv;
pub(crate) mod doubts;
pub(crate) mod files;
pub(crate) mod json;
mod names;
pub(crate) mod rows;
mod sink;
mod spool;
mod stats;
mod style;
pub(crate) mod tables;
pub(crate) mod vocabulary;

use std::path::Path;

use csv::write::Tables;
pub use files::with_ending;
pub use names::{Names, Shown};
pub use sink::{Formats, Rocprofv3Sink};
pub use stats::{Statistics, TimeUnit};
pub(crate) use style::truncated_descriptor;
pub use style::{AgentIndex, NameForm, Style};
pub use tables::{DATABASE_ENDING, PERFETTO_ENDING};

/// Whether a file of the set whose names start with `prefix` is there.
pub fn is_taken(prefix: &Path) -> bool {
    let results = [tables::JSON_ENDING, PERFETTO_ENDING, DATABASE_ENDING]
        .map(|ending| with_ending(prefix, ending));
    let tables = Tables::paths(prefix).into_iter().chain(stats::paths(prefix));
    results.into_iter().chain(tables).any(|path| path.symlink_metadata().is_ok())
}
