//! The sorter's runs, as they are written and read back.
//!
//! An entry is its key's differences from the key before, a length and a value. All runs but the
//! last go to one temporary file, which has no name, so nobody else can open it and nothing is
//! left behind.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::varint::{put_varint, take_varint};

/// What all runs together read ahead while they are merged.
const MERGE_BYTES: usize = 4 << 20;

/// A key, and where its value is.
pub type Entry<const N: usize> = ([u64; N], Range<u32>);

/// The runs so far, and the entries of the next.
pub struct Spill<const N: usize> {
    pub entries: Vec<Entry<N>>,
    pub values: Vec<u8>,
    /// Whether a run is cut wherever the first number of the keys changes.
    grouped: bool,
    sorted: Vec<u8>,
    /// Each group of `sorted`, with that number.
    groups: Vec<(u64, Range<usize>)>,
    file: Option<File>,
    written: Vec<(u64, Range<u64>)>,
}

impl<const N: usize> Spill<N> {
    pub fn new(grouped: bool) -> Self {
        let (entries, values, sorted, groups, file, written) = Default::default();
        Self { entries, values, grouped, sorted, groups, file, written }
    }

    pub fn runs(&self) -> usize {
        self.written.len()
    }

    pub fn write(&mut self) -> io::Result<()> {
        self.sort();
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        self.file.insert(file).write_all(&self.sorted)?;
        let start = self.written.last().map_or(0, |(_, run)| run.end);
        let in_file = |group: &Range<usize>| start + group.start as u64..start + group.end as u64;
        self.written.extend(self.groups.iter().map(|(first, group)| (*first, in_file(group))));
        Ok(())
    }

    /// Also returns the first number of each run's first key.
    pub fn into_runs(mut self) -> (Disk, Vec<Run>, Vec<u64>) {
        self.sort();
        let read_ahead = (MERGE_BYTES / self.written.len().max(1)).clamp(1 << 12, 1 << 16);
        let written =
            self.written.into_iter().map(|(first, rest)| (Run { rest, ..Run::default() }, first));
        let held = |group: Range<usize>| Run { bytes: self.sorted[group].into(), ..Run::default() };
        let held = self.groups.into_iter().map(|(first, group)| (held(group), first));
        let (runs, firsts) = written.chain(held).unzip();
        (Disk { file: self.file, read_ahead }, runs, firsts)
    }

    fn sort(&mut self) {
        self.entries.sort_by_key(|(key, _)| *key);
        self.sorted.clear();
        self.groups.clear();
        let mut before = [0; N];
        for (key, value) in self.entries.drain(..) {
            if self.groups.last().is_none_or(|(first, _)| self.grouped && *first != key[0]) {
                self.groups.push((key[0], self.sorted.len()..0));
                before = [0; N];
            }
            for (word, before) in key.iter().zip(before) {
                let step = word.wrapping_sub(before).cast_signed();
                put_varint(&mut self.sorted, ((step << 1) ^ (step >> 63)).cast_unsigned());
            }
            put_varint(&mut self.sorted, value.len() as u64);
            self.sorted.extend(&self.values[value.start as usize..value.end as usize]);
            self.groups.last_mut().into_iter().for_each(|(_, group)| group.end = self.sorted.len());
            before = key;
        }
        self.values.clear();
    }
}

pub struct Disk {
    file: Option<File>,
    read_ahead: usize,
}

#[derive(Default)]
pub struct Run {
    bytes: Vec<u8>,
    /// Where the current entry's value is in `bytes`.
    value: Range<usize>,
    /// What is still in the file.
    rest: Range<u64>,
}

impl Run {
    /// The current entry's.
    pub fn value(&self) -> &[u8] {
        &self.bytes[self.value.clone()]
    }

    /// Moves `key` and `value` on to the next entry, if there is one.
    pub fn advance<const N: usize>(&mut self, key: &mut [u64; N], disk: &Disk) -> io::Result<bool> {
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

pub fn damaged() -> io::Error {
    in_temporary_file(io::Error::other("it does not hold what was written"))
}

pub fn in_temporary_file(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let folder = folder.display();
    io::Error::other(format!("cannot sort in {folder}: {error}; TMPDIR names another folder"))
}
