//! Turns HIP, HSA and ROCTx calls and GPU work into records, joins them by correlation ID, and
//! feeds them to sinks.

pub mod classify;
pub mod correlate;
pub mod excerpt;
pub mod identity;
pub mod live;
pub mod record;
pub mod recording;
pub mod rocprofv3;
pub mod sink;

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
