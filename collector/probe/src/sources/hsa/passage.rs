//! Follows kernels through another tool's intercept queue.
//!
//! The program writes to a ring that the GPU never reads. At the doorbell, HSA hands the packets to
//! the tool, which writes them to the GPU's ring as they are or with signals of its own. It may
//! change its mind at any packet. So a kernel is followed by the signal that it has *after* the
//! tool, and we never ask whether the tool is tracing.
//!
//! An interceptor of ours in front of the tool's learns which kernels pass. They are found again by
//! one `beneath` the tool's or, where we came too late for that, by `markers`.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Mutex;

use rocspan_wire::records::UntimedCause;

use super::api::{self, Handle, SUCCESS, Writer};
use super::beneath;
use super::borrowed::{self, Owner};
use super::in_flight::QueueSignals;
use super::markers::{self, Marker, Place};
use super::packet::{Content, Packet};
use super::pending::Pending;
use crate::base::{guard, lock, sys};

/// The kernels of one queue that are on their way through a tool.
pub struct Passage(Mutex<State>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    /// Our interceptor is not on the queue yet.
    Undecided,
    Beneath,
    Markers,
    /// It is no intercept queue of HSA's, so the kernels cannot be found again.
    Closed,
}

struct State {
    route: Route,
    signals: Option<&'static QueueSignals>,
    /// Those that the tool has not been given yet, in the order of their packets' indexes.
    waiting: VecDeque<(u64, Pending)>,
    /// All that the tool has now, followed or not.
    passing: VecDeque<Passing>,
    /// Room for packets that we pass on.
    packets: Vec<Packet>,
    last_marker: Place,
}

struct Passing {
    object: u64,
    /// The signal that the program gave it, or 0.
    signal: Handle,
    work: Option<Pending>,
}

thread_local! {
    /// The passage whose packets this thread has handed to a tool.
    static CURRENT: Cell<Option<&'static Passage>> = const { Cell::new(None) };
}

impl Passage {
    pub const fn new() -> Self {
        Self(Mutex::new(State::EMPTY))
    }

    /// Makes it ready for a new queue, whose kernels get their signals from `signals`.
    pub fn open(&self, signals: &'static QueueSignals) {
        *lock(&self.0) = State { signals: Some(signals), ..State::EMPTY };
    }

    pub fn close(&self) {
        *lock(&self.0) = State::EMPTY;
    }

    pub fn is_empty(&self) -> bool {
        let state = lock(&self.0);
        state.waiting.is_empty() && state.passing.is_empty()
    }

    /// Lets the kernels that are on their way pass without a record.
    pub fn disown(&self) {
        let mut state = lock(&self.0);
        state.waiting.clear();
        state.passing.iter_mut().for_each(|kernel| kernel.work = None);
    }

    /// Follows the kernel at `index`, which the queue's write index does not cover yet.
    ///
    /// HSA adds an interceptor without a lock. So that waits until the queue `is_quiet`: the tool has
    /// had all the packets that the write index covers, and the caller keeps that index as it is.
    #[inline]
    pub fn expect(&'static self, queue: &api::Queue, index: u64, work: Pending, is_quiet: bool) {
        let mut state = lock(&self.0);
        if state.route == Route::Undecided && is_quiet {
            state.route = self.register(queue);
        }
        if matches!(state.route, Route::Undecided | Route::Closed) {
            work.leave_to_tool();
        } else {
            let before = state.waiting.iter().rposition(|&(other, _)| other < index);
            state.waiting.insert(before.map_or(0, |at| at + 1), (index, work));
        }
    }

    #[cold]
    fn register(&'static self, queue: &api::Queue) -> Route {
        let route = if beneath::has_queue(queue) { Route::Beneath } else { Route::Markers };
        let data = std::ptr::from_ref(self).expose_provenance();
        // SAFETY: the program is using the queue, and no thread is in its interceptors.
        let register =
            || unsafe { api::hsa_amd_queue_intercept_register(queue, before_tool, data) };
        let is_possible = route == Route::Beneath || markers::are_known();
        if is_possible && register() == SUCCESS { route } else { Route::Closed }
    }
}

impl State {
    const EMPTY: Self = Self {
        route: Route::Undecided,
        signals: None,
        waiting: VecDeque::new(),
        passing: VecDeque::new(),
        packets: Vec::new(),
        last_marker: Place::NONE,
    };

    /// Notes the kernels among packets that the tool is about to get, and says if any matters. One
    /// that is not followed may still be given a signal that the tool used for an earlier one.
    #[inline]
    fn enter(&mut self, packets: &[Packet], first: u64) -> bool {
        self.give_up();
        if self.waiting.is_empty() && borrowed::len() == 0 {
            return false;
        }
        for (index, packet) in (first..).zip(packets) {
            while let Some((_, work)) = self.waiting.pop_front_if(|(at, _)| *at < index) {
                work.leave_to_tool();
            }
            if let Content::Kernel(_) = packet.read() {
                let work = self.waiting.pop_front_if(|(at, _)| *at == index).map(|(_, work)| work);
                self.passing.push_back(Passing {
                    object: packet.object(),
                    signal: packet.signal(),
                    work,
                });
            }
        }
        true
    }

