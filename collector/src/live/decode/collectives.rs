//! The collectives that a process has defined, until their kernels come.

use std::collections::VecDeque;
use std::sync::LazyLock;

use foldhash::HashMap;
use rocspan_wire::collectives::{Asked, UNKNOWN, read_tail};
use rocspan_wire::functions;
use rocspan_wire::sdk::{RCCL_REDUCTIONS, RCCL_TYPES};

use crate::record::{Collectives, Exchange, FieldsBuilder, Text};

/// How many later ones may be defined before a kernel comes. Those of a pause are never taken.
const MAX_WAITING: usize = 1 << 16;

#[derive(Default)]
pub struct Defined {
    tails: HashMap<u32, Box<[u8]>>,
    /// The oldest first, each with how many it has.
    order: VecDeque<(u32, usize)>,
    waiting: usize,
}

impl Defined {
    /// Takes a `CollectivesDefined`. A second one with the same ID corrects the first.
    pub fn define(&mut self, id: u32, tail: &[u8]) {
        let count = (tail.len() / size_of::<Asked>()).max(1);
        self.tails.insert(id, tail.into());
        self.order.push_back((id, count));
        self.waiting += count;
        while let Some((oldest, count)) = self
            .order
            .pop_front_if(|(id, _)| self.waiting > MAX_WAITING || !self.tails.contains_key(id))
        {
            self.tails.remove(&oldest);
            self.waiting -= count;
        }
    }

    /// For the one kernel or captured node with this ID.
    pub fn take(&mut self, id: u32) -> Option<Collectives> {
        read(&self.tails.remove(&id)?)
    }

    /// For a kernel that is still to come.
    pub fn get(&self, id: u32) -> Option<Collectives> {
        read(self.tails.get(&id)?)
    }
}

fn read(tail: &[u8]) -> Option<Collectives> {
    let (part, all) = read_tail(tail)?;
    let all: Option<Vec<_>> =
        all.map(|asked| exchange(&asked).filter(|it| !it.name.is_empty())).collect();
    Collectives::new(all?, (part != 0).then_some(part))
}

/// Adds what the probe knows of a call of RCCL beyond its arguments, which follows those.
pub fn add_to_arguments(tail: &[u8], args: &mut FieldsBuilder) {
    let Some(exchange) = Asked::all_in(tail).next().as_ref().and_then(exchange) else { return };
    // Its count is not one argument, but the sum of an array.
    if let Some(bytes) = exchange.bytes.filter(|_| exchange.name.ends_with("Allv")) {
        args.push(Exchange::BYTES, bytes);
    }
    exchange.identity().for_each(|(name, value)| args.push(name, value));
}

struct Words {
    functions: Vec<Text>,
    types: Vec<(Text, u64)>,
    reductions: Vec<Text>,
}

static WORDS: LazyLock<Words> = LazyLock::new(|| Words {
    functions: functions::rccl_exports().map(|function| function.name.into()).collect(),
    types: RCCL_TYPES.map(|(name, size)| (name.into(), size)).into(),
    reductions: RCCL_REDUCTIONS.map(Text::from).into(),
});

/// `None` if it names a function that there is not.
fn exchange(asked: &Asked) -> Option<Exchange> {
    let known = |number: u64| (number != UNKNOWN).then_some(number);
    let rank = |number: u64| i32::try_from(number).ok().map(i32::cast_unsigned);
    let datatype = WORDS.types.get(asked.datatype as usize);
    Some(Exchange {
        name: match known(asked.function) {
            Some(function) => WORDS.functions.get(function as usize)?.clone(),
            None => Text::default(),
        },
        bytes: known(asked.count).zip(datatype).and_then(|(count, it)| count.checked_mul(it.1)),
        datatype: datatype.map(|(name, _)| name.clone()),
        reduction: WORDS.reductions.get(asked.reduction as usize).cloned(),
        // The letter keeps it from being taken for a number.
        communicator: known(asked.communicator).map(|it| format!("c{it:012x}").as_str().into()),
        sequence: known(asked.sequence),
        rank: rank(asked.rank),
        ranks: rank(asked.ranks),
        peer: rank(asked.peer),
        root: rank(asked.root),
    })
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rocspan_wire::collectives::tail;

    use super::*;

    const ALL_REDUCE: Asked = Asked {
        function: functions::rccl_index("ncclAllReduce") as u64,
        count: 10,
        datatype: 7,
        ..Asked::NOTHING
    };

    #[test]
    fn what_no_kernel_takes_is_forgotten_in_time() {
        let (mut defined, last) = (Defined::default(), 2 * MAX_WAITING as u32);
        (1..=last).for_each(|id| defined.define(id, &tail(0, &[ALL_REDUCE])));
        assert_eq!((defined.tails.len(), defined.take(1)), (MAX_WAITING, None));
        assert_eq!(defined.take(last).unwrap().together().bytes, Some(40));
    }

    #[test]
    fn a_type_that_is_not_known_has_no_size() {
        let found = exchange(&Asked { datatype: 99, ..ALL_REDUCE }).unwrap();
        assert_eq!(found, Exchange { name: "ncclAllReduce".into(), ..Exchange::default() });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(15), ..ProptestConfig::with_cases(256) })]

        #[test]
        fn any_tail_gives_sound_collectives_or_none(
            words in vec(prop_oneof![4 => 0..16u64, 1 => Just(UNKNOWN), 1 => any::<u64>()], 0..40),
            cut in 0..8usize,
        ) {
            let bytes: Vec<_> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
            let (mut defined, bytes) = (Defined::default(), &bytes[..bytes.len().saturating_sub(cut)]);
            add_to_arguments(bytes, &mut FieldsBuilder::default());
            defined.define(1, bytes);
            if let Some(all) = defined.take(1) {
                prop_assert!(all.all().iter().all(|it| it.name.starts_with("nccl")));
                prop_assert_eq!(all.shares(1000).map(|share| share.ns).sum::<u64>(), 1000);
            }
            prop_assert_eq!(defined.take(1), None);
        }
    }
}
