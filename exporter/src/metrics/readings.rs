//! Which histograms a kernel, copy or range goes into.

use rocspan_collector::classify::{Activities, Activity};
use rocspan_collector::record::{Direction, Links, Operation, RangeSummary, Text, Work};

use super::catalogue::Metric;
use super::names::{self, NameLimiter};
use super::process::ProcessState;
use super::series::Key;
use super::{Options, gpu_id};
use crate::kernel_name::KernelNames;

pub struct Measurer {
    pub gpus_on_host: Vec<String>,
    kernel_names: KernelNames,
    activities: Activities,
    kernels: NameLimiter,
    ranges: NameLimiter,
    pub other: Text,
}

/// Up to three histograms, each with its value.
pub type Readings = [Option<(Key, u64)>; 3];

impl Measurer {
    pub fn new(options: Options, other: Text) -> Self {
        Self {
            gpus_on_host: if options.live { gpu_id::on_this_host() } else { Vec::new() },
            kernel_names: KernelNames::default(),
            activities: Activities::default(),
            kernels: NameLimiter::new(options.max_names),
            ranges: NameLimiter::new(options.max_names),
            other,
        }
    }

    /// The first reading is the duration. `is_new` is false when a record is looked at again for its
    /// exemplar: it must not count twice towards a series for its name.
    #[inline]
    pub fn work(
        &mut self,
        state: &mut ProcessState,
        work: &Work,
        links: &Links,
        is_new: bool,
    ) -> Readings {
        let gpu = state.gpu(work.placement.agent, &self.gpus_on_host);
        let time = work.time.usable_duration().unwrap_or(0);
        let reading = |metric, name, value| (state.key(metric, gpu, name), value);
        let kernel = match &work.operation {
            Operation::Kernel(kernel) => kernel,
            Operation::Transfer(copy) => {
                let name = Some(direction(copy.direction).into());
                return [Some(reading(Metric::CopyDuration, name, time)), None, None];
            }
        };
        let name = names::shortened(&self.kernel_names.get(&kernel.name).short);
        let has_series =
            if is_new { self.kernels.count(&name, time) } else { self.kernels.has(&name) };
        let name = if has_series { name } else { self.other.clone() };
        let delay = links.launch_delay(work);
        let is_collective = self.activities.of(&work.operation) == Activity::Collective;
        [
            Some(reading(Metric::KernelDuration, Some(name), time)),
            delay.map(|delay| reading(Metric::LaunchDelay, None, delay)),
            is_collective.then(|| reading(Metric::CollectiveDuration, None, time)),
        ]
    }

    pub fn range(
        &mut self,
        state: &ProcessState,
        range: &RangeSummary,
        is_new: bool,
    ) -> (Key, u64) {
        let time = range.time.usable_duration().unwrap_or(0);
        let name = names::shortened(&range.owner.family);
        let has_series =
            if is_new { self.ranges.count(&name, time) } else { self.ranges.has(&name) };
        let name = if has_series { name } else { self.other.clone() };
        (state.key(Metric::RangeDuration, None, Some(name)), time)
    }
}

fn direction(direction: Direction) -> &'static str {
    match direction {
        Direction::Unknown => "unknown",
        Direction::HostToHost => "host_to_host",
        Direction::HostToDevice => "host_to_device",
        Direction::DeviceToHost => "device_to_host",
        Direction::DeviceToDevice => "device_to_device",
        Direction::Fill => "fill",
    }
}
