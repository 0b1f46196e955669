//! What a kernel does for RCCL.

use std::fmt::Display;
use std::sync::Arc;

use super::{Call, Fields, FieldsBuilder, Interner, Text};

/// A collective, a send or a receive, as one rank asked for it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Exchange {
    /// RCCL's function, such as `ncclAllReduce`.
    pub name: Text,
    /// The call's count times the size of its type.
    pub bytes: Option<u64>,
    /// The type, such as `ncclFloat32`.
    pub datatype: Option<Text>,
    /// The reduction, such as `ncclSum`.
    pub reduction: Option<Text>,
    /// The communicator's name, which is the same on all its ranks.
    pub communicator: Option<Text>,
    /// Numbers the communicator's collectives from 1, alike on all ranks. The sends to each peer
    /// have their own numbers, and so have the receives.
    pub sequence: Option<u64>,
    /// This rank, within the communicator.
    pub rank: Option<u32>,
    /// How many ranks the communicator has.
    pub ranks: Option<u32>,
    /// The other end of a send or a receive.
    pub peer: Option<u32>,
    /// The rank that a collective starts from or ends at.
    pub root: Option<u32>,
}

impl Exchange {
    /// The name of [`name`](Self::name) among [`fields`](Self::fields), where it is the first.
    pub const NAME: &str = "collective";
    /// The name of [`bytes`](Self::bytes).
    pub const BYTES: &str = "bytes";
    const DATATYPE: &str = "datatype";
    const REDUCTION: &str = "reduction";
    const COMMUNICATOR: &str = "communicator";
    const SEQUENCE: &str = "sequence";
    const RANK: &str = "communicator_rank";
    const RANKS: &str = "communicator_size";
    const PEER: &str = "peer";
    const ROOT: &str = "root";
    /// The names of all fields.
    pub const FIELDS: [&str; 10] = [
        Self::NAME,
        Self::BYTES,
        Self::DATATYPE,
        Self::REDUCTION,
        Self::PEER,
        Self::ROOT,
        Self::COMMUNICATOR,
        Self::SEQUENCE,
        Self::RANK,
        Self::RANKS,
    ];

    /// What is known of it, under the names that outputs use.
    pub fn fields(&self) -> impl Iterator<Item = (&'static str, Fact<'_>)> {
        let Self { name, bytes, datatype, reduction, peer, root, .. } = self;
        let own = [
            (Self::NAME, Some(Fact::Text(name))),
            (Self::BYTES, bytes.map(Fact::Number)),
            (Self::DATATYPE, datatype.as_ref().map(Fact::Text)),
            (Self::REDUCTION, reduction.as_ref().map(Fact::Text)),
            (Self::PEER, peer.map(Fact::from)),
            (Self::ROOT, root.map(Fact::from)),
        ];
        known(own).chain(self.identity())
    }

    /// Those of the [`fields`](Self::fields) that no argument of its call tells.
    pub fn identity(&self) -> impl Iterator<Item = (&'static str, Fact<'_>)> {
        known([
            (Self::COMMUNICATOR, self.communicator.as_ref().map(Fact::Text)),
            (Self::SEQUENCE, self.sequence.map(Fact::Number)),
            (Self::RANK, self.rank.map(Fact::from)),
            (Self::RANKS, self.ranks.map(Fact::from)),
        ])
    }

    /// Sets one of the [`fields`](Self::fields) from its text. Other names change nothing.
    pub fn set(&mut self, field: &str, value: &str) {
        match field {
            Self::NAME => self.name = value.into(),
            Self::BYTES => self.bytes = value.parse().ok(),
            Self::DATATYPE => self.datatype = Some(value.into()),
            Self::REDUCTION => self.reduction = Some(value.into()),
            Self::COMMUNICATOR => self.communicator = Some(value.into()),
            Self::SEQUENCE => self.sequence = value.parse().ok(),
            Self::RANK => self.rank = value.parse().ok(),
            Self::RANKS => self.ranks = value.parse().ok(),
            Self::PEER => self.peer = value.parse().ok(),
            Self::ROOT => self.root = value.parse().ok(),
            _ => {}
        }
    }

