//! Metrics over every record, pushed as OTLP or served to Prometheus.
//!
//! ```
//! use rocspan::metrics::{Metrics, MetricsSink, Options};
//! use rocspan::recording::Recording;
//!
//! let metrics = Metrics::new(Options::default());
//! let mut sink = MetricsSink::new(metrics.clone());
//! Recording::open(&["../examples/recording"])?.play(&mut sink)?;
//! assert!(metrics.text().contains("rocm_gpu_busy_seconds_total{"));
//! # Ok::<(), rocspan::sink::SinkError>(())
//! ```

mod catalogue;
mod collectives;
mod exposition;
mod gpu_id;
mod histogram;
pub(crate) mod http_server;
mod labels;
mod meter;
mod names;
mod owners;
mod pending;
mod points;
mod process;
mod push;
mod readings;
mod series;
mod server;
mod sink;
mod steps;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

pub use histogram::Buckets;
use meter::Meter;
pub use push::{MetricsRequest, Pusher};
pub use server::Server;
pub use sink::MetricsSink;

use crate::otlp::{Backlog, Observer};

/// What is measured.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The records come as they happen, from this host. The processes of one rank then share their
    /// series; those of a recording each have their own.
    pub live: bool,
    /// The live records are those of many jobs and users. The node is then named by rocspan's own
    /// environment, and a process that names no job or pod has series of its own.
    pub whole_node: bool,
    /// How many of a rank's kernel names get series of their own, and how many of its range names.
    pub max_names: usize,
    /// Those of the histograms.
    pub buckets: Buckets,
}

impl Default for Options {
    fn default() -> Self {
        Self { live: false, whole_node: false, max_names: 30, buckets: Buckets::default() }
    }
}

/// The current values. Clones share them.
#[derive(Clone)]
pub struct Metrics(Arc<Mutex<Meter>>);

impl Metrics {
    /// With nothing counted yet.
    pub fn new(options: Options) -> Self {
        Self(Arc::new(Mutex::new(Meter::new(options))))
    }

    /// Gives the histograms exemplars. The sink that takes this must get each record after the
    /// [`MetricsSink`] does.
    pub fn observer(&self) -> Observer {
        let metrics = self.clone();
        Box::new(move |record, trace, span| metrics.meter().add_exemplar(record, trace, span))
    }

    /// Also reports on the queue of a signal, such as `traces`.
    pub fn watch(&self, signal: &str, backlog: Backlog) {
        self.meter().queues.push((signal.into(), backlog));
    }

    /// The values in Prometheus's text format.
    pub fn text(&self) -> String {
        exposition::text::render(&self.meter().current(Instant::now()), exposition::Format::Text)
    }

    fn meter(&self) -> MutexGuard<'_, Meter> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
