//! PC sampling. Samples can only come through a buffer of the SDK's.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once, OnceLock};
use std::time::Duration;

use rocspan_wire::capture::Capture;
use rocspan_wire::records::{Lost, Sample};
use rocspan_wire::sdk::Sampling;

use super::abi::{
    self, Data, Handle, Header, HostTrapSample, SamplingOffer, Status, StochasticSample,
};
use super::setup::{Agent, Sdk, payload};
use crate::base::{calls, guard, lock, output, session, sys, threads};

const BUFFER_BYTES: usize = 4 << 20;
/// So much is delivered at once, which a ring has room for.
const WATERMARK: usize = 256 << 10;
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);

static BUFFER: OnceLock<Handle> = OnceLock::new();
/// Whether the SDK is shutting down. It is held during a flush.
static FINISHED: Mutex<bool> = Mutex::new(false);

/// The context that samples, if that was asked for.
pub fn configure(sdk: &Sdk) -> Result<Option<Handle>, String> {
    let Some(sampling) = sdk.request.sampling else { return Ok(None) };
    sdk.gpus().next().ok_or("there is no GPU to sample")?;
    sdk.gpus().try_for_each(|gpu| check_offers(sdk, gpu, sampling))?;
    let (context, mut buffer, api) = (sdk.context()?, 0, &sdk.api);
    let Sampling { method, unit, interval } = sampling;
    // SAFETY: the callbacks have the SDK's types, and the handles are its own.
    unsafe {
        let status = (api.create_buffer)(
            context,
            BUFFER_BYTES,
            WATERMARK,
            abi::DISCARD,
            on_buffer,
            null_mut(),
            &mut buffer,
        );
        sdk.check("make a buffer for samples", status)?;
        let status = (api.configure_external_correlation_id_request_service)(
            context,
            &abi::FOR_DISPATCH,
            1,
            correlate,
            null_mut(),
        );
        sdk.check("tie samples to calls", status)?;
        for gpu in sdk.gpus() {
            let status = (api.configure_pc_sampling_service)(
                context, gpu.id, method, unit, interval, buffer, 0,
            );
            sdk.check(&format!("sample {}, which another tool may be doing", gpu.name), status)?;
        }
    }
    BUFFER.get_or_init(|| buffer);
    Ok(Some(context))
}

fn check_offers(sdk: &Sdk, gpu: &Agent, wanted: Sampling) -> Result<(), String> {
    unsafe extern "C" fn take(offers: *const SamplingOffer, count: usize, all: Data) -> Status {
        // SAFETY: the SDK passes so many offers, and the list below.
        unsafe { (*all.cast::<Vec<SamplingOffer>>()).extend(sys::slice(offers, count)) };
        abi::SUCCESS
    }
    let mut offers = Vec::<SamplingOffer>::new();
    // SAFETY: `take` takes this list.
    let status = unsafe {
        (sdk.api.query_pc_sampling_agent_configurations)(gpu.id, take, (&raw mut offers).cast())
    };
    let lacks = format!("{} or its driver has no PC sampling", gpu.name);
    sdk.check("ask for it", status).map_err(|why| format!("{lacks} ({why})"))?;
    let in_powers = |offer: &SamplingOffer| offer.flags & u64::from(abi::POWER_OF_TWO) != 0;
    let fits = |offer: &SamplingOffer| {
        (offer.method, offer.unit) == (wanted.method, wanted.unit)
            && (offer.min_interval..=offer.max_interval).contains(&wanted.interval)
            && (wanted.interval.is_power_of_two() || !in_powers(offer))
    };
    let describe = |offer: &SamplingOffer| {
        let method = match offer.method {
            abi::STOCHASTIC => "stochastic",
            abi::HOST_TRAP => "host_trap",
            _ => "an unknown method",
        };
        let unit = match offer.unit {
            abi::IN_INSTRUCTIONS => "instructions",
            abi::IN_CYCLES => "cycles",
            abi::IN_TIME => "time",
            _ => "an unknown unit",
        };
        let powers = if in_powers(offer) { " in powers of two" } else { "" };
        format!("{method} by {unit} from {} to {}{powers}", offer.min_interval, offer.max_interval)
    };
    match offers.iter().map(describe).collect::<Vec<_>>().join(", and ") {
        _ if offers.iter().any(fits) => Ok(()),
        all if all.is_empty() => Err(lacks),
        all => Err(format!("{} cannot be sampled in that way; it offers {all}", gpu.name)),
    }
}

