//! `occupancy.json`: when each wave of the traced engines took its slot, and left it.

use foldhash::HashMap;
use rocspan_collector::record::{Text, WaveEvent, WaveSite};

use super::decoded::Pieces;
use super::rows::list;
use crate::import::json::{Read, Walker, Whole};

pub fn read(walker: &mut Walker, out: &mut Pieces<'_, '_>) -> Read {
    let (mut events, mut kernels) = (Vec::new(), HashMap::<u64, Text>::default());
    walker.object(|walker, key| match key.parse::<u32>() {
        Ok(engine) => list(walker, |walker| {
            let row = match walker.peek()? {
                Some(b'[') => out.row(walker)?,
                _ => Some(unpack(walker.value::<Whole>()?.0)),
            };
            events.extend(row.map(|row| (engine, row)));
            Ok(())
        }),
        _ if key == "dispatches" => walker.object(|walker, id| {
            kernels.insert(id.parse()?, walker.value::<String>()?.as_str().into());
            Ok(())
        }),
        _ => walker.skip(),
    })?;
    events.sort_by_key(|(engine, [cycle, ..])| (*engine, *cycle));
    for (engine, [cycle, unit, simd, slot, enters, kernel]) in events {
        let (unit, simd, slot) = (unit.try_into()?, simd.try_into()?, slot.try_into()?);
        let event = if enters == 0 { WaveEvent::Leave } else { WaveEvent::Enter };
        let kernel = kernels.get(&kernel).cloned().unwrap_or_default();
        out.push(WaveSite { engine, unit, simd, slot }, cycle, 0, event(kernel))?;
    }
    Ok(())
}

/// Until spring 2025 a row was one number, which counts cycles in eights.
fn unpack(packed: u64) -> [u64; 6] {
    let bits = |from: u32, width: u32| (packed >> from) % (1 << width);
    [8 * bits(23, 41), bits(19, 4), bits(12, 2), bits(14, 4), bits(18, 1), bits(0, 12)]
}
