//! Which calls a thread is in, so that GPU work can name the call that launched it.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use rocspan_wire::capture::Capture;
use rocspan_wire::now;
use rocspan_wire::polls::{self, Polling};
use rocspan_wire::records::{Body, Enter, Exit, NO_AGENT, NO_RESULT, NO_STREAM};
use rocspan_wire::ring::Priority;

use super::{output, own, pause, session};

/// Calls that are nested deeper are not recorded.
const MAX_DEPTH: usize = 16;

static NEXT_CORRELATION: AtomicU64 = AtomicU64::new(1);
/// How many calls that launch work are under way. Only a dormant probe counts them.
static LAUNCHING: AtomicU64 = AtomicU64::new(0);

/// What work inherits from the call that launches it.
#[derive(Clone, Copy)]
pub struct Origin {
    /// 0 if the call is not recorded.
    pub correlation: u64,
    pub stream: u64,
    /// When the call began, if it is recorded.
    pub start: u64,
    /// The IDs of its stack, and of the collectives that it launches, or 0.
    pub stack: u32,
    pub collectives: u32,
    pub is_hip: bool,
    /// The call asks for one copy or fill, and all its work is a part of that.
    pub transfers: bool,
    /// It is of a kind that launches work.
    pub launches: bool,
    /// It launches a graph.
    pub replays: bool,
    /// It puts a function of the program into a stream.
    pub calls_back: bool,
    /// A part of its copy or fill cannot be timed, so the other parts need not be.
    pub is_untimed: bool,
}

impl Origin {
    pub const NONE: Self = Self {
        correlation: 0,
        stream: NO_STREAM,
        start: 0,
        stack: 0,
        collectives: 0,
        is_hip: false,
        transfers: false,
        launches: false,
        replays: false,
        calls_back: false,
        is_untimed: false,
    };

    pub fn is_part(self) -> bool {
        self.transfers && self.correlation != 0
    }
}

struct Frame {
    origin: Cell<Origin>,
    /// The [`session::epoch`] in which the call was recorded.
    epoch: Cell<u64>,
    launched: Cell<u32>,
    /// It has begun as a part of a run of polls.
    is_poll: Cell<bool>,
}

impl Frame {
    const fn new() -> Self {
        Self {
            origin: Cell::new(Origin::NONE),
            epoch: Cell::new(0),
            launched: Cell::new(0),
            is_poll: Cell::new(false),
        }
    }

    /// A call that began in an earlier session, or before a fork, is not in this trace.
    #[inline]
    fn origin(&self) -> Origin {
        let origin = self.origin.get();
        if session::is_current(self.epoch.get()) {
            origin
        } else {
            Origin { correlation: 0, ..origin }
        }
    }
}

struct Stack {
    depth: Cell<usize>,
    frames: [Frame; MAX_DEPTH],
}

impl Stack {
    /// The call that work belongs to: the innermost HIP call, or else the innermost call.
    #[inline]
    fn launcher(&self) -> Option<&Frame> {
        let open = &self.frames[..self.depth.get().min(MAX_DEPTH)];
        open.iter().rfind(|frame| frame.origin.get().is_hip).or(open.last())
    }

    /// The call whose ID the launcher's work carries. Where a HIP call inside a call of RCCL is not
    /// recorded, that is RCCL's.
    #[inline]
    fn credited<'a>(&'a self, launcher: &'a Frame) -> &'a Frame {
        let Origin { correlation, transfers, .. } = launcher.origin.get();
        let outermost = &self.frames[0];
        if correlation == 0 && !transfers && !outermost.origin.get().is_hip {
            outermost
        } else {
            launcher
        }
    }
}

thread_local! {
    static STACK: Stack = const {
        Stack {
            depth: Cell::new(0),
            frames: [const { Frame::new() }; MAX_DEPTH],
        }
    };
}

/// What is recorded of a call that begins.
pub struct Entry<'a> {
    pub function: u32,
    /// It is recorded if one of these kinds is asked for.
    pub kinds: Capture,
    /// Its arguments, and then their texts.
    pub tail: &'a [u8],
    pub argument_bytes: usize,
    /// [`Priority::Launch`] if work may hang from it, and otherwise [`Priority::Call`].
    pub priority: Priority,
    pub polling: Option<Polling>,
}

impl Entry<'_> {
    /// Of an HSA function.
    pub fn bare(function: usize) -> Self {
        Self {
            function: function as u32,
            kinds: Capture::HSA | Capture::WORK,
            tail: &[],
            argument_bytes: 0,
            priority: Priority::Call,
            polling: None,
        }
    }

    /// The same for a call that is recorded because it launches work.
    pub fn launcher(function: usize) -> Self {
        Self { priority: Priority::Launch, ..Self::bare(function) }
    }
}

/// Calls, ranges and marks are numbered in one series, as under rocprofv3.
#[inline]
pub fn new_correlation() -> u64 {
    NEXT_CORRELATION.fetch_add(1, Relaxed)
}

