//! `--profile-mpi-ranks`.

use std::ops::RangeInclusive;

pub type Ranks = RangeInclusive<u32>;

/// From `3` or `0-7`.
pub fn parse(text: &str) -> Result<Ranks, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match [first, last].map(|number| number.trim().parse()) {
        [Ok(first), Ok(last)] if first <= last => Ok(first..=last),
        _ => Err("write it as 0-3,8"),
    }
}

/// Whether this process is to be traced. One that is no rank of a job always is.
pub fn has_own(chosen: &[Ranks]) -> bool {
    let is_chosen = |rank| chosen.iter().any(|ranks| ranks.contains(&rank));
    chosen.is_empty() || rocspan::identity::own().rank.is_none_or(is_chosen)
}
