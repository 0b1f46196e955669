//! The work that a self-test gives the first GPU: fills, copies and a graph, timed by HIP's events.

use std::path::Path;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::hip::{Hip, Word};

/// The kinds of work, in the order in which each round has them.
pub const KINDS: [&str; 3] = ["Fills", "Copies", "Graph"];
/// How many operations lie between two events.
pub const OPERATIONS: usize = 16;
pub const ROUNDS: usize = 5;
const BYTES: usize = 8 << 20;
/// How many small fills show what a launch costs.
const LAUNCHES: u32 = 1000;
const HOST_TO_DEVICE: Word = 1;
const CAPTURE_GLOBAL: Word = 0;

/// What the child prints. Times are nanoseconds.
#[derive(Debug, Serialize, Deserialize)]
pub struct Measured {
    /// Between each pair of events.
    pub between_events: Vec<f64>,
    /// For one small fill in the best round: in its call, and until the GPU is done with it.
    pub launch: f64,
    pub launch_and_run: f64,
}

pub fn run(library: &Path) -> anyhow::Result<Measured> {
    let hip = Hip::start(library)?;
    let stream = hip.make(c"hipStreamCreate", &[])?;
    let (device, host) = (hip.make(c"hipMalloc", &[BYTES])?, hip.make(c"hipHostMalloc", &[BYTES])?);
    let (start, stop) = (hip.make(c"hipEventCreate", &[])?, hip.make(c"hipEventCreate", &[])?);
    let (fill, copy) = (hip.function(c"hipMemsetAsync")?, hip.function(c"hipMemcpyAsync")?);
    let fills = |count| (0..count).try_for_each(|value| fill(&[device, value, BYTES, stream]));
    let copies =
        |count| (0..count).try_for_each(|_| copy(&[device, host, BYTES, HOST_TO_DEVICE, stream]));

    let mut graph: Word = 0;
    hip.call(c"hipStreamBeginCapture", &[stream, CAPTURE_GLOBAL])?;
    // The events around a graph also time waits for the host, which on a busy machine are longer
    // than fills alone.
    fills(OPERATIONS / 2)?;
    copies(OPERATIONS / 2)?;
    hip.call(c"hipStreamEndCapture", &[stream, (&raw mut graph).expose_provenance()])?;
    let graph = hip.make(c"hipGraphInstantiate", &[graph])?;
    let replay = || hip.call(c"hipGraphLaunch", &[graph, stream]);

    let mut measured =
        Measured { between_events: Vec::new(), launch: f64::MAX, launch_and_run: f64::MAX };
    for _ in 0..ROUNDS {
        for work in [&(|| fills(OPERATIONS)) as &dyn Fn() -> _, &|| copies(OPERATIONS), &replay] {
            hip.call(c"hipEventRecord", &[start, stream])?;
            work()?;
            hip.call(c"hipEventRecord", &[stop, stream])?;
            hip.call(c"hipEventSynchronize", &[stop])?;
            let milliseconds =
                f32::from_bits(hip.make(c"hipEventElapsedTime", &[start, stop])? as u32);
            measured.between_events.push(f64::from(milliseconds) * 1e6);
        }
        let began = Instant::now();
        let each = || (began.elapsed() / LAUNCHES).as_nanos() as f64;
        (0..LAUNCHES).try_for_each(|_| fill(&[device, 0, 64, stream]))?;
        measured.launch = measured.launch.min(each());
        hip.call(c"hipStreamSynchronize", &[stream])?;
        measured.launch_and_run = measured.launch_and_run.min(each());
    }
    Ok(measured)
}
