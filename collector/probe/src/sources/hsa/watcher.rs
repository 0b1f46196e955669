//! The thread that records work as that finishes, whatever the program is doing.

use std::sync::{Mutex, Once};
use std::time::Duration;

use super::api::is_active;
use super::{in_flight, queues};
use crate::base::{guard, lock, output, sys, threads};

const BUSY_INTERVAL: Duration = Duration::from_millis(2);
const IDLE_INTERVAL: Duration = Duration::from_millis(20);
/// After so many rounds, a packet that is ready goes to the GPU even if no doorbell rang for it.
const RESCUE_ROUNDS: u32 = 100;

/// The number of the watcher that may run. It is held during a round.
static CURRENT: Mutex<u32> = Mutex::new(0);

pub fn start() {
    static AT_EXIT: Once = Once::new();
    AT_EXIT.call_once(|| _ = sys::atexit(at_exit));
    let number = *lock(&CURRENT);
    if let Err(error) = threads::spawn(move || watch(number)) {
        output::note(&format!("GPU work is recorded only when the program waits for it: {error}"));
    }
}

/// When this returns, the watcher makes no more calls.
pub fn stop() {
    *lock(&CURRENT) += 1;
}

/// Records the work that has finished.
pub fn collect() {
    if is_active() {
        queues::all().for_each(|queue| queue.signals.collect(false));
        in_flight::collect_borrowed(false);
    }
}

/// This runs before the destructors of the runtimes, which were loaded before it was registered.
extern "C" fn at_exit() {
    if is_active() {
        stop();
        guard(collect);
    }
}

fn watch(number: u32) {
    // For each queue, the first packet that is held, and for how many rounds it has been.
    let mut waiting = Vec::new();
    loop {
        let current = lock(&CURRENT);
        if *current != number {
            return;
        }
        let busy = round(&mut waiting);
        drop(current);
        std::thread::sleep(if busy { BUSY_INTERVAL } else { IDLE_INTERVAL });
    }
}

/// Returns whether there was anything to watch.
fn round(waiting: &mut Vec<(Option<u64>, u32)>) -> bool {
    let mut busy = in_flight::borrowed_len() > 0;
    in_flight::collect_borrowed(true);
    waiting.resize(queues::all().count(), (None, 0));
    for (queue, (first, rounds)) in queues::all().zip(waiting) {
        busy |= queue.signals.len() > 0;
        queue.signals.collect(true);
        let Ok(mut held) = queue.held.try_lock() else { continue };
        *rounds = if held.first().is_some() && held.first() == *first { *rounds + 1 } else { 0 };
        *first = held.first();
        busy |= first.is_some();
        if *rounds >= RESCUE_ROUNDS {
            held.rescue(&queue.signals);
        }
    }
    busy
}
