//! The lists of numbers that a decoded trace is made of.

use serde::Deserialize;
use serde_json::Value;

use crate::import::json::{Read, Walker, Whole};

/// No wave runs so long. Below it, cycles can be added to each other and to a time.
pub const MAX_CYCLES: u64 = 1 << 56;

/// Calls `each` at each element of a list. The decoder writes `null` for an empty one.
pub fn list(walker: &mut Walker, each: impl FnMut(&mut Walker) -> Read) -> Read {
    if walker.peek()? == Some(b'n') { walker.skip() } else { walker.array(each) }
}

/// The same for an object whose keys are numbers.
pub fn numbered(walker: &mut Walker, mut each: impl FnMut(&mut Walker, u32) -> Read) -> Read {
    if walker.peek()? == Some(b'n') {
        return walker.skip();
    }
    walker.object(|walker, key| {
        each(walker, key.parse().map_err(|_| format!("the key {key:?} is not a number"))?)
    })
}

/// The first `N` numbers of a row, since later releases add more. `None` if one is negative.
pub fn row<const N: usize>(walker: &mut Walker) -> Read<Option<[u64; N]>> {
    let cells: Vec<Value> = walker.value()?;
    let cells = cells.get(..N).ok_or_else(|| format!("a row has fewer than {N} numbers"))?;
    if cells.iter().any(|cell| cell.as_i64().is_some_and(i64::is_negative)) {
        return Ok(None);
    }
    let mut numbers = [0; N];
    for (number, cell) in numbers.iter_mut().zip(cells) {
        *number = cycles(Whole::deserialize(cell)?)?;
    }
    Ok(Some(numbers))
}

pub fn cycles(Whole(number): Whole) -> Read<u64> {
    if number < MAX_CYCLES { Ok(number) } else { Err(format!("{number} is too large").into()) }
}
