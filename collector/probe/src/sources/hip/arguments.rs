//! Reads a call's arguments by its plan, wherever HIP or rocprofiler-sdk has put them.

use std::ffi::c_char;

use rocspan_wire::records::{Exit, NO_AGENT, NO_STREAM, StreamCreated};
use rocspan_wire::roles::Role;

use super::plan::{Plan, Stream};
use crate::base::calls::{self, Entry, Origin};
use crate::base::{collectives, output, pause, stacks, sys};
use crate::sources::hsa;

const STREAM_IN_CONFIG: usize = 32;

/// # Safety
/// The function must have an argument of this type at this offset.
pub unsafe fn argument<T>(arguments: *const u8, offset: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { arguments.add(offset).cast::<T>().read() }
}

/// For each of these, `arguments` must be those of a call that is under way, laid out as the plan says.
impl Plan {
    #[inline]
    pub unsafe fn stream_in(&self, arguments: *const u8) -> u64 {
        // SAFETY: see above. HIP itself reads a configuration unless it is null.
        unsafe {
            match self.stream {
                Stream::Unknown => NO_STREAM,
                Stream::Default => 0,
                Stream::Argument(at) => argument(arguments, at),
                Stream::InConfig(at) => match argument::<*const u64>(arguments, at) {
                    config if config.is_null() => NO_STREAM,
                    config => config.byte_add(STREAM_IN_CONFIG).read(),
                },
            }
        }
    }

    /// Begins the call.
    #[inline]
    pub unsafe fn enter(&self, arguments: *const u8, origin: Origin, recorded: bool) {
        // SAFETY: see above. The padding between the arguments is only copied, never looked at.
        let plain = unsafe { std::slice::from_raw_parts(arguments, self.argument_bytes) };
        let mut with_texts = Vec::new();
        if !self.texts.is_empty() {
            with_texts.extend_from_slice(plain);
            for &at in &self.texts {
                // SAFETY: this is a string, or null.
                with_texts.extend(unsafe { sys::text(argument::<*const c_char>(arguments, at)) });
                with_texts.push(0);
            }
        }
        let tail = if with_texts.is_empty() { plain } else { &with_texts };
        let entry = Entry {
            function: self.function,
            kinds: self.domain,
            tail,
            argument_bytes: plain.len(),
        };
        let mut origin = Origin { launches: self.launches, ..origin };
        if self.launches && !self.replays {
            origin.stack = stacks::of_launch(pause::capture());
        }
        if self.role == Role::KernelLaunch {
            origin.collectives = collectives::of_launch(origin.stream);
        }
        calls::enter(origin, recorded.then_some(entry));
    }

    /// Adds what the arguments tell of a call that has returned with `exit.result`.
    #[inline]
    pub unsafe fn describe_outcome(&self, arguments: *const u8, exit: &mut Exit) {
        if let Some(at) = self.out.filter(|_| exit.result == 0) {
            // SAFETY: the call succeeded, so it has stored through this pointer unless that is null.
            exit.out =
                unsafe { argument::<*const u64>(arguments, at).as_ref().map_or(0, |out| *out) };
            if self.creates_stream {
                output::emit(&StreamCreated { time: exit.time, handle: exit.out }, &[]);
            }
        }
        if let Some(addresses) = self.transfer.filter(|_| exit.launched > 0) {
            // SAFETY: the plan has an address there.
            let owner = |at| hsa::owner(unsafe { argument(arguments, at) });
            [exit.source, exit.destination] = addresses.map(|at| at.map_or(NO_AGENT, owner));
        }
    }
}
