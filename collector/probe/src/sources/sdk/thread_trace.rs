//! Thread trace of chosen dispatches. It comes faster than it can be decoded, so it goes to files.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::io;
use std::mem::{MaybeUninit, transmute};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use rocspan_wire::capture::Capture;
use rocspan_wire::records::FileSaved;
use rocspan_wire::sdk::ThreadTrace;

use super::abi::{self, Data, Handle, TraceData, TraceParameter};
use super::setup::Sdk;
use super::{code, refuse, work};
use crate::base::libraries::Library;
use crate::base::{guard, lock, output, sys};

/// The callback for the data has had several shapes, and which release brought which is not known.
/// Our own word is the last argument of each. It has this in its high bits, so its place tells.
const TAG: u64 = 0xa77e << TAG_SHIFT;
const TAG_SHIFT: u32 = 48;
/// `GPU_BUFFER_FULL` and `CPU_BUFFER_FULL` of `rocprofiler_thread_trace_shader_data_flags_t`.
const CUT_SHORT: u32 = 2 | 4;

/// For each kernel: how often it has been dispatched, or `None` if its name is not chosen.
static KERNELS: Mutex<BTreeMap<u64, Option<u64>>> = Mutex::new(BTreeMap::new());

/// The context that traces, if that was asked for.
pub fn configure(sdk: &Sdk) -> Result<Option<Handle>, String> {
    let Some(trace) = &sdk.request.thread_trace else { return Ok(None) };
    for pattern in [&trace.include, &trace.exclude] {
        matches(pattern, &[])
            .ok_or_else(|| format!("{pattern} is not a POSIX regular expression"))?;
    }
    sdk.gpus().next().ok_or("there is no GPU to trace")?;
    let parameters = [
        (abi::TARGET_CU, trace.target_cu),
        (abi::ENGINE_MASK, trace.engine_mask),
        (abi::SIMD_SELECT, trace.simd_select),
        (abi::BUFFER_SIZE, trace.buffer_bytes),
    ]
    .map(|(kind, value)| TraceParameter { kind, value, _simd_mask: 0 });
    let context = sdk.context()?;
    for gpu in sdk.gpus() {
        // SAFETY: it reads so many parameters, and the callbacks take what any version passes.
        let status = unsafe {
            (sdk.api.configure_dispatch_thread_trace_service)(
                context,
                gpu.id,
                parameters.as_ptr(),
                parameters.len(),
                choose,
                on_trace,
                // It is given with what is left over when the SDK ends.
                std::ptr::without_provenance_mut(TAG as usize),
            )
        };
        sdk.check(&format!("trace the waves of {}", gpu.name), status)?;
    }
    Ok(Some(context))
}

unsafe extern "C" fn choose(
    _: Handle,
    _: Handle,
    _: abi::Correlation,
    kernel: u64,
    dispatch: u64,
    _: Data,
    kept: *mut u64,
) -> u32 {
    let is_chosen = || {
        let trace = super::sdk()?.request.thread_trace.as_ref()?;
        (work::is_recorded(dispatch) && code::kind_of(kernel) == Capture::KERNELS).then_some(())?;
        let mut kernels = lock(&KERNELS);
        let count = kernels
            .entry(kernel)
            .or_insert_with(|| has_chosen_name(trace, kernel).then_some(0))
            .as_mut()?;
        *count += 1;
        trace.iterations.iter().find(|[first, last]| (first..=last).contains(&&*count))
    };
    if guard(is_chosen).flatten().is_none() {
        return abi::TRACE_NOT;
    }
    // SAFETY: the SDK hands this word to `on_trace`.
    unsafe { kept.write(TAG | dispatch) };
    abi::TRACE
}

