//! Thread traces. Their clock is shader cycles, so they are drawn apart, one cycle as a nanosecond.

use foldhash::HashMap;
use rocspan_collector::record::{Interval, Nanos, ThreadTrace, WaveEvent};
use rocspan_protos::track_event::Type;

use super::process::{ProcessWriter, Shared};
use crate::pftrace::encoder::{Encoder, Slot};
use crate::pftrace::schema::thread_trace;
use crate::pftrace::schema::tracks::TrackKey;
use crate::pftrace::schema::wave_tracks::{Level, WaveTrack};

/// Cycle 0 is drawn at the first multiple of this after the process's records that have times.
const ORIGIN_STEP: Nanos = 1_000_000;

#[derive(Default)]
pub struct ThreadTraces {
    origin: Option<Nanos>,
    /// The value of each occupancy track.
    waves: HashMap<WaveTrack, u64>,
}

impl ProcessWriter {
    pub fn thread_trace(&mut self, trace: &ThreadTrace, shared: &mut Shared) {
        let after = self.latest.checked_next_multiple_of(ORIGIN_STEP).unwrap_or(self.latest);
        let start = self.thread_traces.origin.get_or_insert(after).saturating_add(trace.cycle);
        let time = Interval::new(start, start.saturating_add(trace.cycles));
        let track = |level| WaveTrack::new(trace.dispatch_id, trace.site, level);
        let Shared { packets, names, .. } = shared;
        let level = match &trace.event {
            WaveEvent::Wave(_) | WaveEvent::Instruction(_) => Level::Slot,
            WaveEvent::State(_) => Level::States,
            WaveEvent::Counter(reading) => {
                let key = TrackKey::ThreadTrace(track(Level::Counter(reading.name.clone())));
                let slot = self.tracks.for_point(&key, packets);
                let event = thread_trace::write(packets.event(Type::Counter, slot), trace, names);
                return event.real_counter(reading.value).at(start);
            }
            WaveEvent::Enter(_) | WaveEvent::Leave(_) => {
                let change = if matches!(trace.event, WaveEvent::Enter(_)) { 1 } else { -1 };
                let (slot, waves) = self.occupancy(track(Level::WavesOnEngine), change, packets);
                packets.event(Type::Counter, slot).counter(waves).at(start);
                // Of the two counter events, this one holds the record.
                let (slot, waves) = self.occupancy(track(Level::WavesOnUnit), change, packets);
                let event = thread_trace::write(packets.event(Type::Counter, slot), trace, names);
                return event.counter(waves).at(start);
            }
        };
        let slot = self.tracks.for_slice(&TrackKey::ThreadTrace(track(level)), time, packets);
        thread_trace::write(packets.event(Type::SliceBegin, slot), trace, names).at(time.start);
        packets.event(Type::SliceEnd, slot).at(time.end);
    }

    /// Changes the number of waves on an occupancy track. Returns the track and the new number.
    fn occupancy(&mut self, track: WaveTrack, change: i64, packets: &mut Encoder) -> (Slot, u64) {
        let waves = self.thread_traces.waves.entry(track.clone()).or_default();
        *waves = waves.saturating_add_signed(change);
        (self.tracks.for_point(&TrackKey::ThreadTrace(track), packets), *waves)
    }
}
