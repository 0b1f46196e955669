//! The kinds of record that are one slice or instant, and need no state to be written or read.
//!
//! To add one, declare its `arguments!`, implement [`SimpleRecord`], and give it a line in [`read`].

use rocspan_collector::record::{
    Barrier, CodeObject, Event, HostCallback, Interval, Nanos, Pause, PauseCause, SideContent,
    SideFile, Text, Tid, Wait, WaitKind,
};

use super::argument::{Argument, Arguments, NonZero, Pointer, arguments};
use super::names::Names;
use super::tracks::TrackKey;
use crate::pftrace::decoded::{Args, DecodedEvent};
use crate::pftrace::encoder::Draft;

/// How a record is drawn.
pub enum Shape {
    Slice(Interval),
    Instant(Nanos),
    /// Perfetto needs a time, so it is an empty slice at the start of its process.
    Untimed,
}

pub trait SimpleRecord: Arguments {
    const CATEGORY: &str;

    fn track(&self) -> TrackKey;

    fn name(&self, names: &mut Names) -> Text;

    fn shape(&self) -> Shape;

    /// From an event of its category. `thread` is that of the event's track, if it has one.
    fn read(event: &DecodedEvent, time: Interval, thread: Option<Tid>) -> Option<Event>;
}

/// The record that a slice or instant holds, if it is of one of these kinds.
pub fn read(event: &DecodedEvent, time: Interval, thread: Option<Tid>) -> Option<Event> {
    match &*event.category {
        Pause::CATEGORY => Pause::read(event, time, thread),
        HostCallback::CATEGORY => HostCallback::read(event, time, thread),
        Barrier::CATEGORY => Barrier::read(event, time, thread),
        Wait::CATEGORY => Wait::read(event, time, thread),
        CodeObject::CATEGORY => CodeObject::read(event, time, thread),
        SideFile::CATEGORY => SideFile::read(event, time, thread),
        _ => None,
    }
}

arguments! {
    Pause except (time: Interval) {
        cause: "cause",
    }
}

impl SimpleRecord for Pause {
    const CATEGORY: &str = "paused";

    fn track(&self) -> TrackKey {
        TrackKey::Named("Paused")
    }

    fn name(&self, names: &mut Names) -> Text {
        names.fixed(Self::NAME).clone()
    }

    fn shape(&self) -> Shape {
        Shape::Slice(self.time)
    }

    fn read(event: &DecodedEvent, time: Interval, _: Option<Tid>) -> Option<Event> {
        Some(Event::Pause(Self::from_args(&event.args, time)))
    }
}

impl Argument<PauseCause> for &'static str {
    fn write(self, cause: &PauseCause, event: &mut Draft<'_>) {
        event.text(self, Some(cause.as_str()));
    }

    fn read(self, args: &Args) -> PauseCause {
        let by_program = args.text(self).is_some_and(|it| &**it == PauseCause::Program.as_str());
        if by_program { PauseCause::Program } else { PauseCause::Schedule }
    }
}

arguments! {
    HostCallback except (time: Interval) {
        thread: "thread_id",
        stream: "stream_id",
        correlation: NonZero("correlation_id"),
    }
}

impl SimpleRecord for HostCallback {
    const CATEGORY: &str = "host_callback";

    fn track(&self) -> TrackKey {
        TrackKey::Named("Host callbacks")
    }

    fn name(&self, names: &mut Names) -> Text {
        names.fixed(Self::NAME).clone()
    }

    fn shape(&self) -> Shape {
        Shape::Slice(self.time)
    }

    fn read(event: &DecodedEvent, time: Interval, thread: Option<Tid>) -> Option<Event> {
        thread.is_none().then(|| Event::HostCallback(Self::from_args(&event.args, time)))
    }
}

arguments! {
    Barrier except (time: Interval) {
        waits: "waits",
        correlation: NonZero("correlation_id"),
        thread: "thread_id",
        agent: "agent_id",
        stream: "stream_id",
        queue: "queue_id",
        event: Pointer("event"),
        source_queue: "source_queue_id",
    }
}

impl SimpleRecord for Barrier {
    const CATEGORY: &str = "hip_event";

    fn track(&self) -> TrackKey {
        TrackKey::Barriers(self.agent)
    }

