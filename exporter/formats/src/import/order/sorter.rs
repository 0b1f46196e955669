//! A stable sort of more than fits in memory.
//!
//! Values are packed, sorted a run at a time on another thread, and merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io;
use std::marker::PhantomData;
use std::mem::replace;
use std::panic::resume_unwind;
use std::thread::JoinHandle;

use super::pack::{Dictionary, Pack, Packer, Unpacker};
use super::runs::{Disk, Entry, Run, Spill, damaged, in_temporary_file};

const RUN_BYTES: usize = 1 << 20;
/// The merge needs room for each run, so a run has at least this much for each one before it.
const BYTES_PER_RUN: usize = 1 << 10;

/// Sorts values by keys of `N` numbers.
pub struct Sorter<const N: usize, T> {
    run_bytes: usize,
    /// Each key, with where its value is in the packer.
    entries: Vec<Entry<N>>,
    packer: Packer,
    /// The runs on disk. While `spilling` sorts and writes the newest run, that thread has them.
    spill: Spill<N>,
    spilling: Option<JoinHandle<io::Result<Spill<N>>>>,
    values: PhantomData<T>,
}

impl<const N: usize, T: Pack> Default for Sorter<N, T> {
    fn default() -> Self {
        Self::new(RUN_BYTES, false)
    }
}

impl<const N: usize, T: Pack> Sorter<N, T> {
    fn new(run_bytes: usize, grouped: bool) -> Self {
        let (entries, packer, spilling, values) = Default::default();
        Self { run_bytes, entries, packer, spill: Spill::new(grouped), spilling, values }
    }

    /// For keys whose first number takes few values, and can be changed when all are there.
    pub fn grouped() -> Self {
        Self::new(RUN_BYTES, true)
    }

    pub fn push(&mut self, key: [u64; N], value: &T) -> io::Result<()> {
        let start = self.packer.bytes.len() as u32;
        value.pack(&mut self.packer);
        self.entries.push((key, start..self.packer.bytes.len() as u32));
        if self.packer.bytes.len() + size_of_val(self.entries.as_slice()) >= self.run_bytes {
            let mut spill = self.end_run()?;
            self.run_bytes = self.run_bytes.max(spill.runs() * BYTES_PER_RUN);
            let write = move || spill.write().map(|()| spill).map_err(in_temporary_file);
            self.spilling = Some(std::thread::Builder::new().name("sort".into()).spawn(write)?);
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<Sorted<N, T>> {
        self.finish_renumbered(|first| first)
    }

    /// Replaces the first number of each key of a [`grouped`](Self::grouped) sorter.
    pub fn finish_renumbered(mut self, new: impl Fn(u64) -> u64) -> io::Result<Sorted<N, T>> {
        let (disk, mut runs, firsts) = self.end_run()?.into_runs();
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

    /// Waits for the run before, and fills its buffers with this one.
    fn end_run(&mut self) -> io::Result<Spill<N>> {
        let mut spill = match self.spilling.take() {
            Some(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic))?,
            None => replace(&mut self.spill, Spill::new(false)),
        };
        // Copies, so that the next run goes into memory that this core has in its cache.
        spill.entries.append(&mut self.entries);
        spill.values.append(&mut self.packer.bytes);
        Ok(spill)
    }
}

/// The values in the order of their keys.
pub struct Sorted<const N: usize, T> {
    /// Each unfinished run's next key, and its index.
    heads: BinaryHeap<Reverse<([u64; N], usize)>>,
    runs: Vec<Run>,
    disk: Disk,
    dictionary: Dictionary,
    values: PhantomData<T>,
}

impl<const N: usize, T: Pack> Sorted<N, T> {
    pub fn peek(&self) -> Option<&[u64; N]> {
        self.heads.peek().map(|Reverse((key, _))| key)
    }

    #[inline]
    pub fn next(&mut self) -> io::Result<Option<([u64; N], T)>> {
        let Some(mut head) = self.heads.peek_mut() else { return Ok(None) };
        let Reverse((key, index)) = *head;
        let run = &mut self.runs[index];
        let value = T::unpack(&mut Unpacker { bytes: run.value(), dictionary: &self.dictionary });
        if !run.advance(&mut head.0.0, &self.disk)? {
            *run = Run::default();
            PeekMut::pop(head);
        }
        Ok(Some((key, value.ok_or_else(damaged)?)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use rocspan_collector::record::Text;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn it_sorts_as_a_stable_sort_in_memory_does(
            entries in vec((0..4u64, prop_oneof![0..3u64, any::<u64>()], 0..3000usize), 0..300),
            run_bytes in 1..20_000usize,
            grouped: bool,
        ) {
            let mut sorter = Sorter::new(run_bytes, grouped);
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
        assert!(sorter.packer.dictionary.texts.len() < 30_000);
        let mut sorted = sorter.finish().unwrap();
        (0..60_000).for_each(|n| assert_eq!(sorted.next().unwrap(), Some(([n], text(n)))));
    }
}
