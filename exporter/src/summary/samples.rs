//! Samples by stall reason and by instruction.

use rocspan_collector::record::Sample;

use super::model::{SampleCount, Samples};
use super::table::{Nothing, Table};

#[derive(Default)]
pub struct SampleCounts {
    count: u64,
    issued: u64,
    stall_reasons: Table,
    instructions: Table,
}

impl SampleCounts {
    pub fn add(&mut self, sample: &Sample) {
        self.count += 1;
        match &sample.wave {
            Some(wave) if wave.issued => self.issued += 1,
            Some(wave) => self.stall_reasons.add(&wave.stall_reason, None, Nothing),
            None => {}
        }
        if let Some(instruction) = &sample.instruction {
            self.instructions.add(instruction, None, Nothing);
        }
    }

    pub fn into_samples(self) -> Samples {
        let [stall_reasons, instructions] = [self.stall_reasons, self.instructions]
            .map(|table| table.rows(|row, _| SampleCount { name: row.name, samples: row.calls }));
        Samples { count: self.count, issued: self.issued, stall_reasons, instructions }
    }
}
