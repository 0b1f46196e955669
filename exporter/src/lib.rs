//! The sinks of rocspan: Perfetto files and OpenTelemetry spans.

pub mod busy;
pub mod kernel_name;
pub mod otlp;
pub mod output_file;
pub mod perfetto;

pub use rocspan_collector::classify;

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