    /// What a call of RCCL says of itself.
    pub fn of_call(call: &Call) -> Self {
        let mut this = Self { name: call.name.clone(), ..Self::default() };
        for (name, value) in call.args.iter() {
            this.set(if name == "op" { Self::REDUCTION } else { name }, value);
        }
        this
    }

    /// Whether it is a send.
    pub fn is_send(&self) -> bool {
        &*self.name == "ncclSend"
    }

    /// Whether it is a send or a receive.
    pub fn is_point_to_point(&self) -> bool {
        self.is_send() || &*self.name == "ncclRecv"
    }

    /// What nccl-tests would divide by its time.
    pub fn traffic(&self) -> Option<Traffic> {
        let bytes = self.bytes? as f64;
        let ranks = || self.ranks.filter(|ranks| *ranks > 0).map(f64::from);
        let to_others = || ranks().map(|ranks| (ranks - 1.0) / ranks);
        let (size, factor) = match self.name.strip_prefix("nccl")? {
            "AllReduce" | "AllReduceWithBias" => (bytes, 2.0 * to_others()?),
            "AllGather" | "ReduceScatter" | "AllToAll" | "AlltoAll" | "Gather" | "Scatter" => {
                (bytes * ranks()?, to_others()?)
            }
            "AllToAllv" | "AlltoAllv" => (bytes, to_others()?),
            "Broadcast" | "Bcast" | "Reduce" | "Send" | "Recv" => (bytes, 1.0),
            _ => return None,
        };
        Some(Traffic { algorithm_bytes: size, bus_bytes: size * factor })
    }
}

fn known<'a, const N: usize>(
    all: [(&'static str, Option<Fact<'a>>); N],
) -> impl Iterator<Item = (&'static str, Fact<'a>)> {
    all.into_iter().filter_map(|(name, fact)| Some((name, fact?)))
}

/// The value of a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact<'a> {
    /// A name.
    Text(&'a Text),
    /// A number.
    Number(u64),
}

impl From<u32> for Fact<'_> {
    fn from(number: u32) -> Self {
        Self::Number(number.into())
    }
}

impl Display for Fact<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Number(number) => number.fmt(f),
        }
    }
}

/// The bytes that, over a time, give a bandwidth.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    /// The size of the whole operation, for the algorithm bandwidth.
    pub algorithm_bytes: f64,
    /// What each rank's link has to carry for it, for the bus bandwidth.
    pub bus_bytes: f64,
}

impl std::ops::Add for Traffic {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            algorithm_bytes: self.algorithm_bytes + other.algorithm_bytes,
            bus_bytes: self.bus_bytes + other.bus_bytes,
        }
    }
}

impl Traffic {
    /// The algorithm and the bus bandwidth, in bytes a second, if it took any time.
    pub fn per_second(self, ns: u64) -> Option<[f64; 2]> {
        (ns > 0).then(|| [self.algorithm_bytes, self.bus_bytes].map(|it| it * 1e9 / ns as f64))
    }
}

/// The collectives, sends and receives that one kernel runs. A group has several, all of one
/// communicator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collectives(Arc<Shared>);

#[derive(Debug, PartialEq, Eq)]
struct Shared {
    all: Vec<Exchange>,
    part: Option<u32>,
    /// What they have in common, if there are several.
    together: Option<Exchange>,
}

/// What one kernel adds to the totals of one function.
#[derive(Clone, Debug, PartialEq)]
pub struct Share<'a> {
    /// The function.
    pub name: &'a Text,
    /// How many calls the kernel runs. They count with the first of several kernels.
    pub calls: u64,
    /// Their bytes.
    pub bytes: Option<u64>,
    /// Their part of the kernel's time, by their part of its bytes.
    pub ns: u64,
    /// What they moved in the kernel's whole time, unless other collectives had some of that.
    pub traffic: Option<Traffic>,
}

impl Collectives {
    /// The name of [`part`](Self::part) in outputs.
    pub const PART: &str = "collective_part";

