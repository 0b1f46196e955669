//! Writes what a trace says about itself.

use rocspan_collector::record::{Agent, Anchor, AnchorOrigin, Gap, Loss, ProcessEnd};
use rocspan_protos::track_event::Type;

use super::process::{ProcessWriter, Shared};
use crate::pftrace::encoder::Draft;
use crate::pftrace::schema::info;

/// A new anchor is written only if it moves the wall clock by more nanoseconds than this.
const CLOCK_TOLERANCE: u64 = 100_000;

impl ProcessWriter {
    fn info<'a>(&mut self, shared: &'a mut Shared) -> Draft<'a> {
        let slot = self.tracks.for_point(&info::TRACK, &mut shared.packets);
        shared.packets.event(Type::Instant, slot)
    }

    pub fn introduce(&mut self, shared: &mut Shared) {
        let version = shared.dialect.version();
        info::write_process(self.info(shared), &self.process, version).at(self.start);
    }

    pub fn agent(&mut self, agent: &Agent, shared: &mut Shared) {
        self.tracks.name_agent(agent);
        info::write_agent(self.info(shared), agent).at(self.start);
    }

    /// An estimate is left out, since Perfetto would show it as a fact.
    pub fn clock(&mut self, anchor: Anchor, shared: &mut Shared) {
        let agrees =
            |old: Anchor| old.to_unix(anchor.time).abs_diff(anchor.unix_ns) <= CLOCK_TOLERANCE;
        if anchor.origin == AnchorOrigin::Estimated || self.anchor.is_some_and(agrees) {
            return;
        }
        let follows = |old: Anchor| old.time < anchor.time && old.unix_ns < anchor.unix_ns;
        if shared.wall_clock.is_none_or(|old| follows(old) && !agrees(old)) {
            shared.packets.wall_clock(anchor.time, anchor.unix_ns);
            shared.wall_clock = Some(anchor);
        }
        let at = self.anchor.replace(anchor).map_or(self.start, |_| anchor.time);
        shared.index.note_clock();
        info::write_clock(self.info(shared), anchor).at(at);
    }

    pub fn loss(&mut self, loss: &Loss, shared: &mut Shared) {
        info::write_loss(self.info(shared), loss).at(loss.time.max(self.start));
    }

    pub fn gap(&mut self, gap: &Gap, shared: &mut Shared) {
        info::write_gap(self.info(shared), gap).at(gap.time.max(self.start));
    }

    pub fn end(&mut self, end: &ProcessEnd, shared: &mut Shared) {
        info::write_end(self.info(shared), end).at(end.time.max(self.start));
    }
}
