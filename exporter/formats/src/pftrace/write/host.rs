//! Calls, ranges and marks, on their threads.

use rocspan_collector::record::{
    Call, HostCallback, Interval, Links, Mark, Nanos, Range, RangeEnd, RangeScope, RecordId, Role,
    Tid,
};
use rocspan_protos::track_event::Type;

use super::flows::Pair;
use super::indexer::Noted;
use super::lanes::Place;
use super::process::{ProcessWriter, Shared};
use crate::pftrace::index::End;
use crate::pftrace::schema::tracks::TrackKey;
use crate::pftrace::schema::{common, host};

/// A range whose begin is written, and whose end is not.
pub struct OpenRange {
    key: TrackKey,
    place: Place,
    start: Nanos,
    noted: Noted,
}

impl ProcessWriter {
    pub fn call(&mut self, call: &Call, links: &Links, shared: &mut Shared) {
        let Shared { packets, flow_ids, .. } = shared;
        let time = call.time.forward();
        let slot = self.tracks.for_slice(&TrackKey::Thread(call.thread), time, packets);
        let flows = self.flows.leave(links.id, links.expected_work, flow_ids);
        let begin = packets.event(Type::SliceBegin, slot);
        let calls_back = links.expected_work == 0 && call.role() == Role::HostFunctionLaunch;
        let callback = calls_back.then(|| self.flows.id_of(Pair::Callback(call.correlation)));
        let mut begin = host::write_call(begin, call, links.damage, flows, callback);
        self.additions.write(&mut begin);
        begin.at(time.start);
        packets.event(Type::SliceEnd, slot).at(time.end);
    }

    pub fn range(&mut self, range: &Range, links: &Links, shared: &mut Shared) {
        let packets = &mut shared.packets;
        let nests = range.scope == RangeScope::Thread;
        let key = if nests { TrackKey::Thread } else { TrackKey::ProcessRanges }(range.thread);
        let recorded = Interval::new(range.start, range.end.unwrap_or(range.start));
        let track = self.tracks.get(&key, packets);
        let place = match range.end {
            Some(_) => track.lanes.place(recorded.forward()),
            None => track.lanes.open(range.start, nests),
        };
        let slot = track.slot(place, packets);
        let begin = packets.event(Type::SliceBegin, slot);
        let mut begin = host::write_range(begin, range, links.damage);
        if range.gradient.backward != 0 {
            begin.terminating_flow(self.flows.id_of(Pair::Gradient(range.gradient.backward)));
        }
        if range.gradient.forward != 0 {
            begin.flow(self.flows.id_of(Pair::Gradient(range.gradient.forward)));
        }
        self.additions.write(&mut begin);
        begin.at(range.start);
        if range.end.is_some() {
            return packets.event(Type::SliceEnd, slot).at(recorded.forward().end);
        }
        if place.lane == 0 {
            self.open_stacks.entry(range.thread).or_default().push(links.id);
        }
        let (start, noted) = (range.start, shared.index.latest());
        self.open_ranges.insert(links.id, OpenRange { key, place, start, noted });
    }

    pub fn range_end(&mut self, end: &RangeEnd, links: &Links, shared: &mut Shared) {
        let Some(id) = links.range else { return };
        if let Some(OpenRange { key: TrackKey::Thread(thread), place, .. }) =
            self.open_ranges.get(&id)
            && place.lane == 0
        {
            // An end closes the innermost slice, so those whose own end was lost must go first.
            let (thread, own) = (*thread, std::mem::take(&mut self.additions));
            while let Some(inner) = self.open_stacks.get_mut(&thread).and_then(Vec::pop)
                && inner != id
            {
                self.close(inner, end.time, true, shared);
            }
            self.additions = own;
        }
        self.close(id, end.time, end.unfinished, shared);
    }

    fn close(&mut self, id: RecordId, time: Nanos, unfinished: bool, shared: &mut Shared) {
        let Some(OpenRange { key, place, start, noted }) = self.open_ranges.remove(&id) else {
            return;
        };
        let packets = &mut shared.packets;
        let track = self.tracks.get(&key, packets);
        let drawn = track.lanes.close(place, time.max(start));
        let (slot, has_ended) = (track.slot(place, packets), track.has_ended);
        shared.index.end(noted, End { track: slot.track, time, unfinished });
        let mut end = packets.event(Type::SliceEnd, slot);
        host::write_range_end(&mut end, unfinished);
        if drawn != time {
            common::write_moved_end(&mut end, Interval::new(start, time));
        }
        self.additions.write(&mut end);
        end.at(drawn);
        if has_ended {
            self.tracks.end(&key);
        }
    }

    pub fn end_thread(&mut self, tid: Tid) {
        if self.open_stacks.get(&tid).is_some_and(Vec::is_empty) {
            self.open_stacks.remove(&tid);
        }
        self.tracks.end(&TrackKey::ProcessRanges(tid));
        self.tracks.end(&TrackKey::Thread(tid));
    }

    pub fn host_callback(&mut self, callback: &HostCallback, shared: &mut Shared) {
        let flow = self.flows.id_of(Pair::Callback(callback.correlation));
        self.simple_after(callback, Some(flow), shared);
    }

    pub fn mark(&mut self, mark: &Mark, links: &Links, shared: &mut Shared) {
        let packets = &mut shared.packets;
        let slot = self.tracks.for_point(&TrackKey::Thread(mark.thread), packets);
        let mut instant = host::write_mark(packets.event(Type::Instant, slot), mark, links.damage);
        self.additions.write(&mut instant);
        instant.at(mark.time);
    }
}
