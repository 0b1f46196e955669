//! Kernels and copies. The SDK tells of each twice: on the launching thread, which knows its call,
//! and on a thread of HSA's once it has run.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use rocspan_wire::capture::Capture;
use rocspan_wire::records::{Dispatch, Transfer};

use super::abi::{self, Record};
use super::setup::Sdk;
use super::{code, samples};
use crate::base::calls::{self, Origin};
use crate::base::{attachment, lock, output, pause};

/// The SDK mends skewed times itself, and its PC samples must stay on their kernels' clock.
const NEVER_SEEN: u64 = 0;

static BEGUN: AtomicBool = AtomicBool::new(false);
/// Keeps the keys of copies apart from the IDs of dispatches.
static NEXT_COPY: AtomicU64 = AtomicU64::new(1 << 63);
static IN_FLIGHT: Mutex<HashMap<u64, Launched, BuildHasherDefault<Spread>>> =
    Mutex::new(HashMap::with_hasher(BuildHasherDefault::new()));

/// The keys are serial numbers, so one multiplication is hash enough.
#[derive(Default)]
struct Spread(u64);

impl Hasher for Spread {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|byte| self.write_u64((*byte).into()));
    }

    fn write_u64(&mut self, key: u64) {
        self.0 = (self.0 ^ key).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[derive(Clone, Copy)]
struct Launched {
    origin: Origin,
    thread: u32,
    /// It is recorded when its counters come, which is later.
    counted: bool,
}

pub fn in_flight() -> usize {
    lock(&IN_FLIGHT).len()
}

/// What an earlier attachment left unfinished does not belong to the next.
pub fn forget_all() {
    lock(&IN_FLIGHT).clear();
}

/// Whether the SDK has announced any work in this process.
pub fn has_begun() -> bool {
    BEGUN.load(Relaxed)
}

fn launch(key: u64) -> Option<Launched> {
    if !has_begun() {
        BEGUN.store(true, Relaxed);
    }
    (!attachment::is_earlier_work()).then(|| {
        let (origin, thread) = (super::calls::launcher(), output::thread_id());
        let launched = Launched { origin, thread, counted: false };
        lock(&IN_FLIGHT).insert(key, launched);
        calls::credit(1);
        launched
    })
}

/// Whether the dispatch is being recorded as a kernel.
pub fn is_recorded(dispatch: u64) -> bool {
    lock(&IN_FLIGHT).get(&dispatch).is_some_and(|launched| !launched.origin.is_part())
}

/// Holds a dispatch's record back for [`finish`].
pub fn await_counters(dispatch: u64) {
    lock(&IN_FLIGHT).entry(dispatch).and_modify(|launched| launched.counted = true);
}

pub fn on_dispatch(sdk: &Sdk, record: &Record, data: &abi::Dispatch) -> Option<()> {
    let info = &data.dispatch_info;
    if record.operation == abi::ENQUEUE && record.phase == abi::PHASE_ENTER {
        let is_part = calls::origin().is_some_and(|origin| origin.transfers);
        let kind = if is_part { Capture::COPIES } else { code::kind_of(info.kernel_id) };
        pause::capture().any(kind).then_some(())?;
        if !code::define(info.kernel_id) {
            output::count_drop();
            return None;
        }
        let launched = launch(info.dispatch_id);
        if kind == Capture::KERNELS && pause::capture().any(Capture::EARLY_KERNELS) {
            launched.inspect(|it| output::tell_of_launch(&describe(sdk, it, [0; 2], info)));
        }
        samples::keep_flushing(sdk);
    } else if record.operation == abi::COMPLETE {
        finish(sdk, [data.start_timestamp, data.end_timestamp], info, None);
    }
    Some(())
}

/// Records a dispatch that has run, unless its counters are still to come.
pub fn finish(sdk: &Sdk, times: [u64; 2], info: &abi::DispatchInfo, counters: Option<&[u8]>) {
    // It is held until the record is written, since a detach ends when nothing is in flight.
    let mut in_flight = lock(&IN_FLIGHT);
    let launched = match in_flight.entry(info.dispatch_id) {
        Entry::Occupied(it) if counters.is_some() || !it.get().counted => it.remove(),
        _ => return,
    };
    output::emit(&describe(sdk, &launched, times, info), counters.unwrap_or_default());
}

#[inline]
fn describe(
    sdk: &Sdk,
    &Launched { origin, thread, .. }: &Launched,
    [start, end]: [u64; 2],
    info: &abi::DispatchInfo,
) -> Dispatch {
    Dispatch {
        start,
        end,
        bounds: [origin.start, NEVER_SEEN],
        correlation: origin.correlation,
        stream: origin.stream,
        dispatch: info.dispatch_id,
        queue: info.queue_id,
        thread,
        agent: sdk.node(info.agent_id),
        kernel: info.kernel_id as u32,
        grid: info.grid_size,
        lds_bytes: info.group_segment_size,
        scratch_bytes: info.private_segment_size,
        workgroup: info.workgroup_size.map(|size| size as u16),
        part: origin.is_part().into(),
        stack: origin.stack,
        collectives: origin.collectives,
        replay: 0,
        node: 0,
    }
}

pub fn on_copy(sdk: &Sdk, record: &Record, data: &abi::MemoryCopy, key: &mut u64) -> Option<()> {
    if record.phase == abi::PHASE_ENTER {
        pause::capture().any(Capture::COPIES).then_some(())?;
        *key = NEXT_COPY.fetch_add(1, Relaxed);
        launch(*key);
        return Some(());
    }
    let mut in_flight = lock(&IN_FLIGHT);
    let Launched { origin, thread, .. } = in_flight.remove(key)?;
    let transfer = Transfer {
        start: data.start_timestamp,
        end: data.end_timestamp,
        bounds: [origin.start, NEVER_SEEN],
        correlation: origin.correlation,
        stream: origin.stream,
        bytes: data.bytes,
        source_address: data.src_address,
        destination_address: data.dst_address,
        thread,
        source: sdk.node(data.src_agent_id),
        destination: sdk.node(data.dst_agent_id),
        part: origin.is_part().into(),
        stack: origin.stack,
        collectives: origin.collectives,
        replay: 0,
        node: 0,
    };
    output::emit(&transfer, &[]);
    Some(())
}
