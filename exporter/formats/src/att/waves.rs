//! The file of one wave: its instructions, and what it was doing from cycle to cycle.

use rocspan_collector::record::{Instruction, WaveEvent, WaveSite};

use super::code::Code;
use super::decoded::Pieces;
use super::rows::cycles;
use crate::import::json::{Read, Walker, Whole};

/// `site` lacks the compute unit, which only the wave's file says.
pub fn read(
    walker: &mut Walker,
    mut site: WaveSite,
    code: &Code,
    out: &mut Pieces<'_, '_>,
) -> Read {
    let (mut begin, mut end, mut instructions, mut states) = (None, None, Vec::new(), Vec::new());
    walker.object(|walker, key| {
        if key != "wave" {
            return walker.skip();
        }
        walker.object(|walker, key| {
            match key {
                "begin" => begin = Some(cycles(walker.value()?)?),
                "end" => end = Some(cycles(walker.value()?)?),
                "cu" => site.unit = walker.value::<Whole<u32>>()?.0,
                "instructions" => instructions = out.rows(walker)?,
                "timeline" => states = out.rows(walker)?,
                _ => walker.skip()?,
            }
            Ok(())
        })
    })?;
    let (mut cycle, end) = begin.zip(end).ok_or("the wave has no begin or no end")?;
    let length = end.checked_sub(cycle).ok_or("the wave ends before it begins")?;
    let kernel = instructions.iter().find_map(|[.., row]: &[u64; 5]| code.get(*row));
    out.push(
        site,
        cycle,
        length,
        WaveEvent::Wave(kernel.map(|it| it.1.clone()).unwrap_or_default()),
    )?;

    let unknown = Instruction { text: Instruction::UNKNOWN.into(), ..Instruction::default() };
    for [cycle, kind, stall_cycles, length, row] in instructions {
        let listed = code.get(row).map_or(&unknown, |(instruction, _)| instruction);
        let instruction =
            Instruction { kind: Instruction::kind_named(kind), stall_cycles, ..listed.clone() };
        out.push(site, cycle, length, WaveEvent::Instruction(instruction))?;
    }
    for [state, length] in states {
        out.push(site, cycle, length, WaveEvent::state_named(state))?;
        cycle = cycles(Whole(cycle + length))?;
    }
    Ok(())
}
