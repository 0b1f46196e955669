//! What a summary holds of steps.

use serde::{Deserialize, Serialize};

/// One process's steps of one kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steps {
    /// The kind: `step N`.
    pub name: String,
    /// The host's name.
    pub host: Option<String>,
    /// The process's ID.
    pub pid: u32,
    /// The process's rank in its job.
    pub rank: Option<u32>,
    /// How many there were.
    pub count: u64,
    /// The sums over all of them.
    #[serde(flatten)]
    pub total: StepFigures,
    /// The median of each figure.
    pub usual: StepFigures,
    /// The few that took longest.
    #[serde(skip_deserializing)]
    pub slowest: Vec<SlowStep>,
}

/// Where a step's time went. What cannot be known is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepFigures<T = u64> {
    /// Until its work was done, and without its wait for the work of earlier steps.
    pub duration_ns: Option<T>,
    /// The sum of its work's durations, in which overlapping work counts in full.
    pub gpu_ns: Option<T>,
    /// The part of its duration in which a kernel that is no collective ran, or a fill.
    pub compute_ns: Option<T>,
    /// The part of the rest in which a collective ran.
    pub exposed_collective_ns: Option<T>,
    /// The part of the rest in which a copy ran.
    pub exposed_copy_ns: Option<T>,
    /// The rest, if all its work is in the trace.
    pub idle_ns: Option<T>,
    /// The rest, if it is not.
    pub unknown_ns: Option<T>,
}

impl<T> StepFigures<T> {
    /// The figures in the order of their fields.
    pub fn each(self) -> [Option<T>; 7] {
        let Self {
            duration_ns,
            gpu_ns,
            compute_ns,
            exposed_collective_ns,
            exposed_copy_ns,
            idle_ns,
            unknown_ns,
        } = self;
        [
            duration_ns,
            gpu_ns,
            compute_ns,
            exposed_collective_ns,
            exposed_copy_ns,
            idle_ns,
            unknown_ns,
        ]
    }

    /// The parts that add up to the duration, each after what people call it.
    pub fn parts(self) -> impl Iterator<Item = (&'static str, Option<T>)> {
        let names = ["compute", "exposed collectives", "exposed copies", "idle", "unknown"];
        names.into_iter().zip(self.each().into_iter().skip(2))
    }
}

impl<T> From<[Option<T>; 7]> for StepFigures<T> {
    fn from(figures: [Option<T>; 7]) -> Self {
        let [
            duration_ns,
            gpu_ns,
            compute_ns,
            exposed_collective_ns,
            exposed_copy_ns,
            idle_ns,
            unknown_ns,
        ] = figures;
        Self {
            duration_ns,
            gpu_ns,
            compute_ns,
            exposed_collective_ns,
            exposed_copy_ns,
            idle_ns,
            unknown_ns,
        }
    }
}

/// One of the slowest steps of a kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SlowStep {
    /// Its name: `step 17`.
    pub name: String,
    /// When its range began, on the recording's clock.
    pub start_ns: u64,
    /// The same from the start of its process's trace.
    pub offset_ns: u64,
    /// Where its time went.
    #[serde(flatten)]
    pub figures: StepFigures,
    /// By how much each of those figures exceeds the usual one.
    pub over_usual: StepFigures<i64>,
    /// The kernels that took most time beyond their mean in the other steps.
    pub kernels: Vec<KernelExcess>,
}

/// A kernel in one step, against the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct KernelExcess {
    /// Its demangled name.
    pub name: String,
    /// How often the step ran it.
    pub calls: u64,
    /// The sum of those durations.
    pub total_ns: u64,
    /// How often the other steps ran it, in the mean.
    pub usual_calls: f64,
    /// Its time in them, in the mean.
    pub usual_ns: u64,
}
