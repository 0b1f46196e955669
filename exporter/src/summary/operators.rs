//! PyTorch's operators, by the work that each launched itself.

use std::cmp::Reverse;

use foldhash::HashMap;
use rocspan_collector::record::{Fields, Links, ProcessKey, RangeSummary, RecordId, Text, Work};

use super::model::{OTHER_NAMES, Operator, Shape};
use crate::busy::Busy;

/// Further names, and further sets of inputs, share a row.
const MAX_ROWS: usize = 1 << 17;

#[derive(Default)]
struct OfName {
    calls: u64,
    /// Calls and nanoseconds, by the inputs' sizes and types.
    shapes: HashMap<[Option<String>; 2], (u64, u64)>,
}

#[derive(Default)]
pub struct Operators {
    /// The own work of those that are not yet summed up.
    open: HashMap<(ProcessKey, RecordId), Busy>,
    names: HashMap<Text, OfName>,
    shapes: usize,
}

impl Operators {
    pub fn work(&mut self, process: ProcessKey, work: &Work, links: &Links) {
        let thread = links.launch.as_ref().map_or(work.thread, |launch| launch.thread);
        if let Some(operator) = links.owners.operator(thread) {
            self.open.entry((process, operator.id)).or_default().add(work.time);
        }
    }

    pub fn end(&mut self, process: ProcessKey, range: &RangeSummary) {
        let has_row = self.names.len() < MAX_ROWS || self.names.contains_key(&range.owner.name);
        let name: Text = if has_row { range.owner.name.clone() } else { OTHER_NAMES.into() };
        let row = self.names.entry(name).or_default();
        row.calls += 1;
        let Some(work) = self.open.remove(&(process, range.owner.id)) else { return };
        let mut inputs = inputs(&range.owner.args);
        if !row.shapes.contains_key(&inputs) {
            self.shapes += 1;
            if self.shapes > MAX_ROWS {
                inputs = Default::default();
            }
        }
        let (calls, ns) = row.shapes.entry(inputs).or_default();
        (*calls, *ns) = (*calls + 1, ns.saturating_add(work.total()));
    }

    pub fn rows(self, is_known: bool) -> Vec<Operator> {
        let rows = self.names.into_iter().map(|(name, OfName { calls, shapes })| {
            let shape = |([input_dims, input_types], (calls, gpu_ns)): ([_; 2], _)| Shape {
                input_dims,
                input_types,
                calls,
                gpu_ns,
            };
            let mut shapes: Vec<_> = shapes.into_iter().map(shape).collect();
            shapes.sort_by_cached_key(|it| {
                (Reverse(it.gpu_ns), it.input_dims.clone(), it.input_types.clone())
            });
            let gpu_ns = shapes.iter().fold(0u64, |all, it| all.saturating_add(it.gpu_ns));
            Operator {
                name: name.to_string(),
                calls,
                gpu_ns: (is_known || gpu_ns > 0).then_some(gpu_ns),
                shapes,
            }
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by(|a, b| (b.gpu_ns, b.calls, &a.name).cmp(&(a.gpu_ns, a.calls, &b.name)));
        rows
    }
}

fn inputs(args: &Fields) -> [Option<String>; 2] {
    ["input_dims", "input_type"].map(|name| args.get(name).map(Into::into))
}
