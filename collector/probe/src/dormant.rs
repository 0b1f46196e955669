//! A probe with no session: it sleeps until `rocspan attach` calls, as often as that does.
//!
//! Asleep, it has no hook on the way of a launch, unless its source is the SDK. Its one thread
//! waits at the [`Mailbox`], and is started only in a process that uses ROCm.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use rocspan_wire::capture::Capture;
use rocspan_wire::mailbox::{Mailbox, State};
use rocspan_wire::now;
use rocspan_wire::segment::Segment;

use crate::{calls, guard, hip, hsa, lock, output, roctx, sdk, sys, threads};

const PAUSE: Duration = Duration::from_millis(5);
/// In nanoseconds: how long a HIP call may be held up before it launches, and then go on launching.
const LONGEST_HOLD_UP: u64 = 10_000_000_000;
const LONGEST_LAUNCHING: u64 = 500_000_000;

static ENABLED: AtomicBool = AtomicBool::new(false);
static LISTENING: AtomicBool = AtomicBool::new(false);
/// Whether ptrace has put the probe here, so that HSA may have started without it.
static LATE: AtomicBool = AtomicBool::new(false);
/// When the last attachment began, or 0 if it found no HIP.
static HIP_WOKE_AT: AtomicU64 = AtomicU64::new(0);
/// Held while the listener calls the runtimes, which the program's exit must not pull away.
static SWITCHING: Mutex<()> = Mutex::new(());
static EXITING: AtomicBool = AtomicBool::new(false);

/// Chooses between waiting for attachments and being in one session for good.
pub fn enable(enabled: bool) {
    ENABLED.store(enabled, Relaxed);
    hip::set_resting(enabled);
}

#[inline]
pub fn is_enabled() -> bool {
    ENABLED.load(Relaxed)
}

/// Makes sure that a dormant probe can be woken.
#[inline]
pub fn listen() {
    if is_enabled() && !LISTENING.load(Relaxed) && !LISTENING.swap(true, Relaxed) {
        _ = threads::spawn(serve);
    }
}

/// The same, for a probe that rocprofiler-sdk has loaded into a running program.
pub fn listen_late() {
    LATE.store(true, Relaxed);
    listen();
}

/// What the thread that ptrace has started runs, once it has loaded the probe.
#[cfg_attr(shared_library, unsafe(no_mangle))]
extern "C" fn rocspan_listen() {
    LATE.store(true, Relaxed);
    if is_enabled() && !LISTENING.swap(true, Relaxed) {
        sys::set_thread_name(c"rocspan");
        guard(serve);
    }
}

/// Whether work that is launched now comes from a HIP call that began before the attachment, and so
/// is left out as its call is. Such work has no call, and is the first that its thread launches.
#[inline]
pub fn is_earlier_work() -> bool {
    thread_local! {
        /// The attachment in which the thread last launched, and when its earlier call is over.
        static EARLIER_CALL: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
    }
    let woke_at = HIP_WOKE_AT.load(Relaxed);
    if woke_at == 0 {
        return false;
    }
    let over_at = match EARLIER_CALL.get() {
        _ if calls::origin().is_some_and(|origin| origin.is_hip) => 0,
        (attachment, over_at) if attachment == woke_at => over_at,
        _ if now() < woke_at + LONGEST_HOLD_UP => now() + LONGEST_LAUNCHING,
        _ => 0,
    };
    EARLIER_CALL.set((woke_at, over_at));
    over_at != 0 && now() < over_at
}

/// In a forked child: the listener and its session stay with the parent.
pub fn forget_parent() {
    if is_enabled() {
        sleep();
        LISTENING.store(false, Relaxed);
        LATE.store(false, Relaxed);
    }
}

fn serve() {
    let mut retired = Vec::new();
    // A process that changes its user loses the use of its mailbox, and makes another.
    while let Ok(mailbox) = Mailbox::create() {
        let mut resting = true;
        while mailbox.peer_attached().is_some() {
            if mailbox.is(State::Asleep) {
                mailbox.wait_while(State::Asleep, (!resting).then_some(20 * PAUSE));
                resting = resting || switch(hsa::sleep).unwrap_or(true);
            } else {
                if let Some(session) = attend(&mailbox) {
                    retired.push(session);
                }
                resting = switch(sleep).unwrap_or(true);
                output::unmap_unused(&mut retired);
                mailbox.reset();
            }
        }
    }
}

/// Does what the caller says until it has gone. Returns the session, if the probe joined one.
fn attend(mailbox: &Mailbox) -> Option<&'static Segment> {
    let mut session = None;
    while mailbox.peer_attached() == Some(true) {
        if mailbox.is(State::Called) {
            let (address, kinds) = mailbox.request();
            session = session.or_else(|| switch(|| wake(&address, kinds))?);
            let answer = if session.is_some() { State::Awake } else { State::Refused };
            mailbox.advance(State::Called, answer);
        } else if mailbox.is(State::Dismissed) {
            // A launch that is under way has to show itself first.
            threads::wait_for_grace_period();
            if switch(|| hsa::is_drained() && sdk::is_drained()).unwrap_or(true) {
                mailbox.advance(State::Dismissed, State::Drained);
            }
        }
        if mailbox.is(State::Awake) {
            mailbox.wait_while(State::Awake, Some(20 * PAUSE));
        } else {
            std::thread::sleep(PAUSE);
        }
    }
    session
}

fn wake(address: &str, kinds: Capture) -> Option<&'static Segment> {
    let segment = Segment::join(address)?;
    segment.keep_from_children();
    hip::set_resting(false);
    hip::bind();
    roctx::bind();
    if LATE.load(Relaxed) {
        hsa::start_late();
    }
    hsa::wake(kinds);
    // With no session, the hooks only pass calls on. A thread that has gone round them must be
    // through before they do more, or two launches could get the same slot of a queue.
    if !threads::wait_for_grace_period() {
        return None;
    }
    HIP_WOKE_AT.store(if hip::is_hooked() || sdk::is_source() { now() } else { 0 }, Relaxed);
    let session = output::enter(segment);
    sdk::switch(true);
    output::repeat_notes();
    hsa::describe_if_up();
    Some(session)
}

/// Says whether the hooks are all out.
fn sleep() -> bool {
    output::leave();
    sdk::switch(false);
    hip::set_resting(true);
    hsa::sleep()
}

/// `None` once the program is exiting.
fn switch<T>(change: impl FnOnce() -> T) -> Option<T> {
    static AT_EXIT: AtomicBool = AtomicBool::new(false);
    if !AT_EXIT.swap(true, Relaxed) {
        sys::atexit(at_exit);
    }
    let _switching = lock(&SWITCHING);
    (!EXITING.load(Relaxed)).then(|| guard(change)).flatten()
}

/// It gives up after two seconds, since the listener may need a lock that the exiting thread has.
extern "C" fn at_exit() {
    EXITING.store(true, Relaxed);
    for _ in 0..400 {
        if !LISTENING.load(Relaxed) || SWITCHING.try_lock().is_ok() {
            return;
        }
        std::thread::sleep(PAUSE);
    }
}
