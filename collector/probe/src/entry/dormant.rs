//! A probe with no session: it sleeps until `rocspan attach` or the agent calls, as often as they do.
//!
//! Asleep, it has no hook on the way of a launch, unless its source is the SDK. Its one thread
//! waits at the [`Mailbox`], and is started only in a process that uses ROCm.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rocspan_wire::capture::Capture;
use rocspan_wire::knock::knock;
use rocspan_wire::mailbox::{Mailbox, State};
use rocspan_wire::segment::Segment;

use crate::base::fork::ProcessFlag;
use crate::base::libraries::{self, Library, probe_is_preloaded};
use crate::base::session::Past;
use crate::base::{
    attachment, calls, fork, guard, lock, output, sandbox, session, source, sys, threads,
};
use crate::sources::{hip, hsa, sdk};

const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// How long a program waits for an agent that is there and does not call.
const AGENT_TIMEOUT: Duration = Duration::from_secs(3);

static LISTENING: ProcessFlag = ProcessFlag::new();
/// Whether ptrace has put the probe here, so that HSA may have started without it.
static LATE: ProcessFlag = ProcessFlag::new();
static MAIN_HAS_ENDED: ProcessFlag = ProcessFlag::new();
static KNOWS_MAIN_HAS_ENDED: ProcessFlag = ProcessFlag::new();
/// The listener's mailbox, with the [`fork::generation`] that made it.
static MAILBOX: Mutex<Option<(u32, Arc<Mailbox>)>> = Mutex::new(None);
/// Held while the listener calls the runtimes, which the program's exit must not pull away.
static SWITCHING: Mutex<()> = Mutex::new(());
static EXITING: AtomicBool = AtomicBool::new(false);

/// Chooses between waiting for attachments and being in one session for good.
pub fn enable(enabled: bool) {
    session::set_dormant(enabled);
    hip::set_asleep(enabled);
}

/// Makes sure that a dormant probe can be woken.
#[inline]
pub fn listen() {
    if session::is_dormant() && LISTENING.set() {
        start_listener();
    }
}

#[cold]
fn start_listener() {
    let (mailbox, mut past) = (Mailbox::create().ok(), Past::default());
    let session = mailbox.as_ref().and_then(|mailbox| meet_agent(mailbox, &mut past));
    if threads::spawn(move || serve(mailbox, session, past)).is_err() && session.is_some() {
        switch(sleep);
    }
}

/// Where the node has an agent, the program waits for its call, so that its first work is traced
/// too. Its own thread answers, since that may hold the loader's lock.
fn meet_agent(mailbox: &Mailbox, past: &mut Past) -> Option<&'static Segment> {
    if LATE.is_set() || source::is_sdk() || sandbox::has_own_filter() {
        return None;
    }
    let probe = Path::new(OsStr::from_bytes(libraries::probe_path().to_bytes()));
    mailbox.set_awaited(true);
    let deadline = Instant::now() + if knock(probe) { AGENT_TIMEOUT } else { Duration::ZERO };
    while !mailbox.is(State::Called) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
    mailbox.set_awaited(false);
    mailbox.is(State::Called).then(|| answer(mailbox, None, past))?
}

/// As [`listen`], for a probe that rocprofiler-sdk has loaded into a running program.
pub fn listen_late() {
    LATE.set();
    listen();
}

/// What the thread that ptrace has started runs, once it has loaded the probe.
#[cfg_attr(shared_library, unsafe(no_mangle))]
extern "C" fn rocspan_listen() {
    super::start();
    LATE.set();
    if session::is_dormant() && LISTENING.set() {
        sys::set_thread_name(c"rocspan");
        guard(|| serve(None, None, Past::default()));
    }
}

/// A program may end its main thread with `pthread_exit`, and then ends with its last thread. The
/// listener must not be that one. Call this on the main thread.
pub fn watch_main_thread() {
    extern "C" fn on_exit() {
        if sys::thread_id() == std::process::id() {
            MAIN_HAS_ENDED.set();
            // The listener may have been just about to wait, so once is not enough.
            for _ in 0..200 {
                if !LISTENING.is_set() || KNOWS_MAIN_HAS_ENDED.is_set() {
                    break;
                }
                if let Some((generation, mailbox)) = &*lock(&MAILBOX)
                    && *generation == fork::generation()
                {
                    mailbox.nudge();
                }
                std::thread::sleep(POLL_INTERVAL);
            }
        }
    }
    let mut key = 0;
    if sys::pthread_key_create(&mut key, Some(on_exit)) == 0 {
        sys::pthread_setspecific(key, 1);
    }
}

