//! Just enough of an HSA runtime and a GPU, in this process, for the hooks to be put on.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard};

use rocspan_wire::capture::Capture;
use rocspan_wire::functions::{HSA_ALL, HSA_CORE, hsa_index};
use rocspan_wire::records::{Dispatch, Message};
use rocspan_wire::ring::split;
use rocspan_wire::segment::{Reader, Segment};

use crate::base::{lock, output, session};
use crate::sources::hsa::api::{self, Handle, SUCCESS, Status, Visitor};
use crate::sources::hsa::{agents, borrowed, copies, queues, signals, watcher};

pub const QUEUE_SIZE: u64 = 8;
pub const INVALID: u64 = 1;
pub const DISPATCH: u64 = 2;
pub const BARRIER: u64 = 3;
const GPU: Handle = 7;

/// `amd_signal_t`.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Signal {
    kind: i64,
    pub value: AtomicI64,
    event: [u64; 2],
    ticks: [AtomicU64; 2],
    queue_and_reserved: [u64; 2],
    /// What HSA keeps behind it. A bare signal has no ID there.
    shared: [u64; 2],
    id: u64,
}

impl Signal {
    pub fn new(value: i64) -> &'static Self {
        let id = 0x71fc_ca6a_3d5d_5276;
        Box::leak(Box::new(Self { kind: 1, value: value.into(), id, ..Self::default() }))
    }

    pub fn bare(value: i64) -> &'static Self {
        Box::leak(Box::new(Self { kind: 1, value: value.into(), ..Self::default() }))
    }

    pub fn handle(&self) -> Handle {
        std::ptr::from_ref(self) as Handle
    }

    fn of(handle: Handle) -> &'static Self {
        // SAFETY: every signal is leaked.
        unsafe { &*(handle as *const Self) }
    }
}

/// `hsa_queue_t`, and then what only the runtime sees.
#[repr(C)]
pub struct Queue {
    kind_and_features: [u32; 2],
    packets: &'static [[AtomicU64; 8]; QUEUE_SIZE as usize],
    doorbell: &'static Signal,
    size: u64,
    id: u64,
    /// The index that the GPU goes by.
    pub write_index: AtomicU64,
    read_index: AtomicU64,
    /// Whether the GPU writes times.
    pub is_profiling: AtomicBool,
}

impl Queue {
    fn packet(&self, index: u64) -> &[AtomicU64; 8] {
        &self.packets[(index % QUEUE_SIZE) as usize]
    }

    /// Reserves slots as a program does, and returns the first.
    pub fn reserve(&self, count: u64) -> u64 {
        // SAFETY: that is its type.
        let add: extern "C" fn(&Self, u64) -> u64 =
            unsafe { entry("hsa_queue_add_write_index_relaxed") };
        add(self, count)
    }

    /// The write index as the program sees it.
    pub fn reserved(&self) -> u64 {
        // SAFETY: that is its type.
        let load: extern "C" fn(&Self) -> u64 =
            unsafe { entry("hsa_queue_load_write_index_relaxed") };
        load(self)
    }

    /// Writes a packet, whose grid is as wide as its index is high, plus one.
    pub fn fill(&self, index: u64, kind: u64, signal: Option<&Signal>) {
        let [header, grid, .., completion] = self.packet(index);
        grid.store((index + 1) << 32, SeqCst);
        completion.store(signal.map_or(0, Signal::handle), SeqCst);
        header.store(kind, SeqCst);
    }

    pub fn ring(&self, index: u64) {
        store(self.doorbell, index.cast_signed());
    }

    pub fn launch(&self, signal: Option<&Signal>) {
        let index = self.reserve(1);
        self.fill(index, DISPATCH, signal);
        self.ring(index);
    }

    pub fn signal_of(&self, index: u64) -> Handle {
        self.packet(index)[7].load(SeqCst)
    }

    /// Runs up to so many packets as the GPU would. That at index `n` lasts from `100 n + 10` to
    /// `100 n + 20`.
    pub fn run(&self, packets: u64) {
        let first = self.read_index.load(SeqCst);
        for index in first..self.write_index.load(SeqCst).min(first + packets) {
            assert_ne!(self.packet(index)[0].swap(INVALID, SeqCst), INVALID, "an unwritten packet");
            if self.signal_of(index) != 0 {
                let signal = Signal::of(self.signal_of(index));
                if self.is_profiling.load(SeqCst) {
                    signal.ticks[0].store(100 * index + 10, SeqCst);
                    signal.ticks[1].store(100 * index + 20, SeqCst);
                }
                signal.value.fetch_sub(1, SeqCst);
            }
            self.read_index.store(index + 1, SeqCst);
        }
    }
}

/// Sets a signal as a program does.
pub fn store(signal: &Signal, value: i64) {
    // SAFETY: that is its type.
    let store: extern "C" fn(Handle, i64) = unsafe { entry("hsa_signal_store_screlease") };
    store(signal.handle(), value);
}

/// Asks for a batch of copies as a program does. The runtime refuses one of over 100.
pub fn copy_batch(operations: u32) -> Status {
    // SAFETY: that is its type.
    let copy: extern "C" fn(usize, u32, u32, usize) -> Status =
        unsafe { entry("hsa_amd_memory_async_batch_copy") };
    copy(0, operations, 0, 0)
}

/// What the program's calls of a function go to.
///
/// # Safety
/// `F` must be its type.
unsafe fn entry<F>(name: &str) -> F {
    let address = api::entry(hsa_index(name)).unwrap().load(SeqCst);
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute_copy(&address) }
}

