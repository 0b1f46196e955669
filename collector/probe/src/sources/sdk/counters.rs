//! Hardware counters, over each dispatch.

use std::ptr::null_mut;
use std::sync::OnceLock;

use rocspan_wire::capture::Capture;
use rocspan_wire::records::push_pair;

use super::abi::{self, Counted, CounterRecord, Data, Handle, Status};
use super::setup::{Agent, Sdk};
use super::{code, refuse, work};
use crate::base::{guard, sys};

struct OnGpu {
    agent: Handle,
    /// In the order in which they were asked for.
    counters: Vec<Handle>,
    /// As the SDK spells them.
    names: Vec<String>,
    /// It can be made only once HSA is up.
    configuration: OnceLock<Option<Handle>>,
}

static GPUS: OnceLock<Vec<OnGpu>> = OnceLock::new();

/// The context that reads counters, if any were asked for.
pub fn configure(sdk: &Sdk) -> Result<Option<Handle>, String> {
    if sdk.request.counters.is_empty() {
        return Ok(None);
    }
    let gpus = sdk.gpus().map(|gpu| {
        let (names, counters) = find(sdk, gpu)?;
        Ok(OnGpu { agent: gpu.id, counters, names, configuration: OnceLock::new() })
    });
    let gpus: Vec<_> = gpus.collect::<Result<_, String>>()?;
    if gpus.is_empty() {
        return Err("there is no GPU to read counters on".into());
    }
    GPUS.get_or_init(|| gpus);
    let context = sdk.context()?;
    // SAFETY: the callbacks have the SDK's types.
    let status = unsafe {
        (sdk.api.configure_callback_dispatch_counting_service)(
            context,
            choose,
            null_mut(),
            on_counted,
            null_mut(),
        )
    };
    sdk.check("read counters", status).map(|()| Some(context))
}

fn find(sdk: &Sdk, gpu: &Agent) -> Result<(Vec<String>, Vec<Handle>), String> {
    unsafe extern "C" fn take(
        _: Handle,
        counters: *const Handle,
        count: usize,
        all: Data,
    ) -> Status {
        // SAFETY: the SDK passes so many counters, and the list below.
        unsafe { (*all.cast::<Vec<Handle>>()).extend(sys::slice(counters, count)) };
        abi::SUCCESS
    }
    let mut all = Vec::<Handle>::new();
    // SAFETY: `take` takes this list.
    let status =
        unsafe { (sdk.api.iterate_agent_supported_counters)(gpu.id, take, (&raw mut all).cast()) };
    sdk.check(&format!("list the counters of {}", gpu.name), status)?;
    // SAFETY: the structure is the one of that version, and its name is null or static.
    let named = all.into_iter().map(|id| unsafe {
        let mut info: abi::CounterInfo = std::mem::zeroed();
        (sdk.api.query_counter_info)(id, abi::COUNTER_VERSION, &raw mut info);
        (String::from_utf8_lossy(sys::text(info.name)), id)
    });
    let named: Vec<_> = named.collect();
    let find_one = |wanted: &String| {
        let found = named.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map(|(name, id)| (name.to_string(), *id)).ok_or_else(|| {
            format!(
                "{} has no counter {wanted}; `rocprofv3 --list-avail` lists those that it has",
                gpu.name
            )
        })
    };
    sdk.request.counters.iter().map(find_one).collect()
}

fn on_gpu(dispatch: &Counted) -> Option<&'static OnGpu> {
    GPUS.get()?.iter().find(|gpu| gpu.agent == dispatch.dispatch_info.agent_id)
}

unsafe extern "C" fn choose(dispatch: Counted, chosen: *mut Handle, _: *mut u64, _: Data) {
    guard(|| {
        let (sdk, gpu, info) = (super::sdk()?, on_gpu(&dispatch)?, &dispatch.dispatch_info);
        let is_kernel = code::kind_of(info.kernel_id) == Capture::KERNELS;
        (is_kernel && work::is_recorded(info.dispatch_id)).then_some(())?;
        let configuration = *gpu.configuration.get_or_init(|| {
            let (mut made, counters) = (0, &gpu.counters);
            // SAFETY: it reads so many counters.
            let status = unsafe {
                (sdk.api.create_counter_config)(
                    gpu.agent,
                    counters.as_ptr(),
                    counters.len(),
                    &mut made,
                )
            };
            let checked = sdk.check("read these counters in one pass", status);
            checked.map_err(|why| refuse(&why)).ok().map(|()| made)
        });
        // SAFETY: the SDK takes our choice from there.
        unsafe { chosen.write(configuration?) };
        work::await_counters(info.dispatch_id);
        Some(())
    });
}

/// A counter has a value for each of its instances. Their sum is recorded, as rocprofv3's CSV has it.
unsafe extern "C" fn on_counted(
    dispatch: Counted,
    values: *const CounterRecord,
    count: usize,
    _: u64,
    _: Data,
) {
    guard(|| {
        let (sdk, gpu) = (super::sdk()?, on_gpu(&dispatch)?);
        let mut sums = vec![None::<f64>; gpu.counters.len()];
        // SAFETY: the SDK passes so many records.
        for value in unsafe { sys::slice(values, count) } {
            let mut counter = 0;
            // SAFETY: it only stores the handle.
            unsafe { (sdk.api.query_record_counter_id)(value.id, &mut counter) };
            if let Some(index) = gpu.counters.iter().position(|known| *known == counter) {
                *sums[index].get_or_insert(0.0) += value.counter_value;
            }
        }
        let mut tail = Vec::new();
        for (name, sum) in gpu.names.iter().zip(sums) {
            sum.inspect(|sum| push_pair(&mut tail, name, sum.to_string().as_bytes()));
        }
        let times = [dispatch.start_timestamp, dispatch.end_timestamp];
        work::finish(sdk, times, &dispatch.dispatch_info, Some(&tail));
        Some(())
    });
}
