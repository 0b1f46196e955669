//! Drops calls while the backlog is nearly full, to keep room for GPU work and ranges.

use std::sync::LazyLock;

use foldhash::HashSet;
use rocspan_wire::functions;
use rocspan_wire::records::Message;
use rocspan_wire::ring;
use rocspan_wire::roles::Role;

/// Which calls go. A call with other records inside it stays, and so does one that asks for a copy,
/// since only it says what the parts of that are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shedding {
    /// Those that have launched nothing.
    IdleCalls,
    /// The launches of kernels too. Their kernels then belong to no range.
    Launches,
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

    /// Takes the calls out of a ring's records, and returns how many that was.
    pub fn apply(self, bytes: &mut Vec<u8>) -> u64 {
        let (mut kept, mut offset, mut count) = (Vec::new(), 0, 0);
        // The calls that have nothing inside them so far: where each begins, and its function.
        let mut empty: Vec<(usize, u32)> = Vec::new();
        for (kind, content) in ring::split(bytes) {
            let start = offset;
            offset += ring::record_bytes(content.len());
            match (Message::read(kind, content), empty.last()) {
                (Some(Message::Enter(it, _)), _) => empty.push((kept.len(), it.function)),
                (Some(Message::Exit(it, _)), Some(&(begin, function)))
                    if it.launched == 0
                        || self == Self::Launches && KERNEL_LAUNCHES.contains(&function) =>
                {
                    empty.pop();
                    kept.truncate(begin);
                    count += 1;
                    continue;
                }
                _ => empty.clear(),
            }
            kept.extend_from_slice(&bytes[start..offset]);
        }
        kept.shrink_to_fit();
        *bytes = kept;
        count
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
        let idle = call("hipFree", 0, &call("hipEventQuery", 0, &[]));
        let launch = call("hipLaunchKernel", 1, &[]);
        let mark = record(wire::Mark::default(), b"m");
        let around = [exit(5, 0, [0; 2]), enter("hipFree", 2, 30, &[])];
        let others = [call("hipMemcpy", 1, &[]), call("hipFree", 0, &mark)].concat();
        let with =
            |calls: &[&[u8]]| [&around[0][..], &calls.concat(), &others, &around[1]].concat();
        for (shedding, count, left) in
            [(Shedding::IdleCalls, 2, with(&[&launch])), (Shedding::Launches, 3, with(&[]))]
        {
            let mut bytes = with(&[&idle, &launch]);
            assert_eq!((shedding.apply(&mut bytes), bytes), (count, left));
        }
        let levels = [74, 75, 90].map(|percent| Shedding::at(8 * percent, 800));
        assert_eq!(levels, [None, Some(Shedding::IdleCalls), Some(Shedding::Launches)]);
    }
}
