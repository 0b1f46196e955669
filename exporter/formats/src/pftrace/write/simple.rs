//! Writes the kinds of record that are one slice or instant.

use rocspan_collector::record::Interval;
use rocspan_protos::track_event::Type;

use super::process::{ProcessWriter, Shared};
use crate::pftrace::schema::simple::{Shape, SimpleRecord};

impl ProcessWriter {
    pub fn simple<R: SimpleRecord>(&mut self, record: &R, shared: &mut Shared) {
        self.simple_after(record, None, shared);
    }

    /// The same, as the end of a flow.
    pub fn simple_after<R: SimpleRecord>(
        &mut self,
        record: &R,
        flow: Option<u64>,
        shared: &mut Shared,
    ) {
        let Shared { packets, names, .. } = shared;
        let key = record.track();
        let (kind, time, slot) = match record.shape() {
            Shape::Slice(time) => {
                let time = time.forward();
                (Type::SliceBegin, time, self.tracks.for_slice(&key, time, packets))
            }
            Shape::Instant(time) => {
                (Type::Instant, Interval::at(time), self.tracks.for_point(&key, packets))
            }
            Shape::Untimed => {
                (Type::SliceBegin, Interval::at(self.start), self.tracks.for_point(&key, packets))
            }
        };
        let mut event = packets.event(kind, slot).named(R::CATEGORY, &record.name(names));
        record.write_args(&mut event);
        flow.into_iter().for_each(|id| event.terminating_flow(id));
        event.at(time.start);
        if kind == Type::SliceBegin {
            packets.event(Type::SliceEnd, slot).at(time.end);
        }
    }
}
