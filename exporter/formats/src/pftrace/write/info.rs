//! What a trace says about itself: its pauses, and instants of the category `rocspan`.

use rocspan_collector::record::{
    Agent, Anchor, AnchorOrigin, Loss, Pause, Process, ProcessEnd, Text,
};
use rocspan_protos::track_event::Type;

use super::packets::{Draft, Value};
use super::process::{ProcessWriter, Shared};
use super::tracks::Topic;

/// A new anchor is written only if it moves the wall clock by more nanoseconds than this.
const CLOCK_TOLERANCE: u64 = 100_000;

impl ProcessWriter {
    fn info<'a>(&mut self, name: &Text, shared: &'a mut Shared) -> Draft<'a> {
        let slot = self.tracks.for_point(&Topic::Info, &mut shared.packets);
        shared.packets.event(Type::Instant, slot).named("rocspan", name)
    }

    pub fn introduce(&mut self, process: &Process, shared: &mut Shared) {
        let mut info = self.info(&"Process".into(), shared);
        info.text("rocspan.source", Some(&process.source));
        info.int("rocspan.format_version", Some(rocspan_protos::FORMAT_VERSION));
        info.text("rocspan.version", Some(env!("CARGO_PKG_VERSION")));
        info.int("pid", Some(process.pid));
        info.text("program", process.name.as_deref());
        info.text("host", process.host.as_deref());
        info.fields("properties", &process.published());
        info.at(self.start);
    }

    pub fn agent(&mut self, agent: &Agent, shared: &mut Shared) {
        self.tracks.name_agent(agent);
        let mut info = self.info(&agent.label().as_str().into(), shared);
        info.int("agent_id", Some(agent.id.0));
        info.text("name", Some(&agent.name));
        info.text("product", Some(&agent.product));
        info.text("pci_address", agent.pci_address.as_deref());
        info.text("uuid", agent.uuid.as_deref());
        info.fields("properties", &agent.properties);
        info.at(self.start);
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
        let mut info = self.info(&"Clock".into(), shared);
        info.int("time", Some(anchor.time));
        info.int("unix_ns", Some(anchor.unix_ns));
        info.text("origin", Some(anchor.origin.as_str()));
        info.at(at);
    }

    pub fn loss(&mut self, loss: &Loss, shared: &mut Shared) {
        let mut info = self.info(&"Lost records".into(), shared);
        info.text("cause", Some(&loss.cause));
        info.int("count", Some(loss.count));
        info.at(loss.time.max(self.start));
    }

    pub fn pause(&mut self, pause: &Pause, shared: &mut Shared) {
        let (name, time) = (shared.label(Pause::NAME), pause.time.forward());
        let packets = &mut shared.packets;
        let slot = self.tracks.for_slice(&Topic::Pauses, time, packets);
        let mut begin = packets.event(Type::SliceBegin, slot).named("paused", &name);
        begin.text("cause", Some(pause.cause.as_str()));
        begin.at(time.start);
        packets.event(Type::SliceEnd, slot).at(time.end);
    }

    pub fn account(&mut self, end: &ProcessEnd, shared: &mut Shared) {
        let mut info = self.info(&"Account".into(), shared);
        for (name, count) in end.account.counts() {
            info.int(name, Some(count));
        }
        info.dict("lost", end.account.lost.iter().map(|(cause, n)| (&**cause, Value::Int(*n))));
        info.at(end.time.max(self.start));
    }
}
