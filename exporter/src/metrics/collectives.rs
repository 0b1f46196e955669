//! The series of RCCL's collectives.

use rocspan_collector::record::{Share, Text};

use super::catalogue::Metric;
use super::series::{Key, Series};

/// Counts what a kernel of `ns` did for one function. `key` has the other labels.
pub fn count(key: &Key, name: Option<Text>, share: &Share<'_>, ns: u64, series: &mut Series) {
    let traffic = share.traffic.filter(|_| ns > 0);
    let values = [
        (Metric::CollectiveCalls, Some(share.calls)),
        (Metric::CollectiveSize, share.bytes),
        (Metric::CollectiveTime, Some(share.ns)),
        (Metric::CollectiveAlgorithm, traffic.map(|it| it.algorithm_bytes.round() as u64)),
        (Metric::CollectiveBus, traffic.map(|it| it.bus_bytes.round() as u64)),
        (Metric::CollectiveMeasured, traffic.map(|_| ns)),
    ];
    for (metric, value) in values {
        if let Some(value) = value {
            series.at(Key { metric, name: name.clone(), ..key.clone() }).add(value);
        }
    }
}
