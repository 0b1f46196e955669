//! A stable sort of more than fits in memory.
//!
//! Values are packed, sorted a run at a time, and merged. All runs but the last go to one
//! temporary file, which has no name, so nobody else can open it and nothing is left behind.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, Write};
use std::marker::PhantomData;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::pack::{Pack, Packer, Unpacker, put_varint, take_varint};
use crate::record::Text;

const RUN_BYTES: usize = 4 << 20;
/// What all runs together read ahead while they are merged.
const MERGE_BYTES: usize = 4 << 20;

/// Sorts values by keys of `N` numbers.
pub struct Sorter<const N: usize, T> {
    run_bytes: usize,
    /// Each key, with where its value is in the packer.
    entries: Vec<([u64; N], Range<u32>)>,
    packer: Packer,
    /// A sorted run. An entry is its key's differences from the key before, a length and a value.
    sorted: Vec<u8>,
    /// Whether a run is cut wherever the first number of the keys changes.
    grouped: bool,
    /// Each piece of `sorted`, with that number.
    pieces: Vec<(u64, Range<usize>)>,
    file: Option<File>,
    runs: Vec<(u64, Range<u64>)>,
    values: PhantomData<T>,
}

impl<const N: usize, T: Pack> Default for Sorter<N, T> {
    fn default() -> Self {
        Self::with_runs_of(RUN_BYTES)
    }
}

impl<const N: usize, T: Pack> Sorter<N, T> {
    fn with_runs_of(run_bytes: usize) -> Self {
        let (entries, packer, sorted, grouped, pieces, file, runs, values) = Default::default();
        Self { run_bytes, entries, packer, sorted, grouped, pieces, file, runs, values }
    }

    /// For keys whose first number takes few values, and can be changed when all are there.
    pub fn grouped() -> Self {
        Self { grouped: true, ..Self::default() }
    }

    pub fn push(&mut self, key: [u64; N], value: &T) -> io::Result<()> {
        let start = self.packer.bytes.len() as u32;
        value.pack(&mut self.packer);
        self.entries.push((key, start..self.packer.bytes.len() as u32));
        if self.packer.bytes.len() + size_of_val(self.entries.as_slice()) >= self.run_bytes {
            self.spill().map_err(in_temporary_file)?;
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<Sorted<N, T>> {
        self.finish_renumbered(|first| first)
    }

    /// Replaces the first number of each key of a [`grouped`](Self::grouped) sorter.
    pub fn finish_renumbered(mut self, new: impl Fn(u64) -> u64) -> io::Result<Sorted<N, T>> {
        self.sort();
        let read_ahead = (MERGE_BYTES / self.runs.len().max(1)).clamp(1 << 12, 1 << 16);
        let spilled =
            self.runs.into_iter().map(|(first, rest)| (first, Run { rest, ..Run::default() }));
        let held = |piece: Range<usize>| Run { bytes: self.sorted[piece].into(), ..Run::default() };
        let held = self.pieces.into_iter().map(|(first, piece)| (first, held(piece)));
        let (firsts, mut runs): (Vec<_>, Vec<_>) = spilled.chain(held).unzip();
        let disk = Disk { file: self.file, read_ahead };
        let mut heads = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            let mut key = [0; N];
            if run.advance(&mut key, &disk)? {
                key[0] = new(firsts[index]);
                heads.push(Reverse((key, index)));
            }
        }
        Ok(Sorted { heads, runs, disk, dictionary: self.packer.dictionary, values: PhantomData })
    }

    fn sort(&mut self) {
        self.entries.sort_by_key(|(key, _)| *key);
        self.sorted.clear();
        self.pieces.clear();
        let mut before = [0; N];
        for (key, value) in self.entries.drain(..) {
            if self.pieces.last().is_none_or(|(first, _)| self.grouped && *first != key[0]) {
                self.pieces.push((key[0], self.sorted.len()..0));
                before = [0; N];
            }
            for (word, before) in key.iter().zip(before) {
                let step = word.wrapping_sub(before).cast_signed();
                put_varint(&mut self.sorted, ((step << 1) ^ (step >> 63)).cast_unsigned());
            }
            put_varint(&mut self.sorted, value.len() as u64);
            self.sorted.extend(&self.packer.bytes[value.start as usize..value.end as usize]);
            self.pieces.last_mut().into_iter().for_each(|(_, piece)| piece.end = self.sorted.len());
            before = key;
        }
        self.packer.bytes.clear();
    }

    fn spill(&mut self) -> io::Result<()> {
        self.sort();
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        self.file.insert(file).write_all(&self.sorted)?;
        let start = self.runs.last().map_or(0, |(_, run)| run.end);
        let in_file = |piece: &Range<usize>| start + piece.start as u64..start + piece.end as u64;
        self.runs.extend(self.pieces.iter().map(|(first, piece)| (*first, in_file(piece))));
        Ok(())
    }
}

/// The values in the order of their keys.
pub struct Sorted<const N: usize, T> {
    /// Each unfinished run's next key, and its index.
    heads: BinaryHeap<Reverse<([u64; N], usize)>>,
    runs: Vec<Run>,
    disk: Disk,
    dictionary: Vec<Text>,
    values: PhantomData<T>,
}

impl<const N: usize, T: Pack> Sorted<N, T> {
    pub fn peek(&self) -> Option<&[u64; N]> {
        self.heads.peek().map(|Reverse((key, _))| key)
    }