    /// `None` if there are none.
    pub fn new(all: Vec<Exchange>, part: Option<u32>) -> Option<Self> {
        let together = (!all.is_empty()).then(|| (all.len() > 1).then(|| together(&all)))?;
        Some(Self(Arc::new(Shared { all, part, together })))
    }

    /// Each of them, in the order of their calls. There is at least one.
    pub fn all(&self) -> &[Exchange] {
        &self.0.all
    }

    /// Whether there is another clone of it.
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// All of them as one: their names joined by `+`, the sum of their bytes, and what else they
    /// agree in.
    pub fn together(&self) -> &Exchange {
        self.0.together.as_ref().unwrap_or(&self.0.all[0])
    }

    /// Set if RCCL took several kernels for them, and nothing tells which ran what. It counts those
    /// kernels from 1.
    pub fn part(&self) -> Option<u32> {
        self.0.part
    }

    /// Whether it is their only kernel, or the first.
    pub fn is_first_part(&self) -> bool {
        self.part().is_none_or(|part| part <= 1)
    }

    /// What they moved in the kernel's time. Sends and receives run at once, so the larger counts.
    pub fn traffic(&self) -> Option<Traffic> {
        let each: Option<Vec<_>> = self.shares(0).map(|share| share.traffic).collect();
        each?.into_iter().max_by(|one, other| one.bus_bytes.total_cmp(&other.bus_bytes))
    }

    /// For each function among them, in a kernel that took so long. The times add up to that.
    pub fn shares(&self, ns: u64) -> impl Iterator<Item = Share<'_>> {
        let (all, names) = (self.all(), names(self.all()));
        let is_measured = self.part().is_none()
            && (names.len() == 1 || all.iter().all(Exchange::is_point_to_point));
        let weight = |it: &Exchange| u128::from(it.bytes.unwrap_or(0).max(1));
        let (mut ns_left, mut weight_left) = (ns, all.iter().map(weight).sum::<u128>());
        names.into_iter().map(move |name| {
            let own = || all.iter().filter(move |it| it.name == *name);
            let own_weight: u128 = own().map(weight).sum();
            let ns = match weight_left - own_weight {
                0 => ns_left,
                _ => {
                    ((ns_left as f64 * own_weight as f64 / weight_left as f64) as u64).min(ns_left)
                }
            };
            (ns_left, weight_left) = (ns_left - ns, weight_left - own_weight);
            let traffic = own().try_fold(Traffic::default(), |sum, it| Some(sum + it.traffic()?));
            let counted = || own().filter(|_| self.is_first_part());
            Share {
                name,
                calls: counted().count() as u64,
                bytes: counted().filter_map(|it| it.bytes).reduce(u64::saturating_add),
                ns,
                traffic: traffic.filter(|_| is_measured),
            }
        })
    }

    /// From the fields of each in turn, and [`PART`](Self::PART).
    pub fn from_fields<V: AsRef<str>>(
        fields: impl IntoIterator<Item = (impl AsRef<str>, V)>,
    ) -> Option<Self> {
        let (mut all, mut part) = (Vec::<Exchange>::new(), None);
        for (name, value) in fields {
            match name.as_ref() {
                Self::PART => part = value.as_ref().parse().ok(),
                Exchange::NAME => all.push(Exchange::default()),
                _ => {}
            }
            all.last_mut().into_iter().for_each(|last| last.set(name.as_ref(), value.as_ref()));
        }
        Self::new(all, part)
    }

    /// All of them as one text, for storing them.
    pub fn as_joined(&self) -> Text {
        let (mut fields, part) = (FieldsBuilder::default(), self.part().map(Fact::from));
        let all = self.all().iter().flat_map(Exchange::fields);
        all.chain(known([(Self::PART, part)])).for_each(|(name, value)| fields.push(name, value));
        fields.take(&mut Interner::default()).as_joined().clone().unwrap_or_default()
    }

    /// From [`as_joined`](Self::as_joined).
    pub fn from_joined(text: Text) -> Self {
        let unnamed = || Shared { all: vec![Exchange::default()], part: None, together: None };
        Self::from_fields(Fields::from_joined(Some(text)).iter())
            .unwrap_or_else(|| Self(Arc::new(unnamed())))
    }
}

