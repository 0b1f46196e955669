//! Calls of HIP, HSA and RCCL.

use std::cell::Cell;

use rocspan_wire::capture::Capture;

use super::abi::{self, Record};
use super::setup::Sdk;
use super::{functions, turns};
use crate::base::calls::{self, Entry, Origin};
use crate::base::{collectives, guard, pause, session};
use crate::sources::hsa;

const PER_THREAD_STREAM: u64 = 2;
/// What is kept for a call that has been entered.
const ENTERED: u64 = 1;

#[derive(Clone, Copy)]
enum Launcher {
    None,
    /// The thread is in this HSA function, and in no recorded call.
    Waiting(usize),
    /// It has launched work, and so is being recorded.
    Entered,
}

thread_local! {
    static LAUNCHER: Cell<Launcher> = const { Cell::new(Launcher::None) };
    /// How many recorded RCCL calls the thread is in.
    static IN_RCCL: Cell<u32> = const { Cell::new(0) };
}

/// How many bytes of arguments a call's payload has.
pub fn argument_room(record: &Record) -> usize {
    // SAFETY: every payload begins with its size.
    let size = unsafe { record.payload.cast::<usize>().as_ref() }.map_or(0, |size| *size);
    size.saturating_sub(abi::ARGUMENTS_AT + abi::result_bytes(record.kind))
}

/// # Safety
/// The record must be of a call.
#[inline]
pub unsafe fn on_record(sdk: &Sdk, record: &Record, kept: &mut u64) -> Option<()> {
    let function = functions::of(sdk, record)?;
    let (plan, room) = (&function.plan, argument_room(record));
    let is_hip = matches!(record.kind, abi::HIP | abi::HIP_COMPILER);
    let is_rccl = record.kind == abi::RCCL;
    (room >= plan.argument_bytes.max(1)).then_some(())?;
    let arguments = record.payload.wrapping_add(abi::ARGUMENTS_AT);
    if record.phase == abi::PHASE_ENTER {
        // A call that has come through the probe's own function is recorded there.
        let chosen = function.listed.is_none_or(session::has_function)
            && !(is_rccl && collectives::is_in_call());
        let recorded = session::asked().any(plan.domain)
            && chosen
            && !hsa::is_probe_asking()
            && function.is_defined();
        // SAFETY: the plan's offsets are the SDK's, and lie within the payload.
        let stream = match unsafe { plan.stream_in(arguments) } {
            0 if function.per_thread => PER_THREAD_STREAM,
            stream => stream,
        };
        // Work belongs to the RCCL call where the HIP call inside it is not recorded.
        if !recorded && (!is_hip || IN_RCCL.get() > 0) {
            calls::pass_stream(stream);
            return None;
        }
        *kept = ENTERED;
        IN_RCCL.set(IN_RCCL.get() + u32::from(is_rccl));
        let transfers = plan.transfer.is_some();
        let origin = Origin { stream, is_hip: is_hip || is_rccl, transfers, ..Origin::NONE };
        // SAFETY: as above.
        unsafe { plan.enter(arguments, origin, recorded) };
    } else if std::mem::take(kept) == ENTERED {
        if is_hip || is_rccl {
            turns::give_back();
        }
        IN_RCCL.set(IN_RCCL.get().saturating_sub(is_rccl.into()));
        // SAFETY: as above, and the result follows the arguments.
        calls::exit(|exit| unsafe {
            if plan.has_status {
                exit.result = arguments.add(room).cast::<i32>().read();
            }
            plan.describe_outcome(arguments, exit);
        });
    }
    Some(())
}

/// Runs an HSA call that may launch work. Outside any other call, one that does is recorded, so
/// that the work has a call to hang from.
#[inline]
pub fn may_launch<T>(function: usize, call: impl FnOnce() -> T) -> T {
    if calls::origin().is_some() || pause::capture().any(Capture::HSA) {
        return call();
    }
    LAUNCHER.set(Launcher::Waiting(function));
    let result = call();
    if let Launcher::Entered = LAUNCHER.replace(Launcher::None) {
        guard(|| calls::exit(|_| {}));
    }
    result
}

/// The call that work which is being launched belongs to.
pub fn launcher() -> Origin {
    if let Launcher::Waiting(function) = LAUNCHER.get() {
        LAUNCHER.set(Launcher::Entered);
        calls::enter(Origin::NONE, Some(Entry::launcher(function)));
    }
    calls::origin().unwrap_or(Origin::NONE)
}