pub fn last_correlation() -> u64 {
    NEXT_CORRELATION.load(Relaxed) - 1
}

/// The ID of the call that the thread is in if that is recorded, or else a new one.
pub fn own_or_new_correlation() -> u64 {
    origin().map(|origin| origin.correlation).filter(|id| *id != 0).unwrap_or_else(new_correlation)
}

/// Begins a call, which is recorded if it has an entry and is wanted now. It must be ended by
/// [`exit`].
#[inline(always)]
pub fn enter(mut origin: Origin, entry: Option<Entry>) {
    let stack = own(&STACK);
    let depth = stack.depth.replace(stack.depth.get() + 1);
    origin.launches &= depth < MAX_DEPTH && session::is_dormant();
    if origin.launches {
        LAUNCHING.fetch_add(1, SeqCst);
    }
    if depth == 0 {
        pause::enter_call();
    }
    let entry = entry
        .filter(|entry| pause::capture().any(entry.kinds) && session::has_function(entry.function));
    let Some(frame) = stack.frames.get(depth) else {
        if entry.is_some() {
            output::count_drop();
        }
        return;
    };
    if let Some(Entry { function, tail, argument_bytes, priority, polling, .. }) = entry {
        let correlation = new_correlation();
        let argument_bytes = argument_bytes as u32;
        let enter = Enter { time: now(), correlation, function, argument_bytes };
        let epoch = output::open_with(
            priority,
            #[inline(always)]
            |ring| {
                let polling = polling.filter(|_| depth == 0);
                frame.is_poll.set(polling.is_some_and(|it| polls::enter(ring, it, &enter, tail)));
                frame.is_poll.get() || ring.write(Enter::KIND, priority, enter.as_bytes(), tail)
            },
        );
        if let Some(epoch) = epoch {
            frame.epoch.set(epoch);
            (origin.correlation, origin.start) = (correlation, enter.time);
        }
    }
    frame.origin.set(origin);
    frame.launched.set(0);
}

/// Ends the innermost call. If that is recorded, `describe` adds what is known of its outcome.
#[inline(always)]
pub fn exit(describe: impl FnOnce(&mut Exit)) {
    let stack = own(&STACK);
    let Some(depth) = stack.depth.get().checked_sub(1) else { return };
    stack.depth.set(depth);
    if depth == 0 {
        pause::leave_call();
    }
    let Some(frame) = stack.frames.get(depth) else { return };
    let Origin { correlation, launches, .. } = frame.origin.get();
    if correlation != 0 {
        let is_poll = frame.is_poll.get();
        let mut exit = Exit {
            time: now(),
            out: 0,
            launched: frame.launched.get(),
            result: NO_RESULT,
            source: NO_AGENT,
            destination: NO_AGENT,
        };
        describe(&mut exit);
        output::close_with(
            frame.epoch.get(),
            #[inline(always)]
            |ring| {
                is_poll && polls::exit(ring, &exit)
                    || ring.write(Exit::KIND, Exit::PRIORITY, exit.as_bytes(), &[])
            },
        );
    }
    if launches {
        LAUNCHING.fetch_sub(1, SeqCst);
    }
}

/// Whether a call that launches work is under way in a dormant probe's process. An attachment that
/// ended now could have half of its work.
pub fn is_any_launching() -> bool {
    LAUNCHING.load(SeqCst) > 0
}

/// The call that work launched now would belong to, if the thread is in one.
#[inline(always)]
pub fn origin() -> Option<Origin> {
    let stack = own(&STACK);
    let launcher = stack.launcher()?;
    let Origin { correlation, start, .. } = stack.credited(launcher).origin();
    Some(Origin { correlation, start, ..launcher.origin.get() })
}

/// Whether the thread is inside a HIP call.
#[inline(always)]
pub fn is_in_hip() -> bool {
    own(&STACK).launcher().is_some_and(|frame| frame.origin.get().is_hip)
}

/// Gives the call of [`origin`] the stream of an inner call that is not put on the stack.
pub fn pass_stream(stream: u64) {
    let pass = |frame: &&Frame| frame.origin.update(|origin| Origin { stream, ..origin });
    STACK.with(|stack| _ = stack.launcher().filter(|_| stream != NO_STREAM).inspect(pass));
}

/// Sets [`Origin::is_untimed`] for the rest of the call.
pub fn give_up_timing() {
    let give_up =
        |frame: &&Frame| frame.origin.update(|origin| Origin { is_untimed: true, ..origin });
    STACK.with(|stack| _ = stack.launcher().inspect(give_up));
}

/// Notes that so many records will carry the correlation ID of [`origin`].
#[inline(always)]
pub fn credit(launched: u32) {
    let stack = own(&STACK);
    let frame = stack.launcher().map(|launcher| stack.credited(launcher));
    frame.inspect(|frame| frame.launched.update(|count| count + launched));
}
