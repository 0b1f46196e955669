//! Makes records of what the thread-trace decoder finds.

use super::disassembler::Line;
use super::wave_decoder::{Decoded, Pc, Step, Visitor, WaveDecoder};
use crate::record::{Cycles, Event, Instruction, Text, ThreadTrace, WaveEvent, WaveSite};

struct Waves<'a> {
    dispatch: u64,
    engine: u32,
    line: &'a mut dyn FnMut(u64, u64) -> Option<Line>,
    out: &'a mut dyn FnMut(Event),
    warnings: Vec<String>,
}

/// `line` finds an instruction by its code object and address. Returns what the decoder warned of.
pub fn decode(
    decoder: &WaveDecoder,
    data: Vec<u8>,
    (dispatch, engine): (u64, u32),
    line: &mut dyn FnMut(u64, u64) -> Option<Line>,
    out: &mut dyn FnMut(Event),
) -> Vec<String> {
    let mut waves = Waves { dispatch, engine, line, out, warnings: Vec::new() };
    decoder.parse(data, &mut waves);
    waves.warnings
}

fn cycles(signed: impl Into<i64>) -> Cycles {
    signed.into().try_into().unwrap_or(0)
}

impl Waves<'_> {
    fn push(&mut self, site: [u8; 3], cycle: Cycles, cycles: Cycles, event: WaveEvent) {
        let [unit, simd, slot] = site.map(u32::from);
        let site = WaveSite { engine: self.engine, unit, simd, slot };
        let trace = ThreadTrace { dispatch_id: Some(self.dispatch), site, cycle, cycles, event };
        (self.out)(Event::ThreadTrace(Box::new(trace)));
    }

    fn kernel_at(&mut self, pc: Pc) -> Text {
        (self.line)(pc.code_object, pc.address).map(|line| line.function).unwrap_or_default()
    }

    fn step(&mut self, site: [u8; 3], step: &Step) {
        let line = (self.line)(step.pc.code_object, step.pc.address);
        let instruction = Instruction {
            kind: Instruction::kind_named((step.kind_and_stall & 0xff).into()),
            stall_cycles: (step.kind_and_stall >> 8).into(),
            location: Some((step.pc.code_object, step.pc.address)),
            source_line: line.as_ref().and_then(|line| line.source.clone()),
            text: line.map_or_else(|| Instruction::UNKNOWN.into(), |line| line.text),
        };
        self.push(
            site,
            cycles(step.time),
            cycles(step.duration),
            WaveEvent::Instruction(instruction),
        );
    }
}

impl Visitor for Waves<'_> {
    fn visit(&mut self, visit: Decoded<'_>) {
        match visit {
            Decoded::Warning(warning) => self.warnings.push(warning),
            Decoded::Occupancy(change) => {
                let event = if change.flags & 1 == 1 { WaveEvent::Enter } else { WaveEvent::Leave };
                let kernel = self.kernel_at(change.pc);
                self.push(change.site, change.time, 0, event(kernel));
            }
            Decoded::Wave { site, times, states, steps } => {
                let [mut cycle, end] = times.map(cycles);
                let kernel = steps.first().map(|step| self.kernel_at(step.pc)).unwrap_or_default();
                self.push(site, cycle, end.saturating_sub(cycle), WaveEvent::Wave(kernel));
                steps.iter().for_each(|step| self.step(site, step));
                for &[state, length] in states {
                    self.push(site, cycle, cycles(length), WaveEvent::state_named(cycles(state)));
                    cycle += cycles(length);
                }
            }
        }
    }

    fn instruction(&mut self, pc: Pc) -> Option<(Text, u64)> {
        (self.line)(pc.code_object, pc.address).map(|line| (line.text, line.bytes))
    }
}
