//! Reads a file that has an index, a section at a time, and only the sections that are needed.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use rocspan_collector::record::{Event, Interval, Nanos, ProcessKey, Text};

use super::events;
use super::packets::{Packets, damaged};
use super::slices::{Found, Slice};
use super::trace::Reader;
use super::tracks::Tracks;
use crate::import::InputError;
use crate::import::content::Content;
use crate::import::importer::{Importer, InputFile};
use crate::import::order::is_ordered;
use crate::pftrace::index::{Family, Index, Section, Share};

/// A section, with where it is and whose each of its shares is.
struct Placed {
    bytes: Range<u64>,
    section: Section,
    keys: Vec<ProcessKey>,
}

impl Placed {
    fn shares(&self) -> impl DoubleEndedIterator<Item = (ProcessKey, &Share)> {
        self.keys.iter().copied().zip(&self.section.shares)
    }
}

pub struct Sections {
    file: InputFile,
    reader: Reader,
    unread: VecDeque<Placed>,
    families: Vec<Family>,
    /// A call that starts outside this may have work in a section that is not read.
    whole_launches: Interval,
}

impl Sections {
    /// Gives `importer` all but the records on the timeline. `None` if the file has no index.
    pub fn survey(
        file: &InputFile,
        importer: &mut Importer<'_>,
    ) -> Result<Option<Self>, InputError> {
        let Some(index) = Index::of(&file.path, file.bytes) else { return Ok(None) };
        importer.only_surveys = true;
        let sections = Self::new(index, file, importer);
        sections.map(Some).map_err(|error| InputError::io(&file.path, &error))
    }

    fn new(index: Index, file: &InputFile, importer: &mut Importer<'_>) -> io::Result<Self> {
        let Index { sections, families } = index;
        let ends: Vec<_> = sections.iter().skip(1).map(|it| it.offset).collect();
        let mut processes = sections.iter().flat_map(|it| &it.shares).map(|it| it.process);
        let is_job = processes.next().is_some_and(|first| processes.any(|other| other != first));
        let (mut reader, mut unread) = (Reader::default(), VecDeque::new());
        for (section, end) in sections.into_iter().zip(ends.into_iter().chain([file.bytes])) {
            let bytes = section.offset..end;
            if section.describes || section.has_collectives && is_job {
                reader.read(&mut packets(file, &bytes)?, false, file, importer)?;
                reader.slices.take_open().for_each(drop);
            }
            let keys = section.shares.iter().map(|it| reader.trace.tracks.process(it.process));
            let keys = keys.collect::<Option<_>>().ok_or_else(damaged)?;
            let placed = Placed { bytes, section, keys };
            for (key, share) in placed.shares() {
                share.times().for_each(|time| importer.traced(key).coverage.reach(time));
            }
            unread.push_back(placed);
        }
        reader.finish(false, file, importer)?;
        let whole_launches = Interval::new(0, Nanos::MAX);
        Ok(Self { file: file.clone(), reader, unread, families, whole_launches })
    }

    /// How many records are still to be read.
    pub fn records(&self) -> u64 {
        let shares = self.unread.iter().flat_map(Placed::shares);
        shares.fold(0, |sum, (_, share)| sum.saturating_add(share.records))
    }

    /// Each share that is still to be read, in their order, with the earliest place that any of its
    /// records has in the order of time.
    pub fn starts(&self) -> impl DoubleEndedIterator<Item = (ProcessKey, Nanos)> {
        self.unread.iter().flat_map(Placed::shares).map(|(key, share)| (key, share.start()))
    }