/// It goes on with the mailbox and the session that there are already.
fn serve(mut first: Option<Mailbox>, mut joined: Option<&'static Segment>, mut past: Past) {
    // A process that changes its user loses the use of its mailbox, and makes another.
    'listening: while let Ok(mailbox) = first.take().map_or_else(Mailbox::create, Ok).map(Arc::new)
    {
        // In a forked child, the mailbox that is there is not mapped, and must not be dropped.
        std::mem::forget(lock(&MAILBOX).replace((fork::generation(), mailbox.clone())));
        let mut is_unhooked = true;
        while joined.is_some() || mailbox.peer_attached().is_some() {
            if joined.is_some() || !mailbox.is(State::Asleep) {
                let session = serve_caller(&mailbox, joined.take(), &mut past);
                is_unhooked = switch(sleep).unwrap_or(true);
                output::release_ring();
                past.add(session);
                mailbox.reset();
                continue;
            }
            if is_last_thread() {
                break 'listening;
            }
            mailbox.wait_while(
                State::Asleep,
                (may_become_last() || !is_unhooked).then_some(20 * POLL_INTERVAL),
            );
            is_unhooked = is_unhooked || switch(hsa::sleep).unwrap_or(true);
        }
        lock(&MAILBOX).take();
    }
    KNOWS_MAIN_HAS_ENDED.set();
}

fn may_become_last() -> bool {
    // A probe that came late was not told of the main thread. HSA's threads never end.
    MAIN_HAS_ENDED.is_set() || LATE.is_set() && !hsa::is_active()
}

fn is_last_thread() -> bool {
    if MAIN_HAS_ENDED.is_set() {
        KNOWS_MAIN_HAS_ENDED.set();
    }
    may_become_last() && threads::has_program_ended()
}

/// Does what the caller says until it has gone. Returns the session, if the probe joined one.
fn serve_caller(
    mailbox: &Mailbox,
    mut session: Option<&'static Segment>,
    past: &mut Past,
) -> Option<&'static Segment> {
    // An agent stays for the program's whole life, which must not hang on this thread.
    while mailbox.peer_attached() == Some(true) && !is_last_thread() {
        if mailbox.is(State::Called) {
            session = answer(mailbox, session, past);
        } else if mailbox.is(State::Dismissed) {
            // A launch that is under way has to show itself first.
            threads::wait_for_grace_period();
            let is_drained =
                || !calls::is_any_launching() && hsa::is_drained() && sdk::is_drained();
            if switch(is_drained).unwrap_or(true) {
                mailbox.advance(State::Dismissed, State::Drained);
            }
        }
        if mailbox.is(State::Awake) {
            mailbox.wait_while(State::Awake, Some(20 * POLL_INTERVAL));
        } else {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
    session
}

/// Joins the session of a call, unless it is in one already.
fn answer(
    mailbox: &Mailbox,
    session: Option<&'static Segment>,
    past: &mut Past,
) -> Option<&'static Segment> {
    let (address, kinds) = mailbox.request();
    let session = session.or_else(|| switch(|| wake(&address, kinds, past))?);
    mailbox.advance(State::Called, if session.is_some() { State::Awake } else { State::Refused });
    session
}

fn wake(address: &str, kinds: Capture, past: &mut Past) -> Option<&'static Segment> {
    let mut segment = Segment::join(address)?;
    hip::set_asleep(false);
    hip::bind();
    super::roctx::bind();
    if !probe_is_preloaded() && Library::is_any_loaded(&["librccl"]) {
        output::note(
            "RCCL's calls and collectives are not seen through ptrace: start the program with \
             `rocspan run --dormant`",
        );
    }
    if LATE.is_set() {
        super::hsa::start_late();
    }
    hsa::wake(kinds);
    // With no session, the hooks only pass calls on. A thread that has gone round them must be
    // through before they do more, or two launches could get the same slot of a queue.
    if !threads::wait_for_grace_period() {
        return None;
    }
    attachment::begin(source::hip_is_hooked() || source::is_sdk());
    past.make_room_for(&mut segment);
    segment.keep_from_children();
    let session = super::enter(segment);
    output::repeat_notes();
    // First, since a copy's direction is read from which of its ends are GPUs.
    hsa::describe_if_up();
    session::open();
    sdk::switch(true);
    Some(session)
}

/// Says whether the hooks are all out.
pub fn sleep() -> bool {
    session::leave();
    sdk::switch(false);
    hip::set_asleep(true);
    hsa::sleep()
}

/// `None` once the program is exiting.
fn switch<T>(change: impl FnOnce() -> T) -> Option<T> {
    static AT_EXIT: AtomicBool = AtomicBool::new(false);
    if !AT_EXIT.swap(true, Relaxed) {
        sys::at_exit(at_exit);
    }
    let _switching = lock(&SWITCHING);
    (!EXITING.load(Relaxed)).then(|| guard(change)).flatten()
}

/// It gives up after two seconds, since the listener may need a lock that the exiting thread has.
extern "C" fn at_exit() {
    EXITING.store(true, Relaxed);
    for _ in 0..400 {
        if !LISTENING.is_set() || SWITCHING.try_lock().is_ok() {
            return;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}
