//! A sink of your own: how long each kernel waited between its launch and its start.
//!
//!     cargo run --example custom_sink -- examples/recording
#![expect(clippy::print_stdout, reason = "the table is this program's output")]

use std::collections::BTreeMap;

use rocspan::record::{Event, Operation, Record};
use rocspan::recording::Recording;
use rocspan::sink::{Report, Sink, SinkError};

/// For each kernel's name: its launches, and their longest wait in nanoseconds.
#[derive(Default)]
struct Waits(BTreeMap<String, (u64, u64)>);

impl Sink for Waits {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        for record in records {
            // The correlator has already found the call that launched each piece of work.
            if let Event::Work(work) = &record.event
                && let Operation::Kernel(kernel) = &work.operation
                && let Some(launch) = &record.links.launch
            {
                let (launches, longest) = self.0.entry(kernel.name.to_string()).or_default();
                *launches += 1;
                *longest = work.time.start.saturating_sub(launch.time.start).max(*longest);
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        println!("launches  longest wait, ns  kernel");
        for (name, (launches, longest)) in &self.0 {
            println!("{launches:>8}  {longest:>16}  {}", name.escape_debug());
        }
        Ok(Report::default())
    }
}

fn main() -> Result<(), SinkError> {
    let paths: Vec<_> = std::env::args_os().skip(1).collect();
    let mut sink = Box::<Waits>::default();
    Recording::open(&paths)?.play(&mut *sink)?;
    sink.finish().map(drop)
}
