//! Counters by name and kernel.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rocspan_collector::record::{CounterValue, Text};

use super::model::{CounterTotals, OTHER_NAMES};
use crate::kernel_name::KernelName;

/// Further kernels share a row for each counter, and beyond twice as many, counters share one.
const MAX_ROWS: usize = 1 << 18;

#[derive(Default)]
pub struct Counters(HashMap<(Text, Option<Text>), CounterTotals>);

impl Counters {
    pub fn add(&mut self, reading: &CounterValue, kernel: Option<&Text>) {
        let mut key = (reading.name.clone(), kernel.cloned());
        if self.0.len() >= MAX_ROWS && !self.0.contains_key(&key) {
            key.1 = key.1.map(|_| OTHER_NAMES.into());
            if self.0.len() >= 2 * MAX_ROWS && !self.0.contains_key(&key) {
                key.0 = OTHER_NAMES.into();
            }
        }
        let value = reading.value;
        if value.is_finite() {
            let one = CounterTotals {
                readings: 1,
                sum: value,
                min: value,
                max: value,
                ..Default::default()
            };
            merge(self.0.entry(key).or_default(), &one);
        }
    }

    /// By counter, and then with the largest sum first.
    pub fn rows(self) -> Vec<CounterTotals> {
        // One kernel may have been recorded both mangled and not.
        let mut merged = BTreeMap::<_, CounterTotals>::new();
        for ((name, kernel), totals) in self.0 {
            let kernel = kernel.map(|kernel| KernelName::new(&kernel).full.to_string());
            merge(merged.entry((name.to_string(), kernel)).or_default(), &totals);
        }
        let rows = merged.into_iter().map(|((name, kernel), it)| CounterTotals {
            name,
            kernel,
            mean: it.sum / it.readings as f64,
            ..it
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by(|a, b| a.name.cmp(&b.name).then(b.sum.total_cmp(&a.sum)));
        rows
    }
}

fn merge(all: &mut CounterTotals, more: &CounterTotals) {
    if all.readings == 0 {
        (all.min, all.max) = (more.min, more.max);
    }
    (all.readings, all.sum) = (all.readings + more.readings, all.sum + more.sum);
    (all.min, all.max) = (all.min.min(more.min), all.max.max(more.max));
}
