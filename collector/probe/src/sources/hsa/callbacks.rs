//! Times the functions that the program puts into streams.
//!
//! HIP runs such a function inside a handler of HSA's, which it registers during the call that is
//! given the function.

use rocspan_wire::now;
use rocspan_wire::records::HostCallback;

use super::api::{Handler as Function, SUCCESS, Status};
use crate::base::calls::Origin;
use crate::base::{guard, output, session};

/// HIP adds one to the signal of such a handler, and holds the stream until it has taken that off.
pub const AWAITED_VALUE: i64 = 2;

struct Callback {
    function: Function,
    argument: usize,
    record: HostCallback,
    epoch: u64,
}

/// Has `register` take a handler that times `function`.
pub fn register_timed(
    Origin { correlation, stream, .. }: Origin,
    (function, argument): (Function, usize),
    register: impl FnOnce(Function, usize) -> Status,
) -> Status {
    let record =
        HostCallback { correlation, stream, thread: output::thread_id(), ..Default::default() };
    let callback =
        Box::into_raw(Box::new(Callback { function, argument, record, epoch: session::epoch() }));
    let status = register(run_timed, callback.expose_provenance());
    if status != SUCCESS {
        // SAFETY: HSA has not taken it.
        drop(unsafe { Box::from_raw(callback) });
    }
    status
}

extern "C" fn run_timed(value: i64, callback: usize) -> bool {
    let callback: *mut Callback = std::ptr::with_exposed_provenance_mut(callback);
    // SAFETY: `register_timed` made it, and it is freed only after the last call.
    let Callback { function, argument, record, epoch } = unsafe { &*callback };
    let start = now();
    if function(value, *argument) {
        return true;
    }
    let end = now();
    guard(|| {
        session::is_current(*epoch) && output::emit(&HostCallback { start, end, ..*record }, &[])
    });
    // SAFETY: HSA calls it no more.
    drop(unsafe { Box::from_raw(callback) });
    false
}
