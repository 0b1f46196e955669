//! What runs on the way into and out of each HIP call.

use std::cell::Cell;
use std::ffi::c_int;
use std::mem::transmute;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rocspan_wire::capture::Capture;
use rocspan_wire::functions::HIP_DATA_BYTES;
use rocspan_wire::graphs::{Action, Effect};
use rocspan_wire::records::Exit;

use super::arguments::argument;
use super::plan::{Plan, Stream};
use super::{HIP, captures, functions, graphs};
use crate::base::calls::{self, Origin};
use crate::base::{guard, session, sys};
use crate::sources::hsa;

const DOMAIN_API: u32 = 3;
const WANTED: c_int = 0;
const NOT_WANTED: c_int = -1;

type Tracer = unsafe extern "C" fn(u32, u32, *mut TraceData) -> c_int;
type Phase = unsafe extern "C" fn(u32, *mut TraceData);

/// `hip_api_trace_data_t`, which HIP hands over uninitialised.
#[repr(C)]
pub struct TraceData {
    correlation: u64,
    phase: u64,
    arguments: [u8; HIP_DATA_BYTES - 16],
    for_tracer: [u64; 2],
    /// If this is set, HIP fills in the arguments and calls it. From then on we keep in it the
    /// other tracer's `exit`.
    enter: Option<Phase>,
    exit: Option<Phase>,
}

/// The callback of a tracer that shares HIP with us, or 0.
pub static OTHER_TRACER: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The other tracer's phases, from [`on_event`] until [`on_shared_enter`].
    static OTHER_PHASES: Cell<[Option<Phase>; 2]> = const { Cell::new([None; 2]) };
}

#[inline(always)]
fn plan(id: u32) -> Option<&'static Plan> {
    functions()?.plans.get(id as usize)?.as_ref()
}

/// The plan of a call that is to be followed.
#[inline(always)]
fn wanted(domain: u32, id: u32) -> Option<&'static Plan> {
    let capture =
        (domain == DOMAIN_API).then(session::asked).filter(|it| *it != Capture::NOTHING)?;
    // A call that is not recorded still gives its work a stream, or keeps it out in a pause.
    // A graph's launch is always followed, to order its completion handlers.
    plan(id).filter(|plan| {
        capture.any(plan.domain)
            || plan.replays
            || plan.domain == Capture::HIP && capture.any(Capture::WORK)
    })
}

pub unsafe extern "C" fn on_event(domain: u32, id: u32, data: *mut TraceData) -> c_int {
    let other = OTHER_TRACER.load(Relaxed);
    if other != 0 {
        // SAFETY: it was registered as such a callback, and gets what HIP would have given it.
        let answer = unsafe { transmute::<usize, Tracer>(other)(domain, id, data) };
        if answer == WANTED {
            // SAFETY: these are HIP's arguments.
            unsafe { share(domain, id, data) };
            return WANTED;
        }
    }
    let Some(plan) = wanted(domain, id) else { return NOT_WANTED };
    // SAFETY: in this domain `data` is a `TraceData`.
    unsafe {
        (*data).correlation = 0;
        (*data).exit = Some(on_exit);
        (*data).enter = (plan.argument_bytes > 0).then_some(on_enter as Phase);
        if plan.argument_bytes == 0 {
            begin(plan, data);
        }
    }
    WANTED
}

/// Follows a call that the other tracer wants too, and whose phases that has set.
///
/// # Safety
/// The arguments must be those of [`on_event`].
#[inline(never)]
unsafe fn share(domain: u32, id: u32, data: *mut TraceData) {
    let Some(plan) = wanted(domain, id) else { return };
    // SAFETY: in this domain `data` is a `TraceData`.
    unsafe {
        let [enter, exit] = [(*data).enter, (*data).exit];
        (*data).exit = Some(on_shared_exit);
        if plan.argument_bytes == 0 && enter.is_none() {
            begin(plan, data);
            (*data).enter = exit.map(|_| on_enter_for_exit as Phase);
        } else {
            (*data).enter = Some(on_shared_enter);
        }
        OTHER_PHASES.set([enter, exit]);
    }
}

unsafe extern "C" fn on_enter_for_exit(_: u32, data: *mut TraceData) {
    // SAFETY: HIP passes what it passed to `on_event`.
    unsafe { (*data).enter = OTHER_PHASES.get()[1] };
}

