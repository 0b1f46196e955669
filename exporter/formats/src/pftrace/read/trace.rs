//! Gives an importer the processes and the records of a file's packets.

use std::collections::BTreeSet;
use std::io;

use rocspan_collector::record::{Event, Process, ProcessKey, Range, RangeKind, Thread};
use rocspan_protos::TrackDescriptor;

use super::packets::{Packets, damaged};
use super::sequence::Sequence;
use super::signature::{Signature, version_in};
use super::slices::{Found, Slice, Slices};
use super::tracks::Tracks;
use super::{events, info};
use crate::import::importer::{Importer, InputFile};
use crate::import::order::sorter::Sorter;
use crate::pftrace::Dialect;
use crate::pftrace::decoded::DecodedEvent;
use crate::pftrace::schema::signature::Bracket;
use crate::pftrace::schema::{self, host};

/// A file that is being read.
#[derive(Default)]
pub struct Reader {
    pub sequence: Sequence,
    pub slices: Slices,
    pub trace: Trace,
}

impl Reader {
    /// `is_whole` says that the packets are all of the file, so that each end has its begin.
    pub fn read(
        &mut self,
        packets: &mut Packets,
        is_whole: bool,
        file: &InputFile,
        importer: &mut Importer<'_>,
    ) -> io::Result<()> {
        while let Some(packet) = packets.next()? {
            self.sequence.update(&packet);
            if let Some(track) = packet.track_descriptor() {
                if let Some(version) = version_in(track) {
                    self.begin_again(version, file, importer)?;
                }
                self.trace.describe(track, file, importer)?;
            } else if packet.event.is_some() {
                match self.slices.take(&packet, &mut self.sequence).ok_or_else(damaged)? {
                    Found::Slice(slice) => self.trace.slice(&slice, importer)?,
                    Found::Point(point) => self.trace.point(point, importer)?,
                    Found::Unpaired if is_whole => return Err(damaged()),
                    Found::Begin | Found::Unpaired => {}
                }
            }
            if is_whole {
                importer.count_read(file, || packets.share_read());
            }
        }
        Ok(())
    }

    /// Files that were joined with `cat` each number their tracks afresh.
    fn begin_again(
        &mut self,
        version: u32,
        file: &InputFile,
        importer: &mut Importer<'_>,
    ) -> io::Result<()> {
        if let Some(cause) = (Signature { version, generation: 0 }).refusal() {
            return Err(io::Error::other(cause));
        }
        self.sequence = Sequence::new(Dialect::of_version(version).spelling());
        if !self.trace.tracks.is_empty() {
            self.finish(false, file, importer)?;
            self.trace = Trace::default();
        }
        Ok(())
    }

    /// `in_packet` says that the file ends within a packet.
    pub fn finish(
        &mut self,
        in_packet: bool,
        file: &InputFile,
        importer: &mut Importer<'_>,
    ) -> io::Result<()> {
        self.slices.take_open().try_for_each(|begin| self.trace.endless(&begin, importer))?;
        self.trace.finish(in_packet, file, importer)
    }
}

#[derive(Default)]
pub struct Trace {
    pub tracks: Tracks,
    /// The processes that have not ended.
    running: BTreeSet<ProcessKey>,
    /// The process that was introduced last.
    latest: Option<ProcessKey>,
    bracket: Option<Bracket>,
    /// By their track. rocspan 0.1.0 described an agent's track after its children had events.
    unplaced: Sorter<1, Event>,
}

impl Trace {
    fn describe(
        &mut self,
        track: &TrackDescriptor,
        file: &InputFile,
        importer: &mut Importer<'_>,
    ) -> io::Result<()> {
        let process =
            track.process.as_ref().map(|_| importer.add_process(Process::default(), file));
        self.running.extend(process);
        self.latest = process.or(self.latest);
        self.bracket = Bracket::of(track).or(self.bracket);
        self.tracks.describe(track, process).ok_or_else(damaged)?;
        if let Some(thread) = &track.thread
            && let Some(name) = thread.thread_name.as_deref()
        {
            let thread = Thread { tid: thread.tid().cast_unsigned(), name: name.into() };
            self.push(track.uuid(), Event::Thread(thread), importer)?;
        }
        Ok(())
    }

