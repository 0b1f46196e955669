//! Where records go: each thread's ring in the session.

use std::cell::RefCell;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use rocspan_wire::records::{
    Body, Dispatch, Gap, Hello, Launched, Note, PUBLIC_VARIABLES, Title, push_pair,
};
use rocspan_wire::ring::{Priority, Writer};
use rocspan_wire::segment::{Lease, RingOwner};

use super::{fork, own, pause, session, source, sys, title};

/// What a dormant probe has to tell each of its sessions, and whether each is a gap.
static NOTES: Mutex<Vec<(bool, String)>> = Mutex::new(Vec::new());

/// The runtimes' versions, for a process's introduction.
pub static HIP_VERSION: OnceLock<Option<String>> = OnceLock::new();
pub static HSA_VERSION: OnceLock<Option<String>> = OnceLock::new();

struct ThreadRing {
    owner: RingOwner,
    lease: Lease,
    /// The [`fork::generation`] that claimed it.
    generation: u32,
}

thread_local! {
    // It has no destructor, so it works at any moment of a thread's or the process's end.
    static RING: RefCell<Option<ThreadRing>> = const { RefCell::new(None) };
}

/// Gives up the calling thread's ring.
pub fn release_ring() {
    RING.with_borrow_mut(release);
}

/// Writes a record to this thread's ring, and says whether it fitted.
#[inline(always)]
pub fn emit<B: Body>(body: &B, tail: &[u8]) -> bool {
    emit_opening(body, tail).is_some()
}

/// The same for the beginning of a call or range. Returns the [`session::epoch`] that it is in.
#[inline(always)]
pub fn emit_opening<B: Body>(body: &B, tail: &[u8]) -> Option<u64> {
    open_with(
        B::PRIORITY,
        #[inline(always)]
        |ring| ring.write(B::KIND, B::PRIORITY, body.as_bytes(), tail),
    )
}

/// The same, for a caller that writes the record itself and says whether it has.
#[inline(always)]
pub fn open_with(priority: Priority, write: impl FnOnce(&mut Writer) -> bool) -> Option<u64> {
    let written = with_ring(
        #[inline(always)]
        |owner, ring| write(ring).then_some(owner.process_start),
    );
    if written.is_none() && priority.is_counted() {
        session::segment().inspect(|segment| segment.count_dropped_no_ring());
    }
    written.flatten()
}

/// Ends what this thread began in `epoch`, unless that was in another session or before a fork.
#[inline]
pub fn emit_closing<B: Body>(epoch: u64, body: &B) {
    close_with(epoch, |ring| ring.write(B::KIND, B::PRIORITY, body.as_bytes(), &[]));
}

/// The same, for a caller that writes the record itself.
#[inline(always)]
pub fn close_with(epoch: u64, write: impl FnOnce(&mut Writer) -> bool) {
    if let Ok(mut ring) = own(&RING).try_borrow_mut()
        && let Some(ThreadRing { owner, lease, .. }) = &mut *ring
        && owner.process_start == epoch
        && session::is_current(epoch)
    {
        write(&mut lease.writer);
    }
}

/// Counts a record that was not made because one that it needs did not fit.
pub fn count_drop() {
    if with_ring(|_, ring| ring.count_drop()).is_none() {
        session::segment().inspect(|segment| segment.count_dropped_no_ring());
    }
}

/// Whether so many bytes of ordinary records would fit in this thread's ring.
pub fn has_room(bytes: usize) -> bool {
    with_ring(|_, ring| ring.has_room(bytes, Priority::Ordinary)).unwrap_or(true)
}

/// The calling thread's ID.
#[inline(always)]
pub fn thread_id() -> u32 {
    with_ring(|owner, _| owner.thread).unwrap_or_else(sys::thread_id)
}

/// Tells of a kernel before it has run. That never takes the room that is kept for definitions.
pub fn tell_of_launch(dispatch: &Dispatch) {
    if dispatch.part == 0 && dispatch.replay == 0 && has_room(2 * size_of::<Dispatch>()) {
        emit(&Launched {}, dispatch.as_bytes());
    }
}

