//! What a trace of several ranks adds: their order, and who came last to each collective.

use rocspan_collector::record::{Collective, Process};
use rocspan_protos::TrackDescriptor;
use rocspan_protos::track_descriptor::ProcessOrdering;
use rocspan_protos::track_event::Type;

use super::packets::{Draft, Packets};
use super::tracks::Track;

#[derive(Default)]
pub struct JobTracks {
    is_ordered: bool,
    waits: Option<Track>,
}

impl JobTracks {
    /// The process's place among the others, which Perfetto heeds from v57.
    pub fn place(&mut self, process: &Process, packets: &mut Packets) -> Option<i32> {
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
    pub fn arrival(&mut self, collective: &Collective, packets: &mut Packets) {
        if !collective.came_last {
            return;
        }
        let track = self.waits.get_or_insert_with(|| Track::global("Last to each collective"));
        let place = track.lanes.place(collective.arrivals);
        let slot = track.slot(place, packets);
        let mut begin = packets.event(Type::SliceBegin, slot).named("collective", &collective.last);
        describe(&mut begin, collective);
        begin.at(collective.arrivals.start);
        packets.event(Type::SliceEnd, slot).at(collective.arrivals.end);
    }
}

pub fn describe(event: &mut Draft<'_>, collective: &Collective) {
    event.int("collective_number", Some(collective.number));
    event.int("collective_ranks", Some(collective.members));
    event.text("came_last", Some(&collective.last));
    event.int("late_by_ns", Some(collective.arrivals.duration()));
}

/// `Rank 007`, as wide as the job's other ranks, since older viewers sort processes by name.
pub fn rank_label(process: &Process) -> Option<String> {
    let job = &process.job;
    let highest = job.world_size.map(|size| size.saturating_sub(1)).or(job.highest_rank);
    let width = highest.unwrap_or(0).to_string().len();
    Some(format!("Rank {:0width$}", process.job.rank?))
}