unsafe extern "C" fn on_enter(id: u32, data: *mut TraceData) {
    let Some(plan) = plan(id) else { return };
    // SAFETY: HIP passes what it passed to `on_event`, with the arguments filled in.
    unsafe {
        begin(plan, data);
        plan.texts.iter().for_each(|&at| sys::free(argument(arguments(data), at)));
    }
}

unsafe extern "C" fn on_shared_enter(id: u32, data: *mut TraceData) {
    let [enter, exit] = OTHER_PHASES.get();
    // SAFETY: as in `on_enter`. The tracer that is last to get the texts frees them.
    unsafe {
        if let Some(enter) = enter {
            plan(id).inspect(|plan| begin(plan, data));
            enter(id, data);
        } else {
            on_enter(id, data);
        }
        (*data).enter = exit;
    }
}

unsafe extern "C" fn on_shared_exit(id: u32, data: *mut TraceData) {
    // SAFETY: HIP passes what it passed on entry.
    unsafe {
        (*data).enter.inspect(|others_exit| others_exit(id, data));
        on_exit(id, data);
    }
}

#[inline(never)]
unsafe extern "C" fn on_exit(id: u32, data: *mut TraceData) {
    // SAFETY: HIP passes what it passed on entry, while the call's arguments are still valid.
    guard(|| unsafe {
        let Some(plan) = plan(id) else { return };
        let is_whole = plan.effect.is_some_and(|effect| follow_graphs(effect, plan, data));
        calls::exit(|exit| {
            describe_outcome(plan, data, exit);
            if is_whole {
                exit.launched = 1;
            }
        });
        if plan.waits {
            hsa::collect();
        }
    });
}

/// # Safety
/// `data` must point to a `TraceData`.
#[inline]
unsafe fn arguments(data: *const TraceData) -> *const u8 {
    // SAFETY: the caller's promise.
    unsafe { (&raw const (*data).arguments).cast() }
}

/// # Safety
/// HIP must have filled in the arguments, if the plan has any.
#[inline(never)]
unsafe fn begin(plan: &Plan, data: *const TraceData) {
    // SAFETY: the plan's offsets are the headers'.
    guard(|| unsafe {
        let (stream, transfers) = (plan.stream_in(arguments(data)), plan.transfer.is_some());
        let Plan { replays, calls_back, .. } = *plan;
        let origin =
            Origin { stream, is_hip: true, transfers, replays, calls_back, ..Origin::NONE };
        plan.enter(arguments(data), origin, true);
        if replays {
            graphs::begin_replay(plan.handles_in(arguments(data))[0]);
        }
    });
}

/// Returns whether the call has replayed a graph that is timed as a whole.
///
/// # Safety
/// As for [`begin`], for a call that is returning.
#[inline]
unsafe fn follow_graphs(effect: Effect, plan: &Plan, data: *const TraceData) -> bool {
    if matches!(effect, Effect::Capture(it) if it != Action::Begin && !captures::is_any()) {
        return false;
    }
    let (Some(hip), Some(functions)) = (HIP.get(), functions()) else { return false };
    let has_succeeded = functions.status.read() == 0;
    // SAFETY: the caller's promise.
    unsafe {
        let arguments = arguments(data);
        let handles = plan.handles_in(arguments);
        let made = if has_succeeded { plan.made_in(arguments) } else { 0 };
        match effect {
            Effect::Launch => return graphs::end_replay(handles[0]),
            Effect::Capture(Action::End) => {
                graphs::captured(captures::end(plan.stream_in(arguments)), made);
            }
            _ if !has_succeeded => {}
            Effect::Capture(action) => captures::add(action, plan, arguments, &hip.kernel_names),
            _ => graphs::change(effect, handles, made),
        }
    }
    false
}

/// # Safety
/// As for [`begin`].
#[inline(always)]
unsafe fn describe_outcome(plan: &Plan, data: *const TraceData, exit: &mut Exit) {
    if let Some(functions) = functions().filter(|_| plan.has_status) {
        exit.result = functions.status.read();
    }
    if exit.result == 0 && !matches!(plan.stream, Stream::Unknown) {
        hsa::note_if_never_hooked();
    }
    // SAFETY: the caller's promise.
    unsafe { plan.describe_outcome(arguments(data), exit) };
}