/// Sends the process's title if it may be a new one.
#[inline]
pub fn tell_of_title() {
    #[cold]
    fn send() {
        if let Some(title) = title::read() {
            emit(&Title {}, &title);
        }
    }
    if title::has_changed() {
        send();
    }
}

/// Tells the user something, when the session ends.
pub fn note(text: &str) {
    tell(false, text);
}

/// The same for records that are missing. The trace itself then says that it is not whole.
pub fn gap(text: &str) {
    tell(true, text);
}

/// As [`note`], for something that can happen again and again.
pub fn note_once(said: &AtomicBool, text: &str) {
    if is_first(said) {
        note(text);
    }
}

/// As [`gap`], for something that can happen again and again.
pub fn gap_once(said: &AtomicBool, text: &str) {
    if is_first(said) {
        gap(text);
    }
}

/// Tells a new session all that a dormant probe has noted.
pub fn repeat_notes() {
    let notes = NOTES.try_lock().map(|notes| notes.clone()).unwrap_or_default();
    notes.iter().for_each(|(is_gap, text)| tell(*is_gap, text));
}

#[inline]
fn is_first(said: &AtomicBool) -> bool {
    !said.load(Relaxed) && !said.swap(true, Relaxed)
}

fn tell(is_gap: bool, text: &str) {
    _ = if is_gap { emit(&Gap {}, text.as_bytes()) } else { emit(&Note {}, text.as_bytes()) };
    if session::is_dormant()
        && let Ok(mut notes) = NOTES.try_lock()
        && !notes.iter().any(|(_, known)| known == text)
    {
        notes.push((is_gap, text.into()));
    }
}

/// `None` if no ring is free, or if a signal's handler has interrupted this thread's last write.
#[inline(always)]
fn with_ring<T>(action: impl FnOnce(&RingOwner, &mut Writer) -> T) -> Option<T> {
    let ring = own(&RING);
    let mut ring = ring.try_borrow_mut().ok()?;
    if ring.as_ref().is_none_or(|ring| !session::is_current(ring.owner.process_start)) {
        claim(&mut ring);
    }
    let ring = ring.as_mut()?;
    Some(action(&ring.owner, &mut ring.lease.writer))
}

#[cold]
fn claim(ring: &mut Option<ThreadRing>) {
    release(ring);
    let Some((owner, mut lease)) = session::claim() else { return };
    lease.writer.write(Hello::KIND, Hello::PRIORITY, &[], &introduction());
    *ring = Some(ThreadRing { owner, lease, generation: fork::generation() });
}

/// A forked child leaves its parent's ring alone.
fn release(ring: &mut Option<ThreadRing>) {
    if let Some(ring) = ring.take().filter(|ring| ring.generation == fork::generation()) {
        ring.lease.release();
    }
}

fn introduction() -> Vec<u8> {
    let mut tail = Vec::new();
    let title = title::read();
    // A process's name is that of its main thread.
    let of_main = title.clone().filter(|_| sys::thread_id() == std::process::id());
    push_pair(&mut tail, "thread", &of_main.unwrap_or_else(sys::thread_name));
    if let Some(title) = title {
        push_pair(&mut tail, "process", &title);
    }
    if let Ok(namespace) = std::fs::read_link("/proc/self/ns/pid") {
        push_pair(&mut tail, "namespace", namespace.as_os_str().as_bytes());
    }
    for (name, version) in [("hip_version", &HIP_VERSION), ("hsa_version", &HSA_VERSION)] {
        if let Some(Some(version)) = version.get() {
            push_pair(&mut tail, name, version.as_bytes());
        }
    }
    if session::is_dormant() {
        push_pair(&mut tail, "attached", b"");
    }
    if let Some(since) = pause::since() {
        push_pair(&mut tail, "paused", since.to_string().as_bytes());
    }
    if source::is_sdk() {
        push_pair(&mut tail, "source", b"sdk");
    }
    for name in PUBLIC_VARIABLES {
        if let Some(value) = std::env::var_os(name) {
            push_pair(&mut tail, name, value.as_bytes());
        }
    }
    tail
}
