//! Hands each slice and instant to the part of the schema that its category belongs to.

use rocspan_collector::record::{Cycles, Event, Interval, Nanos, Range, Tid};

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

/// The same for an instant.
pub fn instant(event: &DecodedEvent, thread: Option<Tid>) -> Option<Event> {
    match &*event.category {
        host::ROCTX => Some(Event::Mark(host::read_mark(event, thread?))),
        _ => simple::read(event, Interval::at(event.time), thread),
    }
}

/// The event of a thread trace in a slice that is `cycles` long, or in a counter event.
pub fn thread_trace(event: &DecodedEvent, cycles: Cycles) -> Option<Event> {
    schema::thread_trace::read(event, cycles).map(Box::new).map(Event::ThreadTrace)
}
