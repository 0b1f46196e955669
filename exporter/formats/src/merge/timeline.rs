//! The events of all processes, in the order that the correlator asks for.

use std::mem::replace;

use rocspan_collector::record::{Event, Nanos, ProcessKey};

use super::play::PlayError;
use crate::import::order::{NearlySorted, Order, Ordered};
use crate::pftrace::read::Sections;

/// With more events than this waiting for their turn, the rest of a file is sorted on disk.
const MAX_HELD: usize = 1 << 18;

#[derive(Default)]
pub struct Timeline {
    /// While there is one, `sorted` has nothing.
    stream: Option<Stream>,
    sorted: Option<Ordered>,
    repeats: u64,
}

impl Timeline {
    /// `places` has the new key of each process.
    pub fn sorted(order: Order, places: &[u64]) -> Result<Self, PlayError> {
        let sorted = order.finish_renumbered(|process| places[process as usize])?;
        Ok(Self { sorted: Some(sorted), ..Self::default() })
    }

    /// One that reads the sections only as their events are asked for.
    pub fn streamed(sections: Sections, places: &[u64]) -> Self {
        Self { stream: Some(Stream::new(sections, places)), ..Self::default() }
    }

    /// Reads all that is left, so that processes come strictly one after another from here on.
    pub fn sort_rest(&mut self) -> Result<(), PlayError> {
        let Some(Stream { mut sections, keys, processes, .. }) = self.stream.take() else {
            return Ok(());
        };
        let mut order = Order::default();
        for (key, process) in (0..).map(ProcessKey).zip(processes) {
            self.repeats += process.events.repeats();
            process.events.into_events().try_for_each(|event| order.push(key, event))?;
        }
        while sections.read_next(|key, event| order.push(keys[key.0 as usize], event))?.is_some() {}
        self.sorted = Some(order.finish()?);
        Ok(())
    }

    /// The next event, until `process` has no more. Processes are to be asked for in the order of
    /// their keys. A stream gives the events of later ones in between, as its file has them.
    #[inline]
    pub fn next(&mut self, process: ProcessKey) -> Result<Option<(ProcessKey, Event)>, PlayError> {
        while let Some(stream) = &mut self.stream {
            if let Some(due) = stream.next_due() {
                return Ok(Some(due));
            }
            let own = &mut stream.processes[process.0 as usize];
            if own.horizons.is_empty() {
                self.repeats += replace(&mut own.events, NearlySorted::new(process)).repeats();
                return Ok(None);
            }
            if stream.held > MAX_HELD { self.sort_rest()? } else { stream.read_section()? }
        }
        let Some(sorted) = &mut self.sorted else { return Ok(None) };
        Ok(sorted.next_of(process)?.map(|event| (process, event)))
    }

    /// How many events were dropped because they stood twice.
    pub fn repeats(&self) -> u64 {
        self.repeats + self.sorted.as_ref().map_or(0, Ordered::repeats)
    }
}

struct Stream {
    sections: Sections,
    /// The new key of each process.
    keys: Vec<ProcessKey>,
    /// By the new keys.
    processes: Vec<Streamed>,
    /// Those that may have events which are due.
    due: Vec<ProcessKey>,
    held: usize,
}

struct Streamed {
    events: NearlySorted,
    /// For each of its shares that is still to be read, the last first: how early that one and
    /// those after it may start.
    horizons: Vec<Nanos>,
}

impl Streamed {
    fn horizon(&self) -> Nanos {
        self.horizons.last().copied().unwrap_or(Nanos::MAX)
    }
}

impl Stream {
    fn new(sections: Sections, places: &[u64]) -> Self {
        let keys: Vec<_> = places.iter().map(|place| ProcessKey(*place as u32)).collect();
        let new = |key| Streamed { events: NearlySorted::new(ProcessKey(key)), horizons: vec![] };
        let mut processes: Vec<_> = (0..keys.len() as u32).map(new).collect();
        for (key, start) in sections.starts().rev() {
            let process = &mut processes[keys[key.0 as usize].0 as usize];
            process.horizons.push(start.min(process.horizon()));
        }
        Self { sections, keys, processes, due: Vec::new(), held: 0 }
    }

    #[inline]
    fn next_due(&mut self) -> Option<(ProcessKey, Event)> {
        loop {
            let key = *self.due.last()?;
            if let Some(event) = self.processes[key.0 as usize].events.next() {
                return Some((key, event));
            }
            self.due.pop();
        }
    }

    fn read_section(&mut self) -> Result<(), PlayError> {
        let Self { sections, keys, processes, due, held } = self;
        let read = sections.read_next(|key, event| {
            processes[keys[key.0 as usize].0 as usize].events.push(event);
            Ok(())
        })?;
        for key in read.into_iter().flatten().rev().map(|key| keys[key.0 as usize]) {
            let process = &mut processes[key.0 as usize];
            process.horizons.pop();
            *held -= process.events.held();
            process.events.release(process.horizon());
            *held += process.events.held();
            due.push(key);
        }
        Ok(())
    }
}
