//! Hands each slice and instant to the part of the schema that its category belongs to.

use rocspan_collector::record::{
    Counter, CounterValue, Cycles, Event, Interval, Nanos, Range, Tid,
};
use rocspan_protos::track_event::Type;

use super::tracks::Tracks;
use crate::pftrace::decoded::DecodedEvent;
use crate::pftrace::schema::{self, common, gpu, host, simple};

/// The record in a slice that ends at `end`, or `None` if the writer derived the slice from other
/// records. `thread` is that of its track.
pub fn slice(begin: &DecodedEvent, end: Nanos, thread: Option<Tid>) -> Option<Event> {
    let time = common::read_time(begin, end);
    Some(match &*begin.category {
        _ if host::names_its_library(begin) => Event::Call(host::read_call(begin, time, thread?)),
        host::ROCTX => {
            Event::Range(Range { end: Some(time.end), ..host::read_range(begin, thread?) })
        }
        _ if gpu::is_fill(begin) => Event::Work(Box::new(gpu::read_copy(begin, time))),
        gpu::KERNEL => Event::Work(Box::new(gpu::read_kernel(begin, time))),
        gpu::COPY => Event::Work(Box::new(gpu::read_copy(begin, time))),
        gpu::MEMORY | gpu::SCRATCH => Event::Memory(Box::new(gpu::read_memory(begin, time))),
        _ if let Some(event) = simple::read(begin, time, thread) => event,
        // On a thread, any other category is the name of a library.
        _ if let Some(thread) = thread => Event::Call(host::read_call(begin, time, thread)),
        gpu::SAMPLE => Event::Sample(Box::new(gpu::read_sample(begin))),
        gpu::UNTIMED_KERNEL => {
            Event::UntimedKernel(Box::new(gpu::read_kernel(begin, Interval::default())))
        }
        _ => thread_trace(begin, time.duration())?,
    })
}

/// Whether it is one of the instants in which a trace speaks of itself.
pub fn is_info(event: &DecodedEvent) -> bool {
    event.kind == Type::Instant && &*event.category == schema::info::CATEGORY
}

/// The record in any other instant, or in a counter's value.
pub fn point(event: &DecodedEvent, tracks: &Tracks) -> Option<Event> {
    let thread = || tracks.thread(event.track);
    match (event.kind, &*event.category) {
        (Type::Instant, host::ROCTX) => Some(Event::Mark(host::read_mark(event, thread()?))),
        (Type::Instant, _) => simple::read(event, Interval::at(event.time), thread()),
        (Type::Counter, _) => reading(event, tracks).or_else(|| thread_trace(event, 0)),
        _ => None,
    }
}

/// The other counter tracks are derived from records.
fn reading(event: &DecodedEvent, tracks: &Tracks) -> Option<Event> {
    let name = tracks.name(event.track).filter(|_| event.args.has(gpu::READING))?.clone();
    let (agent, reading) =
        (event.args.agent(gpu::AGENT_ID), CounterValue { name, value: event.real_value? });
    Some(Event::Counter(Box::new(Counter { time: event.time, agent, reading })))
}

/// The event of a thread trace in a slice that is `cycles` long, or in a counter event.
fn thread_trace(event: &DecodedEvent, cycles: Cycles) -> Option<Event> {
    schema::thread_trace::read(event, cycles).map(Box::new).map(Event::ThreadTrace)
}
