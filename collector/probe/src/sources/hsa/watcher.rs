//! The thread that records work as that finishes, whatever the program is doing.

use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use super::api::is_active;
use super::unfinished::Reporter;
use super::{alarm, borrowed, queues};
use crate::base::{guard, lock, output, sys, threads};

const BUSY_INTERVAL: Duration = Duration::from_millis(2);
const IDLE_INTERVAL: Duration = Duration::from_millis(20);
/// For a queue that holds packets and has never been rung through HSA.
const HURRIED_INTERVAL: Duration = Duration::from_micros(200);
/// How long a packet that is ready waits for its doorbell, before it goes to the GPU without one.
const RESCUE_DELAY: Duration = Duration::from_millis(200);
/// The same on a queue that has never been rung through HSA, and may never be.
const FIRST_RESCUE_DELAY: Duration = Duration::from_micros(500);

/// The number of the watcher that may run. It is held during a round.
static CURRENT: Mutex<u32> = Mutex::new(0);

pub fn start() {
    static AT_EXIT: Once = Once::new();
    AT_EXIT.call_once(|| sys::at_exit(at_exit));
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
        borrowed::collect(false);
    }
}

/// This runs before the destructors of the runtimes, which were loaded before it was registered.
extern "C" fn at_exit() {
    if is_active() {
        stop();
        guard(|| {
            queues::all().for_each(|queue| queue.signals.collect_last());
            borrowed::collect(false);
        });
    }
}

fn watch(number: u32) {
    let (mut waiting, mut reporter) = (Vec::new(), Reporter::new());
    loop {
        let current = lock(&CURRENT);
        if *current != number {
            return;
        }
        let interval = round(&mut waiting);
        reporter.report_if_due();
        drop(current);
        alarm::sleep(interval);
    }
}

/// The first packet that a queue holds.
#[derive(Clone, Copy)]
pub struct Waiting {
    index: u64,
    is_ready: bool,
    since: Instant,
}

/// Returns how long to sleep.
pub fn round(waiting: &mut Vec<Option<Waiting>>) -> Duration {
    let mut interval = if borrowed::len() > 0 { BUSY_INTERVAL } else { IDLE_INTERVAL };
    borrowed::collect(true);
    waiting.resize(queues::all().count(), None);
    for (queue, waiting) in queues::all().zip(waiting) {
        if queue.signals.len() > 0 {
            interval = interval.min(BUSY_INTERVAL);
        }
        queue.signals.collect(true);
        let Ok(mut held) = queue.held.try_lock() else {
            interval = interval.min(BUSY_INTERVAL / 2);
            continue;
        };
        let Some(index) = held.first() else { continue };
        let is_ready = held.is_ready();
        waiting.take_if(|it| (it.index, it.is_ready) != (index, is_ready));
        let waited = waiting
            .get_or_insert(Waiting { index, is_ready, since: Instant::now() })
            .since
            .elapsed();
        let is_hooked = held.expects_ring();
        if is_ready && waited >= if is_hooked { RESCUE_DELAY } else { FIRST_RESCUE_DELAY } {
            held.rescue(&queue.signals);
        }
        interval = interval.min(if is_hooked || waited > RESCUE_DELAY {
            BUSY_INTERVAL
        } else {
            HURRIED_INTERVAL
        });
    }
    interval
}