/// The SDK delivers only when its buffer is full or flushed, and a program may die at any time. A
/// thread that is made while the SDK starts can deadlock, so this waits for the first dispatch.
#[inline]
pub fn keep_flushing(sdk: &'_ Sdk) {
    static STARTED: Once = Once::new();
    if sdk.request.sampling.is_some() {
        STARTED.call_once(|| {
            _ = threads::spawn(|| {
                while super::sdk().is_some_and(flush) {
                    std::thread::sleep(FLUSH_INTERVAL);
                }
            });
        });
    }
}

/// Says whether there may be more later.
pub fn flush(sdk: &Sdk) -> bool {
    let finished = lock(&FINISHED);
    // SAFETY: it is our buffer, and this is not its callback's thread.
    let flush = |buffer: &Handle| unsafe { (sdk.api.flush_buffer)(*buffer) };
    BUFFER.get().filter(|_| !*finished).map(flush).is_some()
}

pub fn finish(sdk: &Sdk) {
    flush(sdk);
    *lock(&FINISHED) = true;
}

/// The SDK asks this as a kernel is launched, and puts the answer in each of its samples.
unsafe extern "C" fn correlate(
    _: u64,
    _: Handle,
    _: u32,
    _: u32,
    _: u64,
    id: *mut u64,
    _: Data,
) -> c_int {
    // SAFETY: the SDK takes the answer from there.
    unsafe { id.write(calls::origin().map_or(0, |origin| origin.correlation)) };
    0
}

unsafe extern "C" fn on_buffer(
    _: Handle,
    _: Handle,
    headers: *const *const Header,
    count: usize,
    _: Data,
    dropped: u64,
) {
    static DROPPED: AtomicU64 = AtomicU64::new(0);
    let lose = |count, cause: &str| count > 0 && output::emit(&Lost { count }, cause.as_bytes());
    guard(|| {
        super::sdk().filter(|_| session::asked().any(Capture::KERNELS))?;
        // The SDK's count only ever grows.
        lose(
            dropped.saturating_sub(DROPPED.fetch_max(dropped, Relaxed)),
            "rocprofiler-sdk's buffer full",
        );
        let mut invalid = 0;
        // SAFETY: the SDK passes so many headers, each with the payload of its kind.
        for header in unsafe { sys::slice(headers, count).iter().filter_map(|it| it.as_ref()) } {
            // SAFETY: as above.
            match unsafe { sample(header) } {
                Some(sample) => _ = output::emit(&sample, &[]),
                None => invalid += 1,
            }
        }
        Some(lose(invalid, "invalid PC samples"))
    });
}

unsafe fn sample(header: &Header) -> Option<Sample> {
    macro_rules! common {
        ($it:ident) => {
            Sample {
                time: $it.timestamp,
                correlation: $it.external,
                dispatch: $it.dispatch_id,
                exec_mask: $it.exec_mask,
                code_object: $it.code_object,
                offset: $it.offset,
                hardware_id: $it.hw_id,
                workgroup: $it.workgroup_id,
                ..Sample::default()
            }
        };
    }
    match (header.category, header.kind) {
        (abi::SAMPLES, abi::HOST_TRAP_SAMPLE) => {
            // SAFETY: that kind has this payload.
            let it: &HostTrapSample = unsafe { payload(header.payload) }?;
            Some(Sample { wave_in_group: it.wave_in_group().into(), ..common!(it) })
        }
        (abi::SAMPLES, abi::STOCHASTIC_SAMPLE) => {
            // SAFETY: that kind has this payload.
            let it: &StochasticSample = unsafe { payload(header.payload) }?;
            let (issued, instruction_type, stall_reason) =
                (it.issued(), it.instruction_type(), it.stall_reason());
            Some(Sample {
                wave_count: it.wave_count,
                wave_in_group: it.wave_in_group.into(),
                snapshot: it.snapshot,
                memory_counters: it.memory_counters,
                has_memory_counters: (it.flags & 1).into(),
                is_stochastic: 1,
                issued,
                instruction_type,
                stall_reason,
                ..common!(it)
            })
        }
        _ => None,
    }
}
