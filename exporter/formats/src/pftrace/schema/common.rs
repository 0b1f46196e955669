//! The arguments that slices of many kinds have: their correlation ID, and what is wrong with
//! their times.

use rocspan_collector::record::{Correlation, Damage, Interval, Nanos};

use super::argument::{Argument, NonZero};
use crate::pftrace::decoded::{Args, DecodedEvent};
use crate::pftrace::encoder::Draft;

pub const CORRELATION_ID: &str = "correlation_id";
const CORRELATION: NonZero = NonZero(CORRELATION_ID);
const DAMAGED: &str = "rocspan.damaged";
/// The end as it was recorded, where the slice had to be drawn with another.
pub const RECORDED_END: &str = "rocspan.recorded_end";

/// To be written last. It differs in every slice, as the timestamp after it does, and a file
/// compresses best with such bytes side by side.
#[inline]
pub fn write_correlation(event: &mut Draft<'_>, id: Correlation) {
    CORRELATION.write(&id, event);
}

pub fn read_correlation(args: &Args) -> Correlation {
    CORRELATION.read(args)
}

#[inline]
pub fn write_damage(event: &mut Draft<'_>, damage: Option<Damage>, recorded: Interval) {
    event.text(DAMAGED, damage.map(Damage::as_str));
    event.int(RECORDED_END, (recorded.end < recorded.start).then_some(recorded.end));
}

/// For an end that is drawn later than it was recorded, and whose begin is already written.
pub fn write_moved_end(end: &mut Draft<'_>, recorded: Interval) {
    let damage = if recorded.end < recorded.start {
        Damage::EndsBeforeStart.as_str()
    } else {
        "ends before a slice inside it"
    };
    end.text(DAMAGED, Some(damage));
    end.int(RECORDED_END, Some(recorded.end));
}

/// The recorded times of a slice that is drawn up to `end`.
pub fn read_time(begin: &DecodedEvent, end: Nanos) -> Interval {
    Interval::new(begin.time, begin.args.int(RECORDED_END).unwrap_or(end))
}