    /// Counts the kernels that the tool has dropped, kept for later, or turned into others.
    #[inline]
    fn give_up(&mut self) {
        self.passing.drain(..).filter_map(|kernel| kernel.work).for_each(Pending::leave_to_tool);
    }

    /// Follows a kernel by the packet that the GPU is about to get.
    #[inline]
    fn arrive(&self, kernel: Passing, packet: &Packet) {
        let (Some(work), Some(signals)) = (kernel.work, self.signals) else { return };
        let signal = packet.signal();
        let owner = if signal == kernel.signal { Owner::Program } else { Owner::Tool };
        if signal == 0 {
            return signals.lender().lend_to(packet, || work);
        }
        let may_go_unheard = owner == Owner::Tool && self.route == Route::Markers;
        // SAFETY: the GPU is about to use the signal. We hear of its end, or HSA keeps it for us.
        unsafe {
            if may_go_unheard && !markers::keep(signal) {
                work.leave_to_tool();
            } else if !borrowed::follow(signal, work, owner) {
                work.count_untimed(UntimedCause::SharedSignal);
            }
        }
    }
}

/// HSA calls the interceptors of a queue on one thread at a time, the last to be added first.
unsafe extern "C-unwind" fn before_tool(
    packets: *const Packet,
    count: usize,
    first: u64,
    passage: usize,
    write: Writer,
) {
    // SAFETY: `register` gave this address, and HSA passes so many packets.
    let (passage, given) = unsafe {
        (&*std::ptr::with_exposed_provenance::<Passage>(passage), sys::slice(packets, count))
    };
    let enter = || {
        let mut state = lock(&passage.0);
        let is_marked = state.enter(given, first).then_some(state.route == Route::Markers)?;
        Some(is_marked.then(|| {
            let mut marked = std::mem::take(&mut state.packets);
            markers::put_between(given, &mut marked, on_marker, std::ptr::from_ref(passage).addr());
            marked
        }))
    };
    // SAFETY: these are HSA's own arguments.
    let Some(marked) = guard(enter).flatten() else { return unsafe { write(packets, count) } };
    let passed = marked.as_deref().unwrap_or(given);
    let outer = CURRENT.replace(Some(passage));
    // SAFETY: it reads so many packets.
    unsafe { write(passed.as_ptr(), passed.len()) };
    CURRENT.set(outer);
    guard(|| match marked {
        // Where the GPU's ring is full, the markers are yet to come.
        Some(marked) => lock(&passage.0).packets = marked,
        None => lock(&passage.0).give_up(),
    });
}

/// The interceptor that lies beneath the tool's.
pub unsafe extern "C-unwind" fn after_tool(
    packets: *const Packet,
    count: usize,
    _: u64,
    _: usize,
    write: Writer,
) {
    // SAFETY: these are HSA's own arguments.
    let Some(passage) = CURRENT.get() else { return unsafe { write(packets, count) } };
    let mut state = lock(&passage.0);
    let mut copies = std::mem::take(&mut state.packets);
    copies.clear();
    // SAFETY: the tool passes so many packets.
    copies.extend(unsafe { sys::slice(packets, count) }.iter().map(Packet::copy));
    guard(|| {
        for packet in &copies {
            borrowed::return_to_tool(packet.signal());
            let is_it =
                |kernel: &mut Passing| packet.is_kernel() && packet.object() == kernel.object;
            if let Some(kernel) = state.passing.pop_front_if(is_it) {
                state.arrive(kernel, packet);
            }
        }
    });
    // SAFETY: it reads so many packets.
    unsafe { write(copies.as_ptr(), copies.len()) };
    state.packets = copies;
}

extern "C" fn on_marker(marker: &Marker, queue: &api::Queue, index: u64) {
    // SAFETY: `before_tool` gave this address.
    let passage = unsafe { &*std::ptr::with_exposed_provenance::<Passage>(marker.data()) };
    guard(|| {
        let mut state = lock(&passage.0);
        let place = Place::of(queue, index);
        let before = std::mem::replace(&mut state.last_marker, place);
        let kernel = state.passing.pop_front_if(|_| marker.follows_kernel())?;
        let is_put_off = CURRENT.get().is_none();
        match markers::find(queue, [before, place], kernel.object, is_put_off) {
            Some((packet, true)) => {
                borrowed::return_to_tool(packet.signal());
                state.arrive(kernel, packet);
            }
            found => {
                found.inspect(|(packet, _)| borrowed::abandon_to_tool(packet.signal()));
                kernel.work?.leave_to_tool();
            }
        }
        Some(())
    });
}