    /// Leaves out the sections that have nothing to do with `window`, and returns how many records
    /// each of their shares has.
    pub fn narrow(&mut self, window: Interval) -> Vec<(ProcessKey, u64)> {
        let meets = |time: &Interval, it: Interval| time.start <= it.end && it.start <= time.end;
        // Work in the window belongs to the ranges around its launch, however early that was.
        let work = self.unread.iter().flat_map(Placed::shares).filter_map(|(_, it)| it.work());
        let launches = work.filter(|time| meets(time, window)).map(|time| time.start);
        let wanted = Interval::new(launches.fold(window.start, Nanos::min), window.end);
        let is_wanted = |placed: &Placed| {
            let mut times = placed.shares().flat_map(|(_, share)| share.times());
            // The memory in use is the sum of all allocations so far.
            let start = if placed.section.has_memory { 0 } else { wanted.start };
            times.any(|time| meets(&time, Interval::new(start, wanted.end)))
        };
        let is_wanted: Vec<_> = self.unread.iter().map(is_wanted).collect();
        // The neighbours show whether a step at the window's edge has further work.
        let mut is_read = (0..is_wanted.len())
            .map(|at| is_wanted[at.saturating_sub(1)..].iter().take(at.min(1) + 2).any(|it| *it));
        let mut left_out = Vec::new();
        self.unread.retain(|placed| {
            let is_read = is_read.next() == Some(true);
            let shares = placed.shares().filter(|_| !is_read);
            left_out.extend(shares.map(|(key, share)| (key, share.records)));
            is_read
        });
        if !left_out.is_empty() {
            self.whole_launches = wanted;
        }
        left_out
    }

    /// The families of annotations that might have been steps, and whether each was.
    pub fn families(&self) -> impl Iterator<Item = (ProcessKey, Text, bool)> {
        self.families.iter().filter_map(|Family { process, name, is_step }| {
            Some((self.reader.trace.tracks.process(*process)?, name.as_str().into(), *is_step))
        })
    }

    /// Gives `take` the next section's records, and returns the processes that have a share in it.
    pub fn read_next(
        &mut self,
        take: impl FnMut(ProcessKey, Event) -> io::Result<()>,
    ) -> Result<Option<Vec<ProcessKey>>, InputError> {
        let Some(placed) = self.unread.pop_front() else { return Ok(None) };
        self.read(&placed, take).map_err(|error| InputError::io(&self.file.path, &error))?;
        Ok(Some(placed.keys))
    }

    fn read(
        &mut self,
        placed: &Placed,
        take: impl FnMut(ProcessKey, Event) -> io::Result<()>,
    ) -> io::Result<()> {
        let Reader { sequence, slices, trace } = &mut self.reader;
        let (tracks, whole_launches) = (&trace.tracks, self.whole_launches);
        let mut out = Records { tracks, whole_launches, take };
        let mut packets = packets(&self.file, &placed.bytes)?;
        while let Some(packet) = packets.next()? {
            sequence.update(&packet);
            if packet.event.is_some() {
                match slices.take(&packet, sequence).ok_or_else(damaged)? {
                    Found::Slice(slice) => out.slice(&slice)?,
                    Found::Point(point) if !events::is_info(point) => {
                        let event = events::point(point, tracks);
                        event.map_or(Ok(()), |event| out.push(point.track, event))?;
                    }
                    Found::Begin | Found::Unpaired | Found::Point(_) => {}
                }
            }
        }
        for end in &placed.section.later_ends {
            out.slice(&slices.end(end.track, end.time, end.unfinished).ok_or_else(damaged)?)?;
        }
        slices.take_open().for_each(drop);
        if packets.cut_off { Err(damaged()) } else { Ok(()) }
    }
}

fn packets(file: &InputFile, bytes: &Range<u64>) -> io::Result<Packets> {
    Ok(Packets::new(Content::open_part(&file.path, bytes)?))
}

struct Records<'a, F> {
    tracks: &'a Tracks,
    whole_launches: Interval,
    take: F,
}

impl<F: FnMut(ProcessKey, Event) -> io::Result<()>> Records<'_, F> {
    fn slice(&mut self, slice: &Slice<'_>) -> io::Result<()> {
        let Some(mut event) = slice.record(self.tracks) else { return Ok(()) };
        let is_whole = |start| self.whole_launches.contains(Interval::at(start));
        match &mut event {
            Event::Call(call) if !is_whole(call.time.start) => call.launched = 0,
            Event::Range(range) if !is_whole(range.start) => range.launched = 0,
            _ => {}
        }
        let end = slice.split_end(&mut event);
        self.push(slice.begin.track, event)?;
        end.map_or(Ok(()), |end| self.push(slice.begin.track, end))
    }

    /// The survey has found those that are not on the timeline.
    fn push(&mut self, track: u64, event: Event) -> io::Result<()> {
        if !is_ordered(&event) {
            return Ok(());
        }
        (self.take)(self.tracks.process(track).ok_or_else(damaged)?, event)
    }
}
