//! The sections for counters, thread traces and samples.

use super::page::{Name, Page};
use super::units::{count, number, share};
use crate::summary::{CounterTotals, Samples, ThreadTraces};

impl Page {
    pub fn counters(&mut self, counters: &[CounterTotals]) {
        if counters.is_empty() {
            return;
        }
        let by_name = || counters.chunk_by(|a, b| a.name == b.name);
        self.section("Counters", "each with the kernel that has most of it, then with the next");
        let places = by_name().flat_map(|rows| rows.iter().enumerate());
        let mut places: Vec<_> = places.collect();
        places.sort_by_key(|(place, _)| *place);
        let rows = places.into_iter().map(|(_, it)| {
            let name = console::truncate_str(&it.name, 26, "…").into();
            let cells = vec![name, number(it.mean), number(it.max), count(it.readings)];
            (cells, it.kernel.clone().map_or(Name::Plain("(over time)".into()), Name::Kernel))
        });
        self.table(&["Counter", "Mean", "Max", "Reads", "Kernel"], rows);
    }

    pub fn thread_traces(&mut self, traces: &ThreadTraces) {
        if traces.waves == 0 && traces.instructions == 0 {
            return;
        }
        let (waves, instructions) = (count(traces.waves), count(traces.instructions));
        let stalled = share(traces.stall_cycles, traces.cycles);
        self.section(
            "Thread traces",
            &format!("{waves} waves, {instructions} instructions, {stalled} of cycles stalled"),
        );
        let rows = traces.by_instruction.iter().map(|it| {
            let cells = vec![
                share(it.cycles, traces.cycles),
                count(it.cycles),
                share(it.stall_cycles, it.cycles),
                count(it.hits),
            ];
            let file = it.source_line.as_deref().and_then(|line| line.rsplit('/').next());
            (
                cells,
                Name::Plain(
                    file.iter().fold(it.name.clone(), |name, line| format!("{name} at {line}")),
                ),
            )
        });
        self.table(&["Share", "Cycles", "Stalled", "Hits", "Instruction"], rows);
    }

    pub fn samples(&mut self, samples: &Samples) {
        let (all, issued) = (count(samples.count), share(samples.issued, samples.count));
        let stalls = format!("of {all} samples, {issued} issued their instruction");
        for (title, remark, column, rows) in [
            ("Stall reasons", stalls, "Reason", &samples.stall_reasons),
            (
                "Sampled instructions",
                format!("{all} samples"),
                "Instruction",
                &samples.instructions,
            ),
        ] {
            if !rows.is_empty() {
                self.section(title, &remark);
                let rows = rows.iter().map(|it| {
                    let cells = vec![share(it.samples, samples.count), count(it.samples)];
                    (cells, Name::Plain(it.name.clone()))
                });
                self.table(&["Share", "Samples", column], rows);
            }
        }
    }
}
