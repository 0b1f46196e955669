//! The rules that make the same record of the same thing, whichever format it is read from.

use rocspan_collector::record::{
    AgentId, Correlation, Direction, Event, Interval, Mark, Range, RangeScope, Text, Tid, Transfer,
};

/// A ROCTx mark if `time` has no length, and else a range. `function` is the ROCTx function that
/// made it, or empty if the recording does not say.
pub fn marker(function: &str, name: Text, thread: Tid, time: Interval, id: Correlation) -> Event {
    if time.start == time.end {
        return Event::Mark(Mark { thread, name, time: time.start, correlation: id });
    }
    let started =
        ["roctxProcessRange", "roctxRangeStart"].iter().any(|by| function.starts_with(by));
    let scope = if started { RangeScope::Process } else { RangeScope::Thread };
    Event::Range(Range { scope, ..Range::new(thread, time, name, id) })
}

/// The agent on whose tracks a copy is shown: its GPU, and the source if both ends are GPUs.
pub fn copying_agent(copy: &Transfer) -> AgentId {
    let (first, second) = match copy.direction {
        Direction::HostToDevice | Direction::Fill => (copy.destination, copy.source),
        _ => (copy.source, copy.destination),
    };
    first.or(second).unwrap_or_default()
}

/// A kernel's name, from the symbol of its descriptor, which ends in `.kd`.
pub fn kernel_name(symbol: &str) -> &str {
    let (symbol, endings) = (symbol.trim(), [".kd", " [clone .kd]"]);
    endings.iter().find_map(|ending| symbol.strip_suffix(ending)).unwrap_or(symbol)
}
