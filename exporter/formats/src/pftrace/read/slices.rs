//! Pairs the begins of slices with their ends.

use std::collections::BTreeMap;
use std::mem::{replace, swap, take};

use rocspan_collector::record::{Event, Nanos, Range, RangeEnd};
use rocspan_protos::track_event::Type;

use super::events;
use super::packet::Packet;
use super::sequence::Sequence;
use super::tracks::Tracks;
use crate::pftrace::decoded::DecodedEvent;
use crate::pftrace::schema::{common, host};

/// What an event turns out to be.
pub enum Found<'a> {
    Begin,
    Slice(Slice<'a>),
    /// The end of no slice that has begun.
    Unpaired,
    /// An instant, or a counter's value.
    Point(&'a DecodedEvent),
}

pub struct Slice<'a> {
    pub begin: &'a DecodedEvent,
    /// As it was recorded.
    pub end: Nanos,
    pub unfinished: bool,
}

impl Slice<'_> {
    /// `None` if the writer derived it from other records.
    #[inline]
    pub fn record(&self, tracks: &Tracks) -> Option<Event> {
        events::slice(self.begin, self.end, tracks.thread(self.begin.track))
    }

    /// Takes the end off the slice's record, if that is a range which did not come whole. The
    /// correlator treats those otherwise.
    #[inline]
    pub fn split_end(&self, record: &mut Event) -> Option<Event> {
        let Event::Range(Range { start, end, correlation, .. }) = record else { return None };
        let (correlation, time, unfinished) = (*correlation, self.end, self.unfinished);
        (unfinished || self.begin.args.has(host::BEGUN_OPEN) && time > *start).then(|| {
            *end = None;
            Event::RangeEnd(RangeEnd { correlation, time, unfinished })
        })
    }
}

pub struct Slices {
    event: DecodedEvent,
    /// The latest begin. Most are followed by their ends, and so need no memory of their own.
    begin: DecodedEvent,
    has_begin: bool,
    /// For each track, the other slices that have begun.
    open: BTreeMap<u64, Vec<DecodedEvent>>,
}

impl Default for Slices {
    fn default() -> Self {
        let blank = || Sequence::default().blank();
        Self { event: blank(), begin: blank(), has_begin: false, open: BTreeMap::new() }
    }
}

impl Slices {
    /// Takes a packet with an event. `None` if that is damaged.
    #[inline]
    pub fn take(&mut self, packet: &Packet<'_>, sequence: &mut Sequence) -> Option<Found<'_>> {
        sequence.resolve_into(packet, &mut self.event)?;
        Some(match self.event.kind {
            Type::SliceBegin => {
                self.put_aside();
                swap(&mut self.event, &mut self.begin);
                self.has_begin = true;
                Found::Begin
            }
            Type::SliceEnd => {
                let DecodedEvent { track, time, args, .. } = &self.event;
                let time = args.int(common::RECORDED_END).unwrap_or(*time);
                let (track, unfinished) = (*track, args.has(host::UNFINISHED));
                self.end(track, time, unfinished).map_or(Found::Unpaired, Found::Slice)
            }
            _ => Found::Point(&self.event),
        })
    }

    /// Ends the innermost open slice of a track.
    #[inline]
    pub fn end(&mut self, track: u64, end: Nanos, unfinished: bool) -> Option<Slice<'_>> {
        if !(self.has_begin && self.begin.track == track) {
            self.put_aside();
            self.begin = self.open.get_mut(&track)?.pop()?;
        }
        self.has_begin = false;
        Some(Slice { begin: &self.begin, end, unfinished })
    }

    /// Gives up the slices that are open, and returns their begins.
    pub fn take_open(&mut self) -> impl Iterator<Item = DecodedEvent> + use<> {
        self.put_aside();
        take(&mut self.open).into_values().flatten()
    }

    #[inline]
    fn put_aside(&mut self) {
        if take(&mut self.has_begin) {
            let blank = DecodedEvent::blank(&self.begin.name);
            self.open.entry(self.begin.track).or_default().push(replace(&mut self.begin, blank));
        }
    }
}
