//! Which histograms a kernel, copy or range goes into.

use rocspan_collector::classify::CollectiveKernels;
use rocspan_collector::record::{Direction, Links, Operation, RangeSummary, Text, Work};

use super::catalogue::Metric;
use super::names::{
    Names, {self},
};
use super::series::Key;
use super::subject::Subject;
use super::{Options, gpu_id};
use crate::kernel_name::KernelNames;
use crate::range_text;

pub struct Reader {
    pub gpus_on_host: Vec<String>,
    kernel_names: KernelNames,
    collectives: CollectiveKernels,
    kernels: Names,
    ranges: Names,
    pub other: Text,
}

/// Up to three histograms, each with its value.
pub type Readings = [Option<(Key, u64)>; 3];

impl Reader {
    pub fn new(options: Options, other: Text) -> Self {
        Self {
            gpus_on_host: if options.live { gpu_id::on_this_host() } else { Vec::new() },
            kernel_names: KernelNames::default(),
            collectives: CollectiveKernels::default(),
            kernels: Names::new(options.most_names),
            ranges: Names::new(options.most_names),
            other,
        }
    }

    /// The first is that of its duration. If it `counts`, its name may win a place by it.
    #[inline]
    pub fn work(
        &mut self,
        subject: &mut Subject,
        work: &Work,
        links: &Links,
        counts: bool,
    ) -> Readings {
        let gpu = subject.gpu(work.placement.agent, &self.gpus_on_host);
        let time = work.time.usable_duration().unwrap_or(0);
        let reading = |metric, name, value| (subject.key(metric, gpu, name), value);
        let kernel = match &work.operation {
            Operation::Kernel(kernel) => kernel,
            Operation::Transfer(copy) => {
                let name = Some(direction(copy.direction).into());
                return [Some(reading(Metric::CopyDuration, name, time)), None, None];
            }
        };
        let name = names::shortened(&self.kernel_names.get(&kernel.name).short);
        let is_placed =
            if counts { self.kernels.count(&name, time) } else { self.kernels.has(&name) };
        let name = if is_placed { name } else { self.other.clone() };
        let launch =
            links.launch.as_ref().filter(|it| links.damage.is_none() && it.time.start != 0);
        let delay = launch.map(|launch| work.time.start.saturating_sub(launch.time.start));
        let is_collective = self.collectives.contains(&kernel.name);
        [
            Some(reading(Metric::KernelDuration, Some(name), time)),
            delay.map(|delay| reading(Metric::LaunchDelay, None, delay)),
            is_collective.then(|| reading(Metric::CollectiveDuration, None, time)),
        ]
    }

    pub fn range(&mut self, subject: &Subject, range: &RangeSummary, counts: bool) -> (Key, u64) {
        let time = range.time.usable_duration().unwrap_or(0);
        let name = names::shortened(&range_text::kind(&range.name).as_str().into());
        let is_placed =
            if counts { self.ranges.count(&name, time) } else { self.ranges.has(&name) };
        let name = if is_placed { name } else { self.other.clone() };
        (subject.key(Metric::RangeDuration, None, Some(name)), time)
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
