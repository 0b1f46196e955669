//! Calls, ranges and marks, on their threads.

use rocspan_collector::record::{
    Call, Damage, Interval, Links, Mark, Nanos, Range, RangeEnd, RangeScope, RecordId,
};
use rocspan_protos::track_event::Type;

use super::details;
use super::lanes::Place;
use super::packets::Value;
use super::process::{ProcessWriter, Shared};
use super::tracks::Topic;

/// A range whose begin is written, and whose end is not.
pub struct OpenRange {
    topic: Topic,
    place: Place,
    start: Nanos,
}

impl ProcessWriter {
    pub fn call(&mut self, call: &Call, links: &Links, shared: &mut Shared) {
        let Shared { packets, flow_ids, .. } = shared;
        let time = call.time.forward();
        let slot = self.tracks.for_slice(&Topic::Thread(call.thread), time, packets);
        let mut begin =
            packets.event(Type::SliceBegin, slot).named(call.domain.library(), &call.name);
        details::call(&mut begin, call);
        details::damage(&mut begin, links.damage, call.time);
        let flows = self.flows.leave(links.id, links.expected_work, flow_ids);
        let is_told_by_flows = flows.end - flows.start == u64::from(call.launched);
        begin.int("rocspan.launched", (!is_told_by_flows).then_some(call.launched));
        flows.for_each(|id| begin.flow(id));
        details::correlation(&mut begin, call.correlation);
        begin.at(time.start);
        packets.event(Type::SliceEnd, slot).at(time.end);
    }

    pub fn range(&mut self, range: &Range, links: &Links, shared: &mut Shared) {
        let packets = &mut shared.packets;
        let nests = range.scope == RangeScope::Thread;
        let topic = if nests { Topic::Thread } else { Topic::ProcessRanges }(range.thread);
        let recorded = Interval::new(range.start, range.end.unwrap_or(range.start));
        let track = self.tracks.get(&topic, packets);
        let place = match range.end {
            Some(_) => track.lanes.place(recorded.forward()),
            None => track.lanes.open(range.start, nests),
        };
        let slot = track.slot(place, packets);
        let mut begin = packets.event(Type::SliceBegin, slot).named("roctx", &range.name);
        begin.text("scope", (!nests).then_some("process"));
        begin.int("rocspan.begun_open", (!nests && range.end.is_none()).then_some(1u8));
        begin.fields("args", &range.args);
        begin.int("rocspan.launched", (range.launched > 0).then_some(range.launched));
        details::damage(&mut begin, links.damage, recorded);
        details::correlation(&mut begin, range.correlation);
        begin.at(range.start);
        if range.end.is_some() {
            return packets.event(Type::SliceEnd, slot).at(recorded.forward().end);
        }
        if place.lane == 0 {
            self.open_stacks.entry(range.thread).or_default().push(links.id);
        }
        self.open_ranges.insert(links.id, OpenRange { topic, place, start: range.start });
    }

    pub fn range_end(&mut self, end: &RangeEnd, links: &Links, shared: &mut Shared) {
        let Some(id) = links.range else { return };
        if let Some(OpenRange { topic: Topic::Thread(thread), place, .. }) =
            self.open_ranges.get(&id)
            && place.lane == 0
        {
            // An end closes the innermost slice, so those whose own end was lost must go first.
            let thread = *thread;
            while let Some(inner) = self.open_stacks.get_mut(&thread).and_then(Vec::pop)
                && inner != id
            {
                self.close(inner, end.time, true, shared);
            }
        }
        self.close(id, end.time, end.unfinished, shared);
    }

    fn close(&mut self, id: RecordId, time: Nanos, unfinished: bool, shared: &mut Shared) {
        let Some(OpenRange { topic, place, start }) = self.open_ranges.remove(&id) else { return };
        let packets = &mut shared.packets;
        let track = self.tracks.get(&topic, packets);
        let drawn = track.lanes.close(place, time.max(start));
        let slot = track.slot(place, packets);
        let mut end = packets.event(Type::SliceEnd, slot);
        end.int("rocspan.unfinished", unfinished.then_some(1u8));
        if drawn != time {
            let inverted = Damage::EndsBeforeStart.as_str();
            let damage = if time < start { inverted } else { "ends before a slice inside it" };
            end.arg("rocspan.damaged", Value::Text(damage));
            end.arg("rocspan.recorded_end", Value::Int(time));
        }
        end.at(drawn);
    }

    pub fn mark(&mut self, mark: &Mark, links: &Links, shared: &mut Shared) {
        let packets = &mut shared.packets;
        let slot = self.tracks.for_point(&Topic::Thread(mark.thread), packets);
        let mut instant = packets.event(Type::Instant, slot).named("roctx", &mark.name);
        details::damage(&mut instant, links.damage, Interval::at(mark.time));
        details::correlation(&mut instant, mark.correlation);
        instant.at(mark.time);
    }
}
