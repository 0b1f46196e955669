//! `ring_write THREADS`: prints the nanoseconds that a thread takes to write a launch's record to
//! its ring while another empties the rings, and then the same with a reading of the clock.
#![expect(clippy::print_stdout, reason = "the figure is this program's output")]

use std::error::Error;
use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use rocspan_wire::capture::Capture;
use rocspan_wire::records::{Body, Enter};
use rocspan_wire::segment::{RingOwner, Segment};

const BATCH: u32 = 2000;
const BATCHES: usize = 300;

/// The time of each batch, without and with a reading of the clock for each record.
fn write(segment: &'static Segment, thread: u32) -> Option<Vec<[Duration; 2]>> {
    let mut lease = segment.claim(RingOwner { pid: 1, process_start: 1, thread })?;
    let mut batch = |clock: fn() -> u64| {
        thread::sleep(Duration::from_millis(2));
        let began = Instant::now();
        let fitted = (0..BATCH).all(|n| {
            let enter =
                Enter { time: clock(), correlation: n.into(), function: 1, argument_bytes: 56 };
            lease.writer.write(Enter::KIND, Enter::PRIORITY, enter.as_bytes(), black_box(&[0; 56]))
        });
        fitted.then(|| began.elapsed())
    };
    // A full ring is faster to write to, so a batch that met one does not count.
    let rounds = std::iter::repeat_with(|| Some([batch(|| 0)?, batch(rocspan_wire::now)?]));
    Some(rounds.flatten().take(BATCHES).collect())
}

fn main() -> Result<(), Box<dyn Error>> {
    let threads: u32 = std::env::args().nth(1).ok_or("usage: ring_write THREADS")?.parse()?;
    let mut reader = Segment::create(32 << 20, Capture::SYSTEM)?;
    let segment: &Segment = Box::leak(Box::new(reader.segment().clone()));
    let writers: Vec<_> = (1..=threads).map(|n| thread::spawn(move || write(segment, n))).collect();
    while !writers.iter().all(thread::JoinHandle::is_finished) {
        black_box(reader.sweep());
        thread::sleep(Duration::from_millis(1));
    }
    let mut batches = Vec::new();
    for writer in writers {
        batches.extend(writer.join().ok().flatten().ok_or("a thread got no ring")?);
    }
    // The median leaves out the batches in which a thread lost its core.
    for way in 0..2 {
        batches.sort_by_key(|times| times[way]);
        println!("{:.1}", batches[batches.len() / 2][way].as_secs_f64() * 1e9 / f64::from(BATCH));
    }
    Ok(())
}
