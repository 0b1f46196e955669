//! The collectives that calls of RCCL are about to launch.
//!
//! RCCL runs all that a group asks of one communicator as one kernel, on one of the streams that
//! those calls named. It takes more kernels only for a very large group, or with MSCCL. A
//! non-blocking communicator launches after the call has returned, from a thread of RCCL's own.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use rocspan_wire::collectives::{self, Asked, MAX_PER_KERNEL};
use rocspan_wire::records::CollectivesDefined;

use super::libraries::Library;
use super::{lock, output, sys};

static OFFERED: Mutex<Vec<Offer>> = Mutex::new(Vec::new());
/// Whether that has any, which spares other launches the lock.
static IS_ANY: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The number of the call of RCCL that the thread is in, or 0.
    static CALL: Cell<u64> = const { Cell::new(0) };
}

/// What one call or group asks of one communicator.
pub struct Batch {
    /// RCCL's handle.
    pub communicator: u64,
    pub streams: Vec<u64>,
    pub all: Vec<Asked>,
    /// Some of them may have been launched already, unseen.
    pub is_in_doubt: bool,
}

struct Offer {
    batch: Batch,
    call: u64,
    /// Where RCCL's code is.
    library: Range<usize>,
    /// The thread that has launched for it, and the ID of its first kernel.
    launched: Option<(u32, u32)>,
    kernels: u32,
}

/// Whether the thread is in a call of RCCL that has come through the probe.
#[inline]
pub fn is_in_call() -> bool {
    CALL.get() != 0
}

pub fn enter_call() {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    CALL.set(NEXT.fetch_add(1, Relaxed));
}

pub fn leave_call() {
    CALL.set(0);
}

/// Says that the thread's call may launch these.
pub fn offer(batches: impl IntoIterator<Item = Batch>, library: &Range<usize>) {
    change(|offered| {
        for batch in batches {
            // RCCL takes no call on a communicator before it has launched the last one.
            offered.retain(|offer| offer.batch.communicator != batch.communicator);
            let (call, library) = (CALL.get(), library.clone());
            offered.push(Offer { batch, call, library, launched: None, kernels: 0 });
        }
    });
}

/// Ends the offers of the thread's call, and says whether it has launched any.
pub fn withdraw() -> bool {
    let is_ours = |offer: &mut Offer| offer.call == CALL.get();
    change(|offered| offered.extract_if(.., is_ours).filter(|it| it.kernels > 0).count() > 0)
}

/// Ends what is still offered for a communicator.
pub fn forget(communicator: u64) {
    change(|offered| offered.retain(|offer| offer.batch.communicator != communicator));
}

fn change<T>(change: impl FnOnce(&mut Vec<Offer>) -> T) -> T {
    let mut offered = lock(&OFFERED);
    let result = change(&mut offered);
    IS_ANY.store(!offered.is_empty(), Release);
    result
}

/// The ID of those that a kernel which is now launched into `stream` runs, which have been sent,
/// or 0.
#[inline]
pub fn of_launch(stream: u64) -> u32 {
    if IS_ANY.load(Acquire) { find(stream).unwrap_or(0) } else { 0 }
}

#[inline(never)]
fn find(stream: u64) -> Option<u32> {
    let (call, thread) = (CALL.get(), output::thread_id());
    let fits = |offer: &Offer| offer.batch.streams.contains(&stream);
    let mut own_start = None;
    if call == 0 {
        lock(&OFFERED).iter().any(fits).then_some(())?;
        own_start = start_of_thread();
    }
    let is_ours = |offer: &&mut Offer| match (own_start, offer.launched) {
        (None, _) => offer.call == call,
        (Some(_), Some((launcher, _))) => launcher == thread,
        (Some(start), None) => offer.library.contains(&start),
    };
    let mut offered = lock(&OFFERED);
    let mut found = offered.iter_mut().filter(|offer| fits(offer)).filter(is_ours);
    let offer = found.next()?;
    offer.kernels += 1;
    // Nothing tells which of two communicators on one stream comes first.
    if found.next().is_some() {
        offer.batch.is_in_doubt = true;
        return None;
    }
    if offer.batch.is_in_doubt || offer.batch.all.len() > MAX_PER_KERNEL {
        return None;
    }
    let id = next_id();
    let (_, first) = *offer.launched.get_or_insert((thread, id));
    let define = |id, part| {
        output::emit(&CollectivesDefined { id }, &collectives::tail(part, &offer.batch.all))
    };
    if offer.kernels == 2 {
        define(first, 1);
    }
    define(id, if offer.kernels == 1 { 0 } else { offer.kernels }).then_some(id)
}

fn next_id() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Relaxed) % u32::MAX + 1
}

/// An address in the function with which the calling thread was started.
fn start_of_thread() -> Option<usize> {
    const STARTERS: [&str; 3] = ["libc.so", "libpthread", "libstdc++"];
    /// Threads of RCCL's own are never so deep in their stacks.
    const MAX_FRAMES: usize = 64;
    thread_local! {
        static START: Cell<Option<Option<usize>>> = const { Cell::new(None) };
    }
    let start = START.get().unwrap_or_else(|| {
        let (starters, mut outermost, mut frames) = (Library::find(&STARTERS), None, 0);
        sys::any_frame(|address| {
            if !starters.iter().any(|library| library.holds(address)) {
                outermost = Some(address);
            }
            frames += 1;
            frames == MAX_FRAMES
        });
        outermost.filter(|_| frames < MAX_FRAMES)
    });
    START.set(Some(start));
    start
}
