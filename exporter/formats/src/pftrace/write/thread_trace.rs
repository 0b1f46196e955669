//! Thread traces. Their clock is shader cycles, so they are drawn apart, one cycle as a nanosecond.

use foldhash::HashMap;
use rocspan_collector::record::{Interval, Nanos, Text, ThreadTrace, WaveEvent, WaveSite};
use rocspan_protos::track_event::Type;

use super::packets::Draft;
use super::process::{ProcessWriter, Shared};
use super::tracks::Topic;

/// Cycle 0 is drawn at a multiple of this, after all that has a time.
const ORIGIN_STEP: Nanos = 1_000_000;

/// A track of one dispatch's thread trace.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Branch {
    dispatch_id: Option<u64>,
    /// As far as its level needs it.
    site: WaveSite,
    level: Level,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Level {
    Dispatch,
    Unit,
    Simd,
    Slot,
    States,
    Heading(&'static str),
    WavesOnEngine,
    WavesOnUnit,
    UnitCounters,
    Counter(Text),
}

impl Branch {
    fn new(dispatch_id: Option<u64>, whole: WaveSite, level: Level) -> Self {
        let (WaveSite { engine, unit, .. }, none) = (whole, WaveSite::default());
        let site = match level {
            Level::Dispatch | Level::Heading(_) => none,
            Level::WavesOnEngine => WaveSite { engine, ..none },
            Level::Simd => WaveSite { slot: 0, ..whole },
            Level::Slot | Level::States => whole,
            _ => WaveSite { engine, unit, ..none },
        };
        Self { dispatch_id, site, level }
    }

    /// The track above it, its name, and its place among its siblings.
    pub fn describe(&self) -> (Option<Self>, String, i32) {
        let [engine, unit, simd, slot] =
            [self.site.engine, self.site.unit, self.site.simd, self.site.slot];
        let place = format!("Engine {engine}, compute unit {unit}");
        let by_unit = engine.min(1 << 14) << 16 | unit.min(1 << 14);
        let (parent, name, rank) = match &self.level {
            Level::Dispatch => {
                let of = self.dispatch_id.map(|id| format!(", dispatch {id}")).unwrap_or_default();
                return (None, format!("Thread trace in cycles{of}"), 0);
            }
            Level::Unit => (Level::Dispatch, place, by_unit),
            Level::Simd => (Level::Unit, format!("SIMD {simd}"), simd),
            Level::Slot => (Level::Simd, format!("Slot {slot}"), slot.saturating_mul(2)),
            Level::States => {
                (Level::Simd, format!("Slot {slot} state"), slot.saturating_mul(2) | 1)
            }
            Level::Heading(name) => (Level::Dispatch, (*name).into(), u32::MAX),
            Level::WavesOnEngine => {
                (Level::Heading("Occupancy"), format!("Waves on engine {engine}"), engine)
            }
            Level::WavesOnUnit => (Level::Heading("Occupancy by compute unit"), place, by_unit),
            Level::UnitCounters => (Level::Heading("Counters"), place, by_unit),
            Level::Counter(name) => (Level::UnitCounters, name.to_string(), 0),
        };
        (
            Some(Self::new(self.dispatch_id, self.site, parent)),
            name,
            rank.try_into().unwrap_or(i32::MAX),
        )
    }

    pub fn is_counter(&self) -> bool {
        matches!(self.level, Level::WavesOnEngine | Level::WavesOnUnit | Level::Counter(_))
    }

    /// Instructions are drawn inside their wave.
    pub fn nests(&self) -> bool {
        self.level == Level::Slot
    }
}

#[derive(Default)]
pub struct ThreadTraces {
    origin: Option<Nanos>,
    /// The value of each occupancy track.
    waves: HashMap<Branch, u64>,
}

impl ProcessWriter {
    pub fn thread_trace(&mut self, trace: &ThreadTrace, shared: &mut Shared) {
        let after = self.latest.checked_next_multiple_of(ORIGIN_STEP).unwrap_or(self.latest);
        let start = self.thread_traces.origin.get_or_insert(after).saturating_add(trace.cycle);
        let time = Interval::new(start, start.saturating_add(trace.cycles));
        let branch = |level| Branch::new(trace.dispatch_id, trace.site, level);
        let (level, category, name) = match &trace.event {
            WaveEvent::Wave(kernel) if kernel.is_empty() => {
                (Level::Slot, "wave", shared.label("Wave"))
            }
            WaveEvent::Wave(kernel) => {
                (Level::Slot, "wave", shared.kernel_names.get(kernel).short.clone())
            }
            WaveEvent::Instruction(instruction) => {
                (Level::Slot, "instruction", instruction.text.clone())
            }
            WaveEvent::State(state) => (Level::States, "wave_state", state.clone()),
            WaveEvent::Counter(reading) => {
                let topic = Topic::ThreadTrace(branch(Level::Counter(reading.name.clone())));
                let slot = self.tracks.for_point(&topic, &mut shared.packets);
                let event = shared.packets.event(Type::Counter, slot);
                let mut event = event.named("unit_counter", &reading.name);
                describe(&mut event, trace);
                return event.real_counter(reading.value).at(start);
            }
            WaveEvent::Enter(_) | WaveEvent::Leave(_) => {
                self.occupancy(branch(Level::WavesOnEngine), trace, start, shared);
                return self.occupancy(branch(Level::WavesOnUnit), trace, start, shared);
            }
        };
        let packets = &mut shared.packets;
        let slot = self.tracks.for_slice(&Topic::ThreadTrace(branch(level)), time, packets);
        let mut begin = packets.event(Type::SliceBegin, slot).named(category, &name);
        describe(&mut begin, trace);
        begin.at(time.start);
        packets.event(Type::SliceEnd, slot).at(time.end);
    }

    fn occupancy(&mut self, branch: Branch, trace: &ThreadTrace, at: Nanos, shared: &mut Shared) {
        let enters = matches!(trace.event, WaveEvent::Enter(_));
        let waves = self.thread_traces.waves.entry(branch.clone()).or_default();
        *waves = waves.saturating_add_signed(if enters { 1 } else { -1 });
        let (holds_record, name) =
            (branch.level == Level::WavesOnUnit, if enters { "Enter" } else { "Leave" });
        let name = shared.label(name);
        let slot = self.tracks.for_point(&Topic::ThreadTrace(branch), &mut shared.packets);
        let mut event = shared.packets.event(Type::Counter, slot);
        if holds_record {
            event = event.named("occupancy", &name);
            describe(&mut event, trace);
        }
        event.counter(*waves).at(at);
    }
}

fn describe(event: &mut Draft<'_>, trace: &ThreadTrace) {
    event.int("dispatch_id", trace.dispatch_id);
    event.int("engine", Some(trace.site.engine));
    event.int("compute_unit", Some(trace.site.unit));
    event.int("simd", Some(trace.site.simd));
    event.int("slot", Some(trace.site.slot));
    match &trace.event {
        WaveEvent::Wave(kernel) | WaveEvent::Enter(kernel) | WaveEvent::Leave(kernel) => {
            event.text("kernel", Some(kernel));
        }
        WaveEvent::Instruction(instruction) => {
            event.text("instruction_type", Some(&instruction.kind));
            event.text("source_line", instruction.source_line.as_deref());
            event.int("code_object_id", instruction.location.map(|(id, _)| id));
            event.pointer("address", instruction.location.map(|(_, address)| address));
            event.int("stall_cycles", Some(instruction.stall_cycles));
        }
        WaveEvent::State(_) | WaveEvent::Counter(_) => {}
    }
    event.int("cycle", Some(trace.cycle));
}