    fn push(&mut self, track: u64, event: Event, importer: &mut Importer<'_>) -> io::Result<()> {
        match self.tracks.process(track) {
            Some(key) => importer.push(key, event),
            None => self.unplaced.push([track], &event),
        }
    }

    fn point(&mut self, point: &DecodedEvent, importer: &mut Importer<'_>) -> io::Result<()> {
        if !events::is_info(point) {
            let event = events::point(point, &self.tracks);
            return event.map_or(Ok(()), |event| self.push(point.track, event, importer));
        }
        let key = self.tracks.process(point.track).ok_or_else(damaged)?;
        if info::take(point, importer.traced(key)) {
            self.running.remove(&key);
        } else if &*point.name == schema::info::PROCESS
            && let Some(earlier) = importer.join_piece(key)
        {
            self.tracks.rekey(point.track, earlier);
            self.running.remove(&key);
            self.running.insert(earlier);
            self.latest = Some(earlier);
        }
        Ok(())
    }

    fn slice(&mut self, slice: &Slice<'_>, importer: &mut Importer<'_>) -> io::Result<()> {
        let Some(mut event) = slice.record(&self.tracks) else { return Ok(()) };
        let track = slice.begin.track;
        if let Event::Range(range) = &mut event {
            if !slice.begin.args.has(host::KIND)
                && let Some(key) = self.tracks.process(track)
                && &*importer.traced(key).process.source == Process::PYTORCH
            {
                range.kind = RangeKind::in_pytorch(&range.name);
            }
            if self.share(track, range, slice.unfinished, importer) {
                return Ok(());
            }
        }
        let end = slice.split_end(&mut event);
        self.push(track, event, importer)?;
        end.map_or(Ok(()), |end| self.push(track, end, importer))
    }

    fn endless(&mut self, begin: &DecodedEvent, importer: &mut Importer<'_>) -> io::Result<()> {
        let thread = self.tracks.thread(begin.track).filter(|_| &*begin.category == host::ROCTX);
        // One that has no ID came whole, and its end is what was cut off.
        if let Some(range) = thread.map(|thread| host::read_range(begin, thread))
            && range.correlation != 0
            && !self.share(begin.track, &range, true, importer)
        {
            self.push(begin.track, Event::Range(range), importer)?;
        }
        Ok(())
    }

    fn share(
        &self,
        track: u64,
        range: &Range,
        unfinished: bool,
        importer: &mut Importer<'_>,
    ) -> bool {
        let key = self.tracks.process(track);
        key.is_some_and(|key| importer.pieces.share(key, range, unfinished))
    }

    fn finish(
        &mut self,
        in_packet: bool,
        file: &InputFile,
        importer: &mut Importer<'_>,
    ) -> io::Result<()> {
        let mut unplaced = std::mem::take(&mut self.unplaced).finish()?;
        while let Some(([track], event)) = unplaced.next()? {
            match (self.tracks.process(track), self.running.last()) {
                (Some(key), _) => importer.push(key, event)?,
                (None, Some(&only)) if self.running.len() == 1 => importer.push(only, event)?,
                (None, Some(&any)) => importer.lose(any, "records whose process was cut off", 1),
                (None, None) => return Err(damaged()),
            }
        }
        if let (Some(key), Some(Bracket::End(Some(piece)))) = (self.latest, self.bracket) {
            importer.pieces.end(key, piece);
        }
        let has_its_end = match self.bracket {
            Some(bracket) => bracket != Bracket::Begin,
            None => self.latest.is_some(),
        };
        if in_packet || !has_its_end || !self.running.is_empty() {
            let any = self.running.last().copied().or(self.latest);
            let unknown = Process { source: "pftrace".into(), ..Process::default() };
            self.running.insert(any.unwrap_or_else(|| importer.add_process(unknown, file)));
            let cause = format!("{} is cut off or still being written", file.name());
            self.running.iter().for_each(|key| importer.gap(*key, &cause));
        }
        Ok(())
    }
}
