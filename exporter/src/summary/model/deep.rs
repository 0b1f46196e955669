//! What a summary holds of counters, thread traces and samples.

use serde::Serialize;

/// The readings of one counter.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CounterTotals {
    /// The counter.
    pub name: String,
    /// The kernel that it was read for, or `None` if it was read over time.
    pub kernel: Option<String>,
    /// How many readings there are.
    pub readings: u64,
    /// Their sum.
    pub sum: f64,
    /// Their mean.
    pub mean: f64,
    /// The lowest.
    pub min: f64,
    /// The highest.
    pub max: f64,
}

/// What waves did, in shader cycles.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ThreadTraces {
    /// The waves that were traced.
    pub waves: u64,
    /// The instructions that they ran.
    pub instructions: u64,
    /// The cycles that those took.
    pub cycles: u64,
    /// The part of those in which they were stalled.
    pub stall_cycles: u64,
    /// The same by instruction.
    pub by_instruction: Vec<TracedInstruction>,
}

/// The runs of one instruction.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct TracedInstruction {
    /// Its text.
    pub name: String,
    /// Its source file and line.
    pub source_line: Option<String>,
    /// How often it ran.
    pub hits: u64,
    /// The cycles that it took.
    pub cycles: u64,
    /// The part of those in which it was stalled.
    pub stall_cycles: u64,
}

/// Where waves were when they were sampled.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Samples {
    /// How many samples there are.
    pub count: u64,
    /// Those in which the wave issued its instruction.
    pub issued: u64,
    /// Those in which it did not, by reason.
    pub stall_reasons: Vec<SampleCount>,
    /// All of them, by instruction.
    pub instructions: Vec<SampleCount>,
}

/// The samples that have something in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SampleCount {
    /// What they have in common.
    pub name: String,
    /// How many there are.
    pub samples: u64,
}
