//! What a program has asked of RCCL.
//!
//! The tail of a [`CollectivesDefined`](crate::records::CollectivesDefined) is a word that says
//! which part the kernel is, and then each [`Asked`]. One `Asked` also follows the arguments of an
//! RCCL call.

use crate::records::MAX_TAIL;

/// Stands for a number that is not known, or that a function does not have.
pub const UNKNOWN: u64 = u64::MAX;
/// The most that one kernel can be said to run.
pub const MAX_PER_KERNEL: usize = (MAX_TAIL - WORD) / Asked::BYTES;

const WORD: usize = size_of::<u64>();
const FIELDS: usize = 10;

/// A collective, a send or a receive. Each field may be [`UNKNOWN`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Asked {
    /// Its place among [`rccl_exports`](crate::functions::rccl_exports).
    pub function: u64,
    /// The count of elements.
    pub count: u64,
    /// `ncclDataType_t`.
    pub datatype: u64,
    /// `ncclRedOp_t`.
    pub reduction: u64,
    /// A hash that is the same on all ranks of the communicator.
    pub communicator: u64,
    /// Numbers the communicator's collectives from 1. The sends to each peer have their own
    /// numbers, and so have the receives.
    pub sequence: u64,
    /// The caller's rank in the communicator.
    pub rank: u64,
    /// How many ranks that has.
    pub ranks: u64,
    /// The other end of a send or a receive.
    pub peer: u64,
    /// The rank that a collective starts from or ends at.
    pub root: u64,
}

impl Asked {
    /// Nothing is known of it.
    pub const NOTHING: Self = Self::from_words([UNKNOWN; FIELDS]);
    const BYTES: usize = FIELDS * WORD;

    const fn from_words(words: [u64; FIELDS]) -> Self {
        let [function, count, datatype, reduction, communicator, sequence, rank, ranks, peer, root] =
            words;
        Self {
            function,
            count,
            datatype,
            reduction,
            communicator,
            sequence,
            rank,
            ranks,
            peer,
            root,
        }
    }

    /// Adds it to a tail.
    pub fn write(&self, tail: &mut Vec<u8>) {
        let words: [u64; FIELDS] = [
            self.function,
            self.count,
            self.datatype,
            self.reduction,
            self.communicator,
            self.sequence,
            self.rank,
            self.ranks,
            self.peer,
            self.root,
        ];
        tail.extend_from_slice(words.map(u64::to_ne_bytes).as_flattened());
    }

    /// Those that were written to these bytes.
    pub fn all_in(bytes: &[u8]) -> impl Iterator<Item = Self> {
        let each = bytes.as_chunks::<WORD>().0.as_chunks::<FIELDS>().0;
        each.iter().map(|words| Self::from_words(words.map(u64::from_ne_bytes)))
    }
}

/// The tail for a kernel. `part` is 0 if it runs them alone, and else counts from 1 the kernels that
/// run them together.
pub fn tail(part: u32, all: &[Asked]) -> Vec<u8> {
    let mut tail = Vec::with_capacity(WORD + all.len() * Asked::BYTES);
    tail.extend(u64::from(part).to_ne_bytes());
    all.iter().for_each(|asked| asked.write(&mut tail));
    tail
}

/// What was given to [`tail`].
pub fn read_tail(tail: &[u8]) -> Option<(u32, impl Iterator<Item = Asked>)> {
    let (part, all) = tail.split_first_chunk()?;
    Some((u64::from_ne_bytes(*part).try_into().ok()?, Asked::all_in(all)))
}