/// A hooked runtime with one queue, in a session. The probe's state is global, so there is one at
/// a time.
pub struct Runtime {
    pub queue: &'static Queue,
    /// The causes of the work that was counted as untimed.
    pub untimed: Vec<u32>,
    reader: Reader,
    _alone: MutexGuard<'static, ()>,
}

impl Runtime {
    pub fn start() -> Self {
        static ALONE: Mutex<()> = Mutex::new(());
        let alone = lock(&ALONE);
        let reader = Segment::create(1 << 20, Capture::RUNTIME).unwrap();
        session::enter(Segment::join(&reader.segment().address()).unwrap());
        session::open();
        api::adopt(root()).unwrap();
        agents::discover();
        api::ACTIVE.set();
        signals::hook();
        queues::hook();
        copies::hook();
        type Create = extern "C" fn(Handle, u32, u32, u64, u64, u32, u32, &mut Option<&Queue>);
        let mut queue = None;
        // SAFETY: that is its type.
        let create: Create = unsafe { entry("hsa_queue_create") };
        create(GPU, 0, 0, 0, 0, 0, 0, &mut queue);
        Self { queue: queue.unwrap(), untimed: Vec::new(), reader, _alone: alone }
    }

    pub fn session(&self) -> &Segment {
        self.reader.segment()
    }

    /// The kernels that have been recorded since the last call, after a round of the watcher.
    pub fn kernels(&mut self) -> Vec<Dispatch> {
        watcher::collect();
        let chunks = self.reader.sweep();
        let records = chunks.iter().flat_map(|chunk| split(&chunk.bytes));
        let kernels = records.filter_map(|(kind, content)| match Message::read(kind, content) {
            Some(Message::Dispatch(dispatch, _)) => Some(dispatch),
            Some(Message::Untimed(it, _)) => {
                self.untimed.push(it.cause);
                None
            }
            _ => None,
        });
        kernels.collect()
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        queues::forget_all();
        borrowed::forget_all();
        api::ACTIVE.clear();
        session::leave();
        output::release_ring();
    }
}

fn root() -> &'static api::Root {
    extern "C" fn succeed() -> Status {
        SUCCESS
    }
    let mut entries = [succeed as *const () as usize; HSA_ALL];
    macro_rules! functions {
        ($($($name:ident)|+: ($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {$({
            extern "C" fn function($($argument: $type),*) -> $result $body
            $(entries[hsa_index(stringify!($name))] = function as *const () as usize;)+
        })*};
    }
    functions! {
        hsa_system_get_info: (_what: u32, frequency: &mut u64) -> Status {
            *frequency = 1_000_000_000;
            SUCCESS
        }
        hsa_iterate_agents: (visit: Visitor<Vec<Handle>>, all: &mut Vec<Handle>) -> Status {
            // SAFETY: it is given its own data.
            unsafe { visit(GPU, all) }
        }
        // It is a GPU, and node 1.
        hsa_agent_get_info: (_agent: Handle, _what: u32, value: &mut u32) -> Status {
            *value = 1;
            SUCCESS
        }
        hsa_queue_create: (_a: u64, _b: u64, _c: u64, _d: u64, _e: u64, _f: u64, _g: u64,
            out: &mut Option<&'static Queue>) -> Status {
            let packets = std::array::from_fn(|_| [INVALID, 0, 0, 0, 0, 0, 0, 0].map(AtomicU64::new));
            *out = Some(Box::leak(Box::new(Queue {
                kind_and_features: [0, 1],
                packets: Box::leak(Box::new(packets)),
                doorbell: Box::leak(Box::new(Signal { kind: -1, ..Signal::default() })),
                size: QUEUE_SIZE,
                id: 3,
                write_index: 0.into(),
                read_index: 0.into(),
                is_profiling: true.into(),
            })));
            SUCCESS
        }
        hsa_queue_load_read_index_scacquire: (queue: &Queue) -> u64 { queue.read_index.load(SeqCst) }
        hsa_queue_load_write_index_scacquire: (queue: &Queue) -> u64 { queue.write_index.load(SeqCst) }
        hsa_queue_add_write_index_scacq_screl: (queue: &Queue, count: u64) -> u64 {
            queue.write_index.fetch_add(count, SeqCst)
        }
        hsa_amd_signal_create: (value: i64, _a: u32, _b: u64, _c: u64, out: &mut Handle) -> Status {
            *out = Signal::new(value).handle();
            SUCCESS
        }
        hsa_signal_store_screlease | hsa_signal_silent_store_relaxed: (signal: &Signal, value: i64) -> i64 {
            signal.value.swap(value, SeqCst)
        }
        hsa_amd_memory_async_batch_copy: (_operations: usize, count: u32) -> Status { (count > 100).into() }
        hsa_amd_profiling_convert_tick_to_system_domain: (_agent: Handle, tick: u64, time: &mut u64) -> Status {
            *time = tick;
            SUCCESS
        }
    }
    // A table is its version, its size, and then its entries.
    let table = |entries: &[usize]| {
        let words = [2 | (16 + size_of_val(entries)) << 32, 0].into_iter().chain(entries.to_vec());
        words.map(AtomicUsize::new).collect::<Vec<_>>().leak().as_ptr() as usize
    };
    let (core, amd) = entries.split_at(HSA_CORE);
    let root = Box::leak(Box::new([2, 0, table(core), table(amd), 0, 0, 0]));
    // SAFETY: that is a root's layout.
    unsafe { &*root.as_ptr().cast() }
}
