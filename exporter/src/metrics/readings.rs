//! Which histograms a kernel, copy or range goes into.

use rocspan_collector::classify::{Activities, Activity};
use rocspan_collector::record::{Direction, Links, Operation, RangeKind, RangeSummary, Text, Work};

use super::catalogue::Metric;
use super::names::Table;
use super::series::Key;
use crate::kernel_name::KernelNames;

#[derive(Default)]
pub struct Measurer {
    pub kernel_names: KernelNames,
    activities: Activities,
}

/// Up to three histograms, each with its value.
pub type Readings = [Option<(Key, u64)>; 3];

impl Measurer {
    /// The first reading is the duration. `label` gives the label of a name that has taken so long.
    #[inline]
    pub fn work(
        &mut self,
        work: &Work,
        links: &Links,
        gpu: Option<u32>,
        label: impl FnOnce(Table, &Text, u64) -> Text,
    ) -> Readings {
        let time = work.time.usable_duration().unwrap_or(0);
        let reading = |metric, name, value| (Key::new(metric, gpu, name), value);
        let kernel = match &work.operation {
            Operation::Kernel(kernel) => kernel,
            Operation::Transfer(copy) => {
                let name = Some(direction(copy.direction).into());
                return [Some(reading(Metric::CopyDuration, name, time)), None, None];
            }
        };
        let name = label(Table::Kernels, &self.kernel_names.get(&kernel.name).short, time);
        let delay = links.launch_delay(work);
        let is_collective = self.activities.of(&work.operation) == Activity::Collective;
        [
            Some(reading(Metric::KernelDuration, Some(name), time)),
            delay.map(|delay| reading(Metric::LaunchDelay, None, delay)),
            is_collective.then(|| reading(Metric::CollectiveDuration, None, time)),
        ]
    }
}

pub fn range(range: &RangeSummary, label: impl FnOnce(Table, &Text, u64) -> Text) -> (Key, u64) {
    let time = range.time.usable_duration().unwrap_or(0);
    let table =
        if range.kind() == RangeKind::Operator { Table::Operators } else { Table::Annotations };
    (Key::new(Metric::RangeDuration, None, Some(label(table, &range.owner.family, time))), time)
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