    fn name(&self, names: &mut Names) -> Text {
        names.fixed(if self.waits { "Wait for event" } else { "Record event" }).clone()
    }

    fn shape(&self) -> Shape {
        Shape::Slice(self.time)
    }

    fn read(event: &DecodedEvent, time: Interval, thread: Option<Tid>) -> Option<Event> {
        thread.is_none().then(|| Event::Barrier(Box::new(Self::from_args(&event.args, time))))
    }
}

arguments! {
    Wait except (time: Interval) {
        kind: "waits_for",
        thread: "thread_id",
        name: "name",
        operations: NonZero("operations"),
        correlation: NonZero("correlation_id"),
    }
}

impl SimpleRecord for Wait {
    const CATEGORY: &str = "wait";

    fn track(&self) -> TrackKey {
        TrackKey::Named("Long waits")
    }

    fn name(&self, _: &mut Names) -> Text {
        self.kind.title(&self.name).as_str().into()
    }

    fn shape(&self) -> Shape {
        Shape::Slice(self.time)
    }

    fn read(event: &DecodedEvent, time: Interval, thread: Option<Tid>) -> Option<Event> {
        thread.is_none().then(|| Event::Wait(Box::new(Self::from_args(&event.args, time))))
    }
}

impl Argument<WaitKind> for &'static str {
    fn write(self, kind: &WaitKind, event: &mut Draft<'_>) {
        event.text(self, Some(kind.as_str()));
    }

    fn read(self, args: &Args) -> WaitKind {
        let is_named = |kind: &WaitKind| args.text(self).is_some_and(|it| &**it == kind.as_str());
        WaitKind::ALL.into_iter().find(is_named).unwrap_or_default()
    }
}

arguments! {
    CodeObject except (time: Nanos) {
        id: "code_object_id",
        agent: "agent_id",
        uri: "uri",
        load_address: Pointer("load_address"),
        load_bytes: "load_bytes",
    }
}

impl SimpleRecord for CodeObject {
    const CATEGORY: &str = "code_object";

    fn track(&self) -> TrackKey {
        TrackKey::Named("Loaded code")
    }

    fn name(&self, names: &mut Names) -> Text {
        names.fixed("Load code object").clone()
    }

    fn shape(&self) -> Shape {
        Shape::Instant(self.time)
    }

    fn read(event: &DecodedEvent, time: Interval, thread: Option<Tid>) -> Option<Event> {
        let code = || Event::CodeObject(Box::new(Self::from_args(&event.args, time.start)));
        thread.is_none().then(code)
    }
}

arguments! {
    SideFile except (name: Text) {
        bytes: "bytes",
        content: Content { code_object: "code_object_id", dispatch: "dispatch_id", engine: "engine" },
    }
}

impl SimpleRecord for SideFile {
    const CATEGORY: &str = "file";

    fn track(&self) -> TrackKey {
        TrackKey::Named("Side files")
    }

    fn name(&self, _: &mut Names) -> Text {
        self.name.clone()
    }

    fn shape(&self) -> Shape {
        Shape::Untimed
    }

    fn read(event: &DecodedEvent, _: Interval, thread: Option<Tid>) -> Option<Event> {
        // On a thread, it is a call of a library that has this category for its name.
        let file = || Event::SideFile(Box::new(Self::from_args(&event.args, event.name.clone())));
        thread.is_none().then(file)
    }
}

/// The names of the arguments that say what a side file holds.
struct Content {
    code_object: &'static str,
    dispatch: &'static str,
    engine: &'static str,
}

impl Argument<SideContent> for Content {
    fn write(self, content: &SideContent, event: &mut Draft<'_>) {
        match content {
            SideContent::CodeObject { id } => self.code_object.write(id, event),
            SideContent::RawThreadTrace { dispatch_id, engine } => {
                self.dispatch.write(dispatch_id, event);
                self.engine.write(engine, event);
            }
        }
    }

    fn read(self, args: &Args) -> SideContent {
        match args.int(self.code_object) {
            Some(id) => SideContent::CodeObject { id },
            None => SideContent::RawThreadTrace {
                dispatch_id: self.dispatch.read(args),
                engine: self.engine.read(args),
            },
        }
    }
}
