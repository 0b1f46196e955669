//! A program that records itself into a sink of its own: what each of its ranges had the GPU do.
//!
//!     cargo run --example record_self -- /opt/rocm/lib
#![expect(clippy::print_stdout, reason = "the table is this program's output")]
#![expect(unsafe_code, reason = "it calls HIP and ROCTx")]

use std::ffi::{c_char, c_void};
use std::path::PathBuf;
use std::ptr;

use libloading::Library;
use rocspan::live::{Recorder, Settings};
use rocspan::record::{Event, Record};
use rocspan::sink::{Report, Sink, SinkError};

/// Prints each range as soon as all that it launched has finished.
struct Totals;

impl Sink for Totals {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        for record in records {
            if let Event::RangeSummary(range) = &record.event {
                let (name, totals) = (range.name.escape_debug(), range.totals);
                let (count, bytes, ns) = (totals.copies, totals.copy_bytes, totals.copy_ns);
                println!("{name}: {count} fills of {bytes} bytes in all took {ns} ns on the GPU");
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        Ok(Report::default())
    }
}

fn main() -> Result<(), SinkError> {
    let folder = PathBuf::from(std::env::args_os().nth(1).unwrap_or("/opt/rocm/lib".into()));
    // SAFETY: these libraries may be loaded at any time.
    let (hip, roctx) = unsafe {
        (Library::new(folder.join("libamdhip64.so"))?, Library::new(folder.join("libroctx64.so"))?)
    };

    let recorder = Recorder::start(Settings::default(), Totals)?;
    recorder.trace_self()?;
    work(&hip, &roctx)?;
    let (_, outcome) = recorder.stop();

    outcome.notes.iter().for_each(|note| eprintln!("{note}"));
    println!("{} calls, {} records lost", outcome.account.calls, outcome.account.records_lost());
    outcome.failure.map_or(Ok(()), Err)
}

/// Stands for the program's own use of the GPU.
fn work(hip: &Library, roctx: &Library) -> Result<(), SinkError> {
    const BYTES: usize = 1 << 20;
    let check = |status: i32| (status == 0).then_some(()).ok_or(format!("HIP error {status}"));
    // SAFETY: these are the functions' types, and the memory is used only while it is allocated.
    unsafe {
        let allocate = hip.get::<extern "C" fn(&mut *mut c_void, usize) -> i32>("hipMalloc")?;
        let fill = hip.get::<extern "C" fn(*mut c_void, i32, usize) -> i32>("hipMemset")?;
        let free = hip.get::<extern "C" fn(*mut c_void) -> i32>("hipFree")?;
        let push = roctx.get::<extern "C" fn(*const c_char) -> i32>("roctxRangePushA")?;
        let pop = roctx.get::<extern "C" fn() -> i32>("roctxRangePop")?;

        let mut memory = ptr::null_mut();
        check(allocate(&mut memory, BYTES))?;
        for (name, fills) in [(c"warm up", 1), (c"step", 3)] {
            push(name.as_ptr());
            (0..fills).try_for_each(|value| check(fill(memory, value, BYTES)))?;
            pop();
        }
        Ok(check(free(memory))?)
    }
}