    pub fn next(&mut self) -> io::Result<Option<([u64; N], T)>> {
        let Some(mut head) = self.heads.peek_mut() else { return Ok(None) };
        let Reverse((key, index)) = *head;
        let run = &mut self.runs[index];
        let bytes = &run.bytes[run.value.clone()];
        let value = T::unpack(&mut Unpacker { bytes, dictionary: &self.dictionary });
        if !run.advance(&mut head.0.0, &self.disk)? {
            *run = Run::default();
            PeekMut::pop(head);
        }
        Ok(Some((key, value.ok_or_else(damaged)?)))
    }
}

struct Disk {
    file: Option<File>,
    read_ahead: usize,
}

#[derive(Default)]
struct Run {
    bytes: Vec<u8>,
    /// Where the current entry's value is in `bytes`.
    value: Range<usize>,
    /// What is still in the file.
    rest: Range<u64>,
}

impl Run {
    /// Moves `key` and `value` on to the next entry, if there is one.
    fn advance<const N: usize>(&mut self, key: &mut [u64; N], disk: &Disk) -> io::Result<bool> {
        let mut at = self.have(self.value.end, 10 * (N + 1), disk)?;
        let mut bytes = &self.bytes[at..];
        if bytes.is_empty() {
            return Ok(false);
        }
        for word in key {
            let step = take_varint(&mut bytes).ok_or_else(damaged)?;
            *word = word.wrapping_add((step >> 1) ^ (step & 1).wrapping_neg());
        }
        let len = take_varint(&mut bytes).ok_or_else(damaged)? as usize;
        at = self.have(self.bytes.len() - bytes.len(), len, disk)?;
        self.value = at..at + len;
        Ok(true)
    }

    /// Sees to it that `count` bytes from `at` are in memory, and returns where they now begin.
    #[inline]
    fn have(&mut self, at: usize, count: usize, disk: &Disk) -> io::Result<usize> {
        let short = self.bytes.len() - at < count && !self.rest.is_empty();
        let Some(file) = disk.file.as_ref().filter(|_| short) else { return Ok(at) };
        self.bytes.drain(..at);
        let kept = self.bytes.len();
        let more = (self.rest.end - self.rest.start).min(count.max(disk.read_ahead) as u64);
        self.bytes.resize(kept + more as usize, 0);
        file.read_exact_at(&mut self.bytes[kept..], self.rest.start).map_err(in_temporary_file)?;
        self.rest.start += more;
        Ok(0)
    }
}

fn damaged() -> io::Error {
    in_temporary_file(io::Error::other("it does not hold what was written"))
}

fn in_temporary_file(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let folder = folder.display();
    io::Error::other(format!("cannot sort in {folder}: {error}; TMPDIR names another folder"))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn it_sorts_as_a_stable_sort_in_memory_does(
            entries in vec((0..4u64, prop_oneof![0..3u64, any::<u64>()], 0..3000usize), 0..300),
            run_bytes in 1..20_000usize,
            grouped: bool,
        ) {
            let mut sorter = Sorter { grouped, ..Sorter::with_runs_of(run_bytes) };
            let renumbered = |major| if grouped { 3 - major } else { major };
            let mut expected = Vec::new();
            for (index, (major, minor, len)) in entries.into_iter().enumerate() {
                let entry = ([major, minor], vec![index as u64; len * (index % 3)]);
                sorter.push(entry.0, &entry.1).unwrap();
                expected.push(([renumbered(major), minor], entry.1));
            }
            expected.sort_by_key(|(key, _)| *key);
            let mut sorted = sorter.finish_renumbered(renumbered).unwrap();
            let found: Vec<_> = std::iter::from_fn(|| sorted.next().unwrap()).collect();
            prop_assert_eq!(found, expected);
        }
    }

    #[test]
    fn texts_beyond_the_dictionary_come_back_too() {
        let text = |n: u64| Text::from(format!("{n:0100}").as_str());
        let mut sorter = Sorter::default();
        (0..60_000).rev().for_each(|n| sorter.push([n], &text(n)).unwrap());
        assert!(sorter.packer.dictionary.len() < 30_000);
        let mut sorted = sorter.finish().unwrap();
        (0..60_000).for_each(|n| assert_eq!(sorted.next().unwrap(), Some(([n], text(n)))));
    }
}
