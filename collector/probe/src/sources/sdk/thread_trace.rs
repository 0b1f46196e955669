//! Thread trace of chosen dispatches. It comes faster than it can be decoded, so it goes to files.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::io;
use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::Mutex;

use rocspan_wire::capture::Capture;
use rocspan_wire::records::FileSaved;
use rocspan_wire::sdk::ThreadTrace;

use super::abi::{self, Data, Handle, TraceParameter};
use super::setup::Sdk;
use super::{code, version_name, work};
use crate::base::libraries::Library;
use crate::base::{guard, lock, sys};

/// The callback for the data has had four shapes, and which release brought which is not known. So
/// it is used only with the one whose headers have been read.
const CHECKED: std::ops::Range<u32> = 10_000..10_100;

/// For each kernel: how often it has been dispatched, or `None` if its name is not chosen.
static KERNELS: Mutex<BTreeMap<u64, Option<u64>>> = Mutex::new(BTreeMap::new());

/// The context that traces, if that was asked for.
pub fn configure(sdk: &Sdk) -> Result<Option<Handle>, String> {
    let Some(trace) = &sdk.request.thread_trace else { return Ok(None) };
    if !CHECKED.contains(&sdk.version) {
        let version = version_name(sdk.version);
        return Err(format!(
            "thread trace works with rocprofiler-sdk 1.0 alone, and this is {version}: record it \
             with `rocprofv3 --att`, and give that folder to `rocspan export`"
        ));
    }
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
        // SAFETY: it reads so many parameters, and the callbacks have this version's types.
        let status = unsafe {
            (sdk.api.configure_dispatch_thread_trace_service)(
                context,
                gpu.id,
                parameters.as_ptr(),
                parameters.len(),
                choose,
                on_trace,
                null_mut(),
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
    unsafe { kept.write(dispatch) };
    abi::TRACE
}

unsafe extern "C" fn on_trace(
    agent: Handle,
    engine: i64,
    data: *const u8,
    bytes: usize,
    dispatch: u64,
) {
    guard(|| {
        let name = format!("{agent}_shader_engine_{engine}_{dispatch}.att");
        let about = FileSaved { id: dispatch, engine: engine as u64 };
        // SAFETY: the SDK passes so many bytes.
        let mut data = unsafe { sys::slice(data, bytes) };
        super::sdk().inspect(|sdk| code::save(sdk, &name, about, |file| io::copy(&mut data, file)));
    });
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