/// The functions among them, in the order of their first calls.
fn names(all: &[Exchange]) -> Vec<&Text> {
    let mut seen = foldhash::HashSet::default();
    match all {
        [only] => vec![&only.name],
        _ => all.iter().map(|it| &it.name).filter(|name| seen.insert(*name)).collect(),
    }
}

fn together(all: &[Exchange]) -> Exchange {
    fn agreed<T: PartialEq + Clone>(
        all: &[Exchange],
        of: fn(&Exchange) -> &Option<T>,
    ) -> Option<T> {
        of(&all[0]).clone().filter(|_| all.iter().all(|it| of(it) == of(&all[0])))
    }
    let names: Vec<_> = names(all).into_iter().map(Text::as_str).collect();
    Exchange {
        name: names.join("+").as_str().into(),
        bytes: all.iter().try_fold(0_u64, |sum, it| sum.checked_add(it.bytes?)),
        datatype: agreed(all, |it| &it.datatype),
        reduction: agreed(all, |it| &it.reduction),
        communicator: agreed(all, |it| &it.communicator),
        sequence: None,
        rank: agreed(all, |it| &it.rank),
        ranks: agreed(all, |it| &it.ranks),
        peer: agreed(all, |it| &it.peer),
        root: agreed(all, |it| &it.root),
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option::of;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn exchange(name: &str, bytes: u64) -> Exchange {
        Exchange { name: name.into(), bytes: Some(bytes), ranks: Some(4), ..Exchange::default() }
    }

    #[test]
    fn bandwidth_is_that_of_nccl_tests() {
        for (name, algorithm, bus) in [
            ("ncclAllReduce", 1000.0, 1500.0),
            ("ncclAllGather", 4000.0, 3000.0),
            ("ncclReduceScatter", 4000.0, 3000.0),
            ("ncclAllToAll", 4000.0, 3000.0),
            ("ncclAllToAllv", 1000.0, 750.0),
            ("ncclBroadcast", 1000.0, 1000.0),
            ("ncclSend", 1000.0, 1000.0),
        ] {
            let traffic = exchange(name, 1000).traffic().unwrap();
            assert_eq!(traffic.per_second(1_000_000_000), Some([algorithm, bus]), "{name}");
        }
        assert_eq!(Exchange { ranks: None, ..exchange("ncclAllReduce", 8) }.traffic(), None);
    }

    #[test]
    fn a_kernel_that_is_shared_gives_no_bandwidth() {
        let traffic = |all, part| Collectives::new(all, part).unwrap().traffic();
        let [reduce, gather] = ["ncclReduce", "ncclGather"].map(|name| exchange(name, 8));
        assert_eq!(traffic(vec![reduce.clone(), gather], None), None);
        assert_eq!(traffic(vec![reduce], Some(1)), None);
        let both = vec![exchange("ncclSend", 8), exchange("ncclRecv", 24)];
        assert_eq!(traffic(both, None).unwrap().bus_bytes, 24.0);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(15), ..ProptestConfig::with_cases(64) })]

        #[test]
        fn they_come_back_whole_and_their_shares_add_up(
            all in vec(("nccl[AB]|[^\0]{0,5}", of(any::<u64>()), of("[^\0]{0,5}"), of(any::<u32>())), 1..6),
            part in of(1..9u32),
            ns: u64,
        ) {
            let all = all.into_iter().map(|(name, bytes, text, number)| {
                let text = text.as_deref().map(Text::from);
                Exchange {
                    name: name.as_str().into(),
                    bytes,
                    datatype: text.clone(),
                    reduction: text.clone(),
                    communicator: text,
                    sequence: bytes,
                    rank: number,
                    ranks: number,
                    peer: number,
                    root: number,
                }
            });
            let all = Collectives::new(all.collect(), part).unwrap();
            prop_assert_eq!(&Collectives::from_joined(all.as_joined()), &all);
            prop_assert_eq!(all.shares(ns).map(|share| share.ns).sum::<u64>(), ns);
        }
    }
}
