//! HIP's calls, through its tracer callback.
//!
//! HIP's own records of GPU work stay off: in every HIP 6, turning them on starts a race in HIP
//! that can crash the program. `hsa` sees the same work.

mod arguments;
mod callback;
mod captures;
mod graphs;
mod plan;
mod status;

use std::borrow::Cow;
use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::mem::transmute;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use captures::KernelNames;
pub use plan::Plan;
use rocspan_wire::functions;
use status::Status;

use crate::base::libraries::{Library, registered_callback};
use crate::base::{guard, output, session, source, sys};

pub const REGISTER: &CStr = c"hipRegisterTracerCallback";
const LIBRARY: [&str; 1] = ["libamdhip64"];
/// How the functions begin whose arguments decide the size of what HIP hands us.
const LARGEST: [&str; 2] = ["hipGetDevicePropertiesR", "hipChooseDeviceR"];
/// Far above the highest ID of a function in any release.
const MAX_IDS: u32 = 2048;

/// The HIP that is hooked.
struct Hip {
    library: Library,
    /// The addresses of its `hipApiName` and its [`REGISTER`].
    name_of: usize,
    register: usize,
    kernel_names: KernelNames,
    /// `None` for a release whose calls cannot be read.
    functions: OnceLock<Option<Functions>>,
}

struct Functions {
    /// By HIP's ID of the function.
    plans: Vec<Option<Plan>>,
    status: Status,
}

static HIP: OnceLock<Hip> = OnceLock::new();
static TRIED: AtomicBool = AtomicBool::new(false);
/// Whether the probe is asleep, and leaves HIP's callback to others.
static ASLEEP: AtomicBool = AtomicBool::new(false);

/// Hooks HIP, if the program has loaded it by now.
pub fn bind() {
    if TRIED.load(Relaxed) || ASLEEP.load(Relaxed) || source::is_sdk() {
        return;
    }
    let mut libraries = Library::find(&LIBRARY).into_iter();
    let Some(library) = libraries.next() else { return };
    if TRIED.swap(true, Relaxed) {
        return;
    }
    hook(library);
    for other in libraries {
        let path = other.path().display();
        output::gap(&format!("calls of {path} are not traced, because it is a second HIP"));
    }
}

fn hook(library: Library) {
    if let Some(version) = output::HIP_VERSION.get_or_init(|| library.version())
        && !matches!(version.split('.').next(), Some("6" | "7"))
    {
        return note_unchecked(&library, &format!("version {version}"));
    }
    let (Some(name_of), Some(register)) = (library.symbol(c"hipApiName"), library.symbol(REGISTER))
    else {
        return note_unchecked(&library, "it has no tracer callback");
    };
    let (kernel_names, functions) = (KernelNames::of(&library), OnceLock::new());
    HIP.get_or_init(|| Hip { library, name_of, register, kernel_names, functions }).take_callback();
    source::set_hip_hooked();
}

fn note_unchecked(library: &Library, why: &str) {
    output::gap(&format!(
        "HIP calls are not traced, because {} is a release that rocspan has not checked ({why}): \
         try `--source sdk`",
        library.path().display()
    ));
}

/// For the inside of a HIP call. The first call must be the program's: it hands HIP's table to
/// rocprofiler-sdk, and a tool that is not there by then never sees a call.
#[inline]
fn functions() -> Option<&'static Functions> {
    #[cold]
    fn learn_once(hip: &'static Hip) -> Option<&'static Functions> {
        // A tool that sees us ask may call HIP itself.
        thread_local!(static HAS_BEGUN: Cell<bool> = const { Cell::new(false) });
        let learn = || learn(hip).inspect_err(|why| note_unchecked(&hip.library, why)).ok();
        (!HAS_BEGUN.replace(true)).then(|| hip.functions.get_or_init(|| guard(learn)?))?.as_ref()
    }
    let hip = HIP.get()?;
    hip.functions.get().map_or_else(|| learn_once(hip), Option::as_ref)
}

/// HIP cannot be asked for its version without starting it. So a release is known by its
/// functions: the structure that HIP hands us is a union of their arguments.
fn learn(hip: &Hip) -> Result<Functions, String> {
    // SAFETY: it only looks up a static string, and gives "unknown" for an unused ID.
    let name_of = |id| unsafe {
        sys::text(transmute::<usize, extern "C" fn(u32) -> *const c_char>(hip.name_of)(id))
    };
    let names: Vec<_> = (0..MAX_IDS).map(|id| String::from_utf8_lossy(name_of(id))).collect();
    let has = |function: &str| names.iter().any(|name| name == function);
    if !has("hipGetDevicePropertiesR0600") {
        return Err("it is older than HIP 6.0".into());
    }
    let known: std::collections::BTreeMap<_, _> = functions::hip().map(|f| (f.name, f)).collect();
    // The largest arguments are a device's properties, and each new layout of those has a new name.
    let is_new = |name: &&Cow<str>| **name != "unknown" && !known.contains_key(&***name);
    let new: Vec<_> = names.iter().filter(is_new).map(|name| &**name).collect();
    if let Some(name) = new.iter().find(|name| LARGEST.iter().any(|start| name.starts_with(start)))
    {
        return Err(format!("it has the new function {name}"));
    }
    if !new.is_empty() {
        output::note(&format!(
            "calls of these new functions of HIP are not traced: {}",
            new.join(", ")
        ));
    }
    let plans = names.iter().map(|name| known.get(&**name).copied().map(Plan::new)).collect();
    Ok(Functions { plans, status: Status::new(hip.library.tls, has("hipEventRecordWithFlags")) })
}

impl Hip {
    /// Another tracer that has the callback is called from ours.
    fn take_callback(&self) {
        let ours = callback::on_event as *const () as usize;
        // SAFETY: that is the function, and the callback has the type that it takes.
        unsafe {
            let others = registered_callback(self.register).filter(|&now| now != ours);
            others.inspect(|&others| callback::OTHER_TRACER.store(others, Relaxed));
            register_with(self.register, ours);
        }
    }

    fn give_callback_back(&self) {
        let ours = callback::on_event as *const () as usize;
        // SAFETY: that is the function, and the other callback was registered with it.
        unsafe {
            if registered_callback(self.register).is_none_or(|now| now == ours) {
                register_with(self.register, callback::OTHER_TRACER.load(Relaxed));
            }
        }
    }
}

/// Takes the hook out of HIP, or puts it back. A call that is under way ends as it began.
pub fn set_asleep(asleep: bool) {
    ASLEEP.store(asleep, Relaxed);
    HIP.get().map(if asleep { Hip::give_callback_back } else { Hip::take_callback });
}

/// # Safety
/// `register` must be a HIP's [`REGISTER`], and `callback` 0 or a function of the type that it takes.
unsafe fn register_with(register: usize, callback: usize) {
    // SAFETY: the caller's promise. It only stores the pointer.
    unsafe { transmute::<usize, extern "C" fn(usize)>(register)(callback) };
}

/// HIP has room for one tracer. Another one that asks for it is called from ours.
///
/// # Safety
/// `callback` must be 0, or a function of the type that HIP takes.
pub unsafe fn register_other(callback: usize) {
    if session::is_joined() {
        bind();
    }
    callback::OTHER_TRACER.store(callback, Relaxed);
    if (!source::hip_is_hooked() || ASLEEP.load(Relaxed))
        && let Some(register) = Library::find(&LIBRARY).first().and_then(|it| it.symbol(REGISTER))
    {
        // SAFETY: the caller's promise.
        unsafe { register_with(register, callback) };
    }
}
