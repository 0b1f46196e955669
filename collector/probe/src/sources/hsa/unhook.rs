//! Takes a dormant probe's hooks out of the way of launches, and puts them back.
//!
//! The hooks on rare calls stay, so the queues, kernels and signals that we know cannot be
//! destroyed behind our back.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

use rocspan_wire::capture::Capture;
use rocspan_wire::functions::{self, HSA_ALL};

use super::api::is_active;
use super::{agents, api, borrowed, queues, traced, watcher};
use crate::base::lock;

/// Entries of the tables, each with what it holds without us and with us.
struct Layer(Vec<(&'static AtomicUsize, usize, usize)>);

impl Layer {
    /// The hooks that are on these functions now, over what `below` gives.
    fn of(functions: impl Iterator<Item = usize>, below: impl Fn(usize) -> usize) -> Self {
        let change =
            |function| api::entry(function).map(|at| (at, below(function), at.load(Relaxed)));
        Self(functions.filter_map(change).collect())
    }

    fn install(&mut self) {
        for (entry, below, ours) in &mut self.0 {
            *below = entry.swap(*ours, Release);
        }
    }

    /// Says whether it could: another tool may have put its hooks on top.
    fn remove(&self) -> bool {
        let is_on_top = self.0.iter().all(|(entry, _, ours)| entry.load(Relaxed) == *ours);
        if is_on_top {
            self.0.iter().for_each(|(entry, below, _)| entry.store(*below, Release));
        }
        is_on_top
    }
}

struct Hooks {
    is_up: bool,
    /// Those that every launch meets. `None` unless HSA is up, and they are the source.
    launches: Option<Layer>,
    is_installed: bool,
    /// Those that record every call, while they are in.
    calls: Option<Layer>,
    /// What the attachment may ask for, if there is one.
    kinds: Option<Capture>,
}

static HOOKS: Mutex<Hooks> = Mutex::new(Hooks {
    is_up: false,
    launches: None,
    is_installed: false,
    calls: None,
    kinds: None,
});

/// Takes charge of a runtime that has just been hooked.
pub fn begin() {
    let is_frequent = |name: &str| {
        name.contains("_write_index_")
            || name.starts_with("hsa_signal_") && name != "hsa_signal_destroy"
    };
    let frequent = functions::hsa().enumerate().filter(|(_, (name, _))| is_frequent(name));
    // SAFETY: any function's address is a number.
    let below = |function| unsafe { api::next::<usize>(function) };
    let mut hooks = lock(&HOOKS);
    hooks.launches = Some(Layer::of(frequent.map(|(function, _)| function), below));
    (hooks.is_installed, hooks.calls) = (true, None);
    match hooks.kinds {
        Some(kinds) => hooks.wake(kinds),
        None => _ = hooks.sleep(),
    }
}

/// HSA has started, whichever the source is.
pub fn note_start() {
    lock(&HOOKS).is_up = true;
}

/// HSA is shutting down.
pub fn end() {
    let mut hooks = lock(&HOOKS);
    (hooks.is_up, hooks.launches) = (false, None);
}

pub fn wake(kinds: Capture) {
    with_runtime(|hooks| hooks.wake(kinds), Some(kinds));
}

/// Says whether the hooks are out. They must stay while they hold packets back.
pub fn sleep() -> bool {
    with_runtime(Hooks::sleep, None).unwrap_or(true)
}

/// Whether all the work that we have seen is recorded.
pub fn is_drained() -> bool {
    let is_idle = |queue: &queues::Queue| {
        lock(&queue.held).first().is_none() && queue.passage.is_empty() && queue.signals.len() == 0
    };
    !is_active() || queues::all().all(is_idle) && borrowed::len() == 0
}

/// As [`agents::describe`], for a thread that HSA's shutdown does not wait for.
pub fn describe_if_up() {
    if is_active() {
        let hooks = lock(&HOOKS);
        hooks.is_up.then(agents::describe);
    }
}

fn with_runtime<T>(change: impl FnOnce(&mut Hooks) -> T, kinds: Option<Capture>) -> Option<T> {
    // In a forked child, a thread of the parent's may have had the lock.
    let mut hooks = if is_active() { lock(&HOOKS) } else { HOOKS.try_lock().ok()? };
    hooks.kinds = kinds;
    (is_active() && hooks.launches.is_some()).then(|| change(&mut hooks))
}

impl Hooks {
    fn wake(&mut self, kinds: Capture) {
        // What an earlier attachment left unfinished does not belong to this one.
        queues::all().for_each(|queue| queue.passage.disown());
        queues::all().for_each(|queue| queue.signals.disown());
        borrowed::forget_all();
        if !std::mem::replace(&mut self.is_installed, true) {
            self.launches.iter_mut().for_each(Layer::install);
        }
        if kinds.any(Capture::HSA) && self.calls.is_none() {
            let before: Vec<_> =
                (0..HSA_ALL).map(|it| api::entry(it).map_or(0, |at| at.load(Relaxed))).collect();
            traced::hook();
            self.calls = Some(Layer::of(0..HSA_ALL, |function| before[function]));
        }
        watcher::stop();
        watcher::start();
    }

    fn sleep(&mut self) -> bool {
        self.calls.take_if(|calls| calls.remove());
        // With no session, a queue that holds nothing now never will.
        if queues::all().any(|queue| lock(&queue.held).first().is_some()) {
            return false;
        }
        watcher::stop();
        borrowed::forget_all();
        self.is_installed = self.is_installed && !self.launches.as_ref().is_some_and(Layer::remove);
        true
    }
}
