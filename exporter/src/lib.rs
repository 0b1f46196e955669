//! The sinks of rocspan: Perfetto files, OpenTelemetry spans, and rocprofv3's CSV and JSON.

pub mod busy;
pub mod filter;
pub mod keeping;
pub mod kernel_name;
pub mod metrics;
pub mod naming;
pub mod otlp;
pub mod output_file;
pub mod perfetto;
mod range_text;
pub mod rocprofv3;
pub mod stalls;
pub mod summary;
pub mod viewer;

/// The settings of a property test that tries the same cases each time.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