/// A structure that is passed by value lies on the stack, and leaves the registers to our word. Of
/// the arguments here, those that the SDK has not passed are never used.
unsafe extern "C" fn on_trace(
    first: u64,
    shader_engine_id: i64,
    data: *const u8,
    data_size: usize,
    fifth: u64,
    sixth: u64,
    structure: MaybeUninit<TraceData>,
) {
    let dispatch_in = |word: u64| (word >> TAG_SHIFT == TAG >> TAG_SHIFT).then_some(word ^ TAG);
    let of_arguments = |flags| TraceData {
        size: size_of::<TraceData>(),
        data,
        data_size,
        shader_engine_id,
        chunk_index: 0,
        read_offset: 0,
        agent: first,
        flags,
    };
    let found = if let Some(dispatch) = dispatch_in(first) {
        // SAFETY: the stack is there to be read, and a structure of the SDK's begins with its size.
        Some((unsafe { structure.assume_init() }, dispatch))
    } else if let Some(dispatch) = dispatch_in(fifth) {
        Some((of_arguments(0), dispatch))
    } else {
        dispatch_in(sixth).map(|dispatch| (of_arguments(fifth as u32), dispatch))
    };
    guard(|| match found.filter(|(trace, _)| trace.size >= size_of::<TraceData>()) {
        Some((_, 0)) => {}
        // SAFETY: the SDK has passed it.
        Some((trace, dispatch)) => unsafe { save(&trace, dispatch) },
        None => refuse(
            "this rocprofiler-sdk hands thread trace over in a way that rocspan does not know: record \
             it with `rocprofv3 --att`, and give that folder to `rocspan export`",
        ),
    });
}

/// # Safety
/// Its data must be there.
unsafe fn save(trace: &TraceData, dispatch: u64) {
    let TraceData { agent, shader_engine_id: engine, .. } = *trace;
    let name = format!("{agent}_shader_engine_{engine}_{dispatch}.att");
    let about = FileSaved { id: dispatch, engine: engine as u64 };
    // SAFETY: the caller's promise.
    let all = unsafe { sys::slice(trace.data, trace.data_size) };
    let mut data = all.get(trace.read_offset..).unwrap_or_default();
    super::sdk().inspect(|sdk| code::save(sdk, &name, about, |file| io::copy(&mut data, file)));
    if trace.flags & CUT_SHORT != 0 {
        static SAID: AtomicBool = AtomicBool::new(false);
        output::gap_once(&SAID, "a thread trace is cut short: raise --att-buffer-size");
    }
}

/// Tries the symbol, the demangled name, and that without its result type and parameters.
fn has_chosen_name(trace: &ThreadTrace, kernel: u64) -> bool {
    let symbol = CString::new(code::name_of(kernel)).unwrap_or_default();
    let whole = demangle(&symbol).unwrap_or_default();
    let bare = whole.strip_prefix(b"void ").unwrap_or(&whole).split(|&byte| byte == b'(').next();
    let others = [Some(&*whole), bare].into_iter().flatten().filter(|name| !name.is_empty());
    let names: Vec<_> = others.filter_map(|name| CString::new(name).ok()).chain([symbol]).collect();
    let is_in = |pattern: &str| matches(pattern, &names) == Some(true);
    (trace.include.is_empty() || is_in(&trace.include))
        && (trace.exclude.is_empty() || !is_in(&trace.exclude))
}

/// By the C++ library that the SDK has brought.
fn demangle(symbol: &CString) -> Option<Vec<u8>> {
    type Demangle = extern "C" fn(*const c_char, usize, usize, usize) -> *mut c_char;
    symbol.as_bytes().starts_with(b"_Z").then_some(())?;
    let address = Library::find(&["libstdc++"]).first()?.symbol(c"__cxa_demangle")?;
    // SAFETY: that is its type, and it returns null or a string to free.
    unsafe {
        let name = transmute::<usize, Demangle>(address)(symbol.as_ptr(), 0, 0, 0);
        let copy = sys::text(name).to_vec();
        sys::free(name.cast());
        Some(copy)
    }
}

/// Whether any of the names has a match. `None` if the pattern is wrong.
fn matches(pattern: &str, names: &[CString]) -> Option<bool> {
    /// `regex_t`.
    type Compiled = [usize; 8];
    const EXTENDED_WITHOUT_GROUPS: c_int = 1 | 8;
    unsafe extern "C" {
        fn regcomp(compiled: &mut Compiled, pattern: *const c_char, flags: c_int) -> c_int;
        fn regexec(
            compiled: &Compiled,
            text: *const c_char,
            count: usize,
            groups: usize,
            flags: c_int,
        ) -> c_int;
        fn regfree(compiled: &mut Compiled);
    }
    let (pattern, mut compiled) = (CString::new(pattern).ok()?, Compiled::default());
    // SAFETY: the strings end in NULs, and the expression is used only between these two calls.
    unsafe {
        (regcomp(&mut compiled, pattern.as_ptr(), EXTENDED_WITHOUT_GROUPS) == 0).then_some(())?;
        let found = names.iter().any(|name| regexec(&compiled, name.as_ptr(), 0, 0, 0) == 0);
        regfree(&mut compiled);
        Some(found)
    }
}
