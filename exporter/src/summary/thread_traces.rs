//! Thread traces by instruction.

use foldhash::HashMap;
use rocspan_collector::record::{Text, ThreadTrace, WaveEvent};
use rocspan_collector::stalls::WaveTotals;

use super::model::{OTHER_NAMES, ThreadTraces, TracedInstruction};

/// Further instructions share a row.
const MAX_ROWS: usize = 1 << 18;

#[derive(Default)]
pub struct Waves {
    all: WaveTotals,
    /// By text and source line.
    instructions: HashMap<(Text, Option<Text>), WaveTotals>,
}

impl Waves {
    pub fn add(&mut self, trace: &ThreadTrace) {
        self.all.add(trace);
        if let WaveEvent::Instruction(instruction) = &trace.event {
            let mut key = (instruction.text.clone(), instruction.source_line.clone());
            if self.instructions.len() >= MAX_ROWS && !self.instructions.contains_key(&key) {
                key = (OTHER_NAMES.into(), None);
            }
            self.instructions.entry(key).or_default().add(trace);
        }
    }

    pub fn into_totals(self) -> ThreadTraces {
        let rows = self.instructions.into_iter().map(|((name, line), it)| TracedInstruction {
            name: name.to_string(),
            source_line: line.map(|line| line.to_string()),
            hits: it.instructions,
            cycles: it.cycles,
            stall_cycles: it.stall_cycles,
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by(|a, b| {
            (b.cycles, &a.name, &a.source_line).cmp(&(a.cycles, &b.name, &b.source_line))
        });
        let WaveTotals { waves, instructions, cycles, stall_cycles } = self.all;
        ThreadTraces { waves, instructions, cycles, stall_cycles, by_instruction: rows }
    }
}
