//! Reads a call's arguments by its plan, wherever HIP or rocprofiler-sdk has put them.

use std::ffi::c_char;

use rocspan_wire::graphs::shape;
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

    /// Its first two handles, or 0.
    #[inline]
    pub unsafe fn handles_in(&self, arguments: *const u8) -> [u64; 2] {
        // SAFETY: see above.
        self.handles.map(|at| at.map_or(0, |at| unsafe { argument(arguments, at) }))
    }

    /// The [`shape`] of the kernel that a call has launched into a stream that the plan knows.
    pub unsafe fn shape_in(&self, arguments: *const u8) -> u32 {
        // SAFETY: see above. Each such call has these sizes after its kernel, or at the start of its
        // configuration, which it has just read.
        let [grid, workgroup]: [[u32; 3]; 2] = unsafe {
            match self.stream {
                Stream::InConfig(at) => argument(argument(arguments, at), 0),
                _ => argument(arguments, size_of::<usize>()),
            }
        };
        let in_work_items = [0, 1, 2].map(|axis| grid[axis].wrapping_mul(workgroup[axis]));
        shape(if self.takes_work_items { grid } else { in_work_items }, workgroup)
    }

    /// What a call that has succeeded has made, or 0.
    #[inline]
    pub unsafe fn made_in(&self, arguments: *const u8) -> u64 {
        // SAFETY: the call has stored through this pointer, unless that is null.
        let read = |at| unsafe { argument::<*const u64>(arguments, at).as_ref() };
        self.out.and_then(read).map_or(0, |made| *made)
    }

    /// Begins the call.
    #[inline(always)]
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
            priority: self.priority,
            polling: self.polling,
        };
        let mut origin = Origin { launches: self.launches, ..origin };
        if self.launches {
            output::tell_of_title();
        }
        if self.launches && !self.replays {
            origin.stack = stacks::of_launch(pause::capture());
        }
        if self.role == Role::KernelLaunch {
            origin.collectives = collectives::of_launch(origin.stream);
        }
        calls::enter(origin, recorded.then_some(entry));
    }

    /// Adds what the arguments tell of a call that has returned with `exit.result`.
    #[inline(always)]
    pub unsafe fn describe_outcome(&self, arguments: *const u8, exit: &mut Exit) {
        if self.out.is_some() && exit.result == 0 {
            // SAFETY: see above.
            exit.out = unsafe { self.made_in(arguments) };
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
