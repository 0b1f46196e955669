//! Which streams are being captured, and what calls add to their captures.
//!
//! This goes on in a pause and whatever calls are recorded, since a graph that is captured at the
//! start of a program is replayed long after.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::mem::transmute;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard};

use rocspan_wire::graphs::Action;
use rocspan_wire::records::{Captured, GraphGone, MAX_TAIL, NO_STREAM};

use super::plan::Plan;
use crate::base::calls::{self, Origin};
use crate::base::libraries::Library;
use crate::base::{lock, output, session, stacks, sys};

/// Handles up to this one mean a different stream on each thread.
const PER_THREAD: u64 = 2;

/// A capture. The collector remembers it until nothing is left that was made of it.
pub struct Capture {
    pub id: u32,
    epoch: u64,
}

impl Drop for Capture {
    fn drop(&mut self) {
        if session::is_current(self.epoch) {
            output::emit(&GraphGone { capture: self.id, graph: 0 }, &[]);
        }
    }
}

/// The streams and the events that are in the captures that are under way.
struct UnderWay {
    epoch: u64,
    streams: BTreeMap<u64, Arc<Capture>>,
    events: BTreeMap<u64, Arc<Capture>>,
}

static IS_ANY: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn is_any() -> bool {
    IS_ANY.load(Relaxed)
}

fn under_way() -> MutexGuard<'static, UnderWay> {
    const NONE: UnderWay = UnderWay { epoch: 0, streams: BTreeMap::new(), events: BTreeMap::new() };
    static UNDER_WAY: Mutex<UnderWay> = Mutex::new(NONE);
    let mut all = lock(&UNDER_WAY);
    // Calls between two sessions are not seen.
    if !session::is_current(all.epoch) {
        *all = UnderWay { epoch: session::epoch(), ..NONE };
        IS_ANY.store(false, Relaxed);
    }
    all
}

fn key(stream: u64) -> u64 {
    // No handle is odd.
    if stream <= PER_THREAD { u64::from(output::thread_id()) << 1 | 1 } else { stream }
}

/// Takes a call that has succeeded.
///
/// # Safety
/// `arguments` must be those of the call, which is under way.
#[cold]
pub unsafe fn add(action: Action, plan: &Plan, arguments: *const u8, names: &KernelNames) {
    static NEXT_ID: AtomicU32 = AtomicU32::new(1);
    // SAFETY: the caller's promise.
    let (stream, [handle, _]) = unsafe { (plan.stream_in(arguments), plan.handles_in(arguments)) };
    if stream == NO_STREAM {
        return;
    }
    let (stream, mut all) = (key(stream), under_way());
    let joined = match action {
        Action::Begin => {
            Some(Arc::new(Capture { id: NEXT_ID.fetch_add(1, Relaxed), epoch: all.epoch }))
        }
        Action::WaitEvent => all.events.get(&handle).cloned(),
        _ => None,
    };
    if let Some(capture) = joined {
        all.streams.insert(stream, capture);
        IS_ANY.store(true, Relaxed);
    }
    let capture = all.streams.get(&stream).cloned();
    if action == Action::RecordEvent {
        all.events.remove(&handle);
        all.events.extend(capture.clone().map(|capture| (handle, capture)));
    }
    drop(all);
    let Some(capture) = capture else { return };
    let (mut captured, mut name) = (
        Captured { stream, capture: capture.id, action: action as u32, ..Captured::default() },
        &[][..],
    );
    captured.last_correlation = calls::last_correlation();
    if plan.launches {
        let Origin { stack, collectives, .. } = calls::origin().unwrap_or(Origin::NONE);
        captured.stack = if stack == 0 { stacks::of_launch(session::asked()) } else { stack };
        captured.collectives = collectives;
    } else {
        captured.event = handle;
    }
    if action == Action::Kernel {
        // SAFETY: the caller's promise. HIP has just taken the handle for a kernel.
        (captured.shape, name) =
            unsafe { (plan.shape_in(arguments), names.get(handle, plan.takes_function)) };
    }
    captured.time = rocspan_wire::now();
    output::emit(&captured, &name[..name.len().min(MAX_TAIL)]);
}

/// Ends the stream's capture, as even a call that fails does.
#[cold]
pub fn end(stream: u64) -> Option<Arc<Capture>> {
    let mut all = under_way();
    let capture = all.streams.remove(&key(stream))?;
    all.streams.retain(|_, other| other.id != capture.id);
    all.events.retain(|_, other| other.id != capture.id);
    IS_ANY.store(!all.streams.is_empty(), Relaxed);
    let action = Action::End as u32;
    output::emit(&Captured { capture: capture.id, action, ..Captured::default() }, &[]);
    Some(capture)
}

/// The functions with which HIP tells a tracer a kernel's name. They are no calls of its API, and
/// leave the thread's last error alone.
pub struct KernelNames {
    of_function: Option<usize>,
    of_address: Option<usize>,
}

impl KernelNames {
    pub fn of(hip: &Library) -> Self {
        Self {
            of_function: hip.symbol(c"hipKernelNameRef"),
            of_address: hip.symbol(c"hipKernelNameRefByPtr"),
        }
    }

    /// Empty if it is not known.
    ///
    /// # Safety
    /// `kernel` must be a loaded kernel's `hipFunction_t` if `is_function` says so.
    unsafe fn get(&self, kernel: u64, is_function: bool) -> &[u8] {
        type NameOf = extern "C" fn(u64, u64) -> *const c_char;
        let name_of = if is_function { self.of_function } else { self.of_address };
        // SAFETY: the first takes the handle alone, and the second ignores its stream.
        name_of.map_or(&[], |it| unsafe { sys::text(transmute::<usize, NameOf>(it)(kernel, 0)) })
    }
}
