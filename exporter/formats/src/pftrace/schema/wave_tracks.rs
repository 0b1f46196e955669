//! The tree of tracks of one dispatch's thread trace.

use rocspan_collector::record::{Text, WaveSite};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct WaveTrack {
    dispatch_id: Option<u64>,
    /// With 0 for the parts that its level does not tell apart.
    site: WaveSite,
    level: Level,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Level {
    Dispatch,
    Unit,
    Simd,
    /// The waves of one slot, with their instructions.
    Slot,
    /// The states of those waves.
    States,
    /// Only groups other tracks.
    Heading(&'static str),
    WavesOnEngine,
    WavesOnUnit,
    /// Groups the counters of one compute unit.
    UnitCounters,
    Counter(Text),
}

impl WaveTrack {
    /// The track of this level that covers the site `whole`.
    pub fn new(dispatch_id: Option<u64>, whole: WaveSite, level: Level) -> Self {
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
    pub(super) fn describe(&self) -> (Option<Self>, String, i32) {
        let WaveSite { engine, unit, simd, slot } = self.site;
        let place = format!("Engine {engine}, compute unit {unit}");
        let by_unit = engine.min(1 << 14) << 16 | unit.min(1 << 14);
        let (parent, name, order) = match &self.level {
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
        let parent = Self::new(self.dispatch_id, self.site, parent);
        (Some(parent), name, order.try_into().unwrap_or(i32::MAX))
    }

    pub(super) fn is_counter(&self) -> bool {
        matches!(self.level, Level::WavesOnEngine | Level::WavesOnUnit | Level::Counter(_))
    }

    /// Instructions are drawn inside their wave.
    pub(super) fn nests(&self) -> bool {
        self.level == Level::Slot
    }
}
