//! What a trace of several ranks adds: their order, and who came last to each collective.

use rocspan_collector::record::{Collective, Process};
use rocspan_protos::TrackDescriptor;
use rocspan_protos::track_descriptor::ProcessOrdering;
use rocspan_protos::track_event::Type;

use super::tracks::Track;
use crate::pftrace::encoder::Encoder;
use crate::pftrace::schema::derived;

#[derive(Default)]
pub struct JobTracks {
    is_ordered: bool,
    waits: Option<Track>,
}

impl JobTracks {
    /// The process's place among the others, which Perfetto heeds from v57.
    pub fn place(&mut self, process: &Process, packets: &mut Encoder) -> Option<i32> {
        let rank = process.job.rank?.try_into().ok()?;
        if !std::mem::replace(&mut self.is_ordered, true) {
            let process_ordering = Some(ProcessOrdering::Explicit.into());
            packets.describe(TrackDescriptor {
                uuid: Some(0),
                process_ordering,
                ..Default::default()
            });
        }
        Some(rank)
    }

    /// Draws the wait for the last rank, under its name, on a track above all ranks.
    pub fn arrival(&mut self, collective: &Collective, packets: &mut Encoder) {
        if !collective.came_last {
            return;
        }
        let track = self.waits.get_or_insert_with(|| Track::global(derived::COLLECTIVE_WAITS));
        let slot = track.for_slice(collective.arrivals, packets);
        let begin = packets.event(Type::SliceBegin, slot);
        derived::write_collective_wait(begin, collective).at(collective.arrivals.start);
        packets.event(Type::SliceEnd, slot).at(collective.arrivals.end);
    }
}
