//! Drops calls while the backlog is nearly full, to keep room for GPU work and ranges.

use std::sync::LazyLock;

use foldhash::HashSet;
use rocspan_wire::functions;
use rocspan_wire::polls::Poll;
use rocspan_wire::records::{Enter, Message};
use rocspan_wire::ring;
use rocspan_wire::roles::Role;

use crate::record::Interval;

/// Which calls go. A call with other records inside it stays, and so does one that asks for a copy,
/// since only it says what the parts of that are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shedding {
    /// Those that have launched nothing.
    IdleCalls,
    /// The launches of kernels too. Their kernels then belong to no range.
    Launches,
}

/// What was taken out of a ring's records.
#[derive(Debug, Default, PartialEq)]
pub struct Shed {
    pub calls: u64,
    /// When those of them were made that have launched work.
    pub launches: Option<Interval>,
}

static KERNEL_LAUNCHES: LazyLock<HashSet<u32>> = LazyLock::new(|| {
    functions::hip().filter(|it| it.role() == Role::KernelLaunch).map(|it| it.number).collect()
});

impl Shedding {
    pub fn at(backlog: usize, most: usize) -> Option<Self> {
        match backlog / (most / 8) {
            ..6 => None,
            6 => Some(Self::IdleCalls),
            _ => Some(Self::Launches),
        }
    }

    /// Takes the calls out of a ring's records.
    pub fn apply(self, bytes: &mut Vec<u8>) -> Shed {
        let (mut kept, mut offset, mut shed) = (Vec::new(), 0, Shed::default());
        // The calls that have nothing inside them so far, each with where it begins.
        let mut empty: Vec<(usize, Enter)> = Vec::new();
        for (kind, content) in ring::split(bytes) {
            let start = offset;
            offset += ring::record_bytes(content.len());
            match (Message::read(kind, content), empty.last()) {
                (Some(Message::Enter(it, _)), _) => empty.push((kept.len(), it)),
                (Some(Message::Exit(it, _)), Some(&(begin, Enter { function, time, .. })))
                    if it.launched == 0
                        || self == Self::Launches && KERNEL_LAUNCHES.contains(&function) =>
                {
                    empty.pop();
                    kept.truncate(begin);
                    shed.calls += 1;
                    if it.launched > 0 {
                        let time = Interval::new(time, it.time).forward();
                        shed.launches = Some(shed.launches.unwrap_or(time).hull(time));
                    }
                    continue;
                }
                (Some(Message::Polls(_, tail)), _) if Poll::all_in(tail).all(|it| it.calls > 0) => {
                    shed.calls += Poll::all_in(tail).map(|it| u64::from(it.calls)).sum::<u64>();
                    continue;
                }
                _ => empty.clear(),
            }
            kept.extend_from_slice(&bytes[start..offset]);
        }
        kept.shrink_to_fit();
        *bytes = kept;
        shed
    }
}

#[cfg(test)]
mod tests {
    use rocspan_wire::records as wire;

    use super::*;
    use crate::live::decode::tests::{enter, exit, record};

    #[test]
    fn idle_calls_go_first_then_launches_and_nothing_else() {
        let call = |name, launched, inside: &[u8]| {
            [&enter(name, 1, 10, &[])[..], inside, &exit(20, launched, [0; 2])].concat()
        };
        let polls = |calls| {
            record(wire::Polls {}, [0, 0, 0, 0, 0, calls].map(u64::to_ne_bytes).as_flattened())
        };
        let idle = [call("hipFree", 0, &call("hipEventQuery", 0, &[])), polls(5)].concat();
        let launch = call("hipLaunchKernel", 1, &[]);
        let mark = record(wire::Mark::default(), b"m");
        let around = [exit(5, 0, [0; 2]), enter("hipFree", 2, 30, &[])];
        let others = [call("hipMemcpy", 1, &[]), call("hipFree", 0, &mark), polls(0)].concat();
        let with =
            |calls: &[&[u8]]| [&around[0][..], &calls.concat(), &others, &around[1]].concat();
        for (shedding, calls, launches, left) in [
            (Shedding::IdleCalls, 7, None, with(&[&launch])),
            (Shedding::Launches, 8, Some(Interval::new(10, 20)), with(&[])),
        ] {
            let mut bytes = with(&[&idle, &launch]);
            assert_eq!((shedding.apply(&mut bytes), bytes), (Shed { calls, launches }, left));
        }
        let levels = [74, 75, 90].map(|percent| Shedding::at(8 * percent, 800));
        assert_eq!(levels, [None, Some(Shedding::IdleCalls), Some(Shedding::Launches)]);
    }
}
