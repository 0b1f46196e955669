//! GPU code: the loading of code objects, and the names of the kernels in them.
//!
//! A kernel is looked up when it first runs, since libraries load thousands that never do.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rocspan_wire::capture::Capture;
use rocspan_wire::records::{CodeObject, KernelName, MAX_TAIL, runtime_transfer};

use super::agents;
use super::api::{self, Handle, SUCCESS, Status, hook, is_active};
use crate::base::{guard, lock, output, pause, session, sys};

const EXTENSION_LOADER: u16 = 0x201;
const SYMBOL_TYPE: u32 = 0;
const SYMBOL_NAME_LENGTH: u32 = 1;
const SYMBOL_NAME: u32 = 2;
const SYMBOL_KERNEL_OBJECT: u32 = 22;
const TYPE_KERNEL: u64 = 1;
const CODE_AGENT: u32 = 3;
const CODE_LOAD_BASE: u32 = 9;
const CODE_LOAD_SIZE: u32 = 10;
const CODE_URI_LENGTH: u32 = 11;
const CODE_URI: u32 = 12;

type GetInfo = unsafe extern "C" fn(Handle, u32, *mut c_void) -> Status;
type CodeVisitor = extern "C" fn(Handle, Handle, &mut Vec<Handle>) -> Status;

/// `hsa_ven_amd_loader_1_01_pfn_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Loader {
    unused: [usize; 2],
    query_executable: unsafe extern "C" fn(u64, &mut Handle) -> Status,
    iterate_code_objects: unsafe extern "C" fn(Handle, CodeVisitor, &mut Vec<Handle>) -> Status,
    code_object_info: GetInfo,
}

#[derive(Clone, Copy)]
pub struct Kernel {
    pub id: u32,
    /// The kind of record that its dispatches are: HIP does some copies with kernels of its own.
    pub domain: Capture,
    executable: Handle,
    /// The [`session::epoch`] in which its name was sent.
    epoch: u64,
}

static LOADER: Mutex<Option<Loader>> = Mutex::new(None);
/// By the address that packets give.
static KERNELS: Mutex<BTreeMap<u64, Kernel>> = Mutex::new(BTreeMap::new());
/// Those that were recorded, by executable and load address.
static CODE_OBJECTS: Mutex<BTreeMap<(Handle, u64), u32>> = Mutex::new(BTreeMap::new());

pub fn start() -> Option<()> {
    let mut table = std::mem::MaybeUninit::<Loader>::uninit();
    let (bytes, place) = (size_of::<Loader>(), table.as_mut_ptr().cast());
    // SAFETY: on success it has filled in all those bytes.
    let loader = unsafe {
        let status = api::hsa_system_get_major_extension_table(EXTENSION_LOADER, 1, bytes, place);
        (status == SUCCESS).then(|| table.assume_init())?
    };
    *lock(&LOADER) = Some(loader);
    Some(())
}

pub fn hook() {
    hook!(freeze: hsa_executable_freeze);
    hook!(destroy: hsa_executable_destroy);
}

pub fn forget_all() {
    lock(&KERNELS).clear();
    lock(&CODE_OBJECTS).clear();
}

/// The kernel at this address. `None` if its name is yet to be sent and the ring has no room.
#[inline]
pub fn kernel(address: u64, agent: Handle) -> Option<Kernel> {
    let known = lock(&KERNELS).get(&address).copied();
    known.filter(|kernel| kernel.epoch == session::epoch()).or_else(|| define(address, agent))
}

#[cold]
fn define(address: u64, agent: Handle) -> Option<Kernel> {
    static NEXT_ID: AtomicU32 = AtomicU32::new(1);
    let (executable, name) =
        look_up(address, agent).unwrap_or_else(|| (0, format!("kernel at {address:#x}").into()));
    let name = name.strip_suffix(b".kd").unwrap_or(&name);
    let domain = if runtime_transfer(name).is_some() { Capture::COPIES } else { Capture::KERNELS };
    let below = (executable, 0)..=(executable, address);
    let code_object = lock(&CODE_OBJECTS).range(below).next_back().map_or(0, |(_, id)| *id);

    let (mut kernels, epoch) = (lock(&KERNELS), session::epoch());
    if let Some(meanwhile) = kernels.get(&address).filter(|kernel| kernel.epoch == epoch) {
        return Some(*meanwhile);
    }
    let kernel = Kernel { id: NEXT_ID.fetch_add(1, Relaxed), domain, executable, epoch };
    output::emit(&KernelName { kernel: kernel.id, code_object }, &name[..name.len().min(MAX_TAIL)])
        .then(|| {
            kernels.insert(address, kernel);
            kernel
        })
}

fn look_up(address: u64, agent: Handle) -> Option<(Handle, Vec<u8>)> {
    extern "C" fn list(_: Handle, _: Handle, symbol: Handle, all: &mut Vec<Handle>) -> Status {
        api::list(symbol, all)
    }
    unsafe extern "C" fn info(symbol: Handle, attribute: u32, value: *mut c_void) -> Status {
        // SAFETY: the caller keeps that function's rules.
        unsafe { api::hsa_executable_symbol_get_info(symbol, attribute, value) }
    }
    let loader = (*lock(&LOADER))?;
    let (mut executable, mut symbols) = (0, Vec::new());
    // SAFETY: the executable stays loaded while its kernel is being launched.
    unsafe {
        ((loader.query_executable)(address, &mut executable) == SUCCESS).then_some(())?;
        api::hsa_executable_iterate_agent_symbols(executable, agent, list, &mut symbols);
        let symbol = symbols.into_iter().find(|&symbol| {
            number(info, symbol, SYMBOL_TYPE) == TYPE_KERNEL
                && number(info, symbol, SYMBOL_KERNEL_OBJECT) == address
        })?;
        Some((executable, text(info, symbol, SYMBOL_NAME_LENGTH, SYMBOL_NAME)))
    }
}

/// # Safety
/// The attribute must be an integer.
unsafe fn number(info: GetInfo, handle: Handle, attribute: u32) -> u64 {
    let mut value = 0_u64;
    // SAFETY: it is no wider than the value, whose low bytes come first.
    unsafe { info(handle, attribute, (&raw mut value).cast()) };
    value
}

/// # Safety
/// The attributes must be the length of a text, and that text.
unsafe fn text(info: GetInfo, handle: Handle, length: u32, attribute: u32) -> Vec<u8> {
    // SAFETY: there is room for the text and a NUL.
    unsafe {
        let mut text = vec![0; number(info, handle, length) as usize + 1];
        info(handle, attribute, text.as_mut_ptr().cast());
        sys::until_nul(&text).to_vec()
    }
}

extern "C" fn freeze<const F: usize>(executable: Handle, options: usize) -> Status {
    // SAFETY: that is its type.
    let freeze = unsafe { api::next::<extern "C" fn(Handle, usize) -> Status>(F) };
    let status = freeze(executable, options);
    if status == SUCCESS && is_active() && pause::capture().any(Capture::KERNELS) {
        guard(|| record_code_objects(executable));
    }
    status
}

fn record_code_objects(executable: Handle) {
    static NEXT_ID: AtomicU32 = AtomicU32::new(1);
    extern "C" fn list(_: Handle, code: Handle, all: &mut Vec<Handle>) -> Status {
        api::list(code, all)
    }
    let Some(loader) = *lock(&LOADER) else { return };
    let (info, mut all) = (loader.code_object_info, Vec::new());
    // SAFETY: the executable has just been frozen, and the attributes have these types.
    unsafe {
        (loader.iterate_code_objects)(executable, list, &mut all);
        for code in all {
            let record = CodeObject {
                time: rocspan_wire::now(),
                address: number(info, code, CODE_LOAD_BASE),
                bytes: number(info, code, CODE_LOAD_SIZE),
                id: NEXT_ID.fetch_add(1, Relaxed),
                agent: agents::node(number(info, code, CODE_AGENT)),
            };
            lock(&CODE_OBJECTS).insert((executable, record.address), record.id);
            output::emit(&record, &text(info, code, CODE_URI_LENGTH, CODE_URI));
        }
    }
}

/// Other kernels may be loaded at the same addresses later.
extern "C" fn destroy<const F: usize>(executable: Handle) -> Status {
    if is_active() {
        lock(&KERNELS).retain(|_, kernel| kernel.executable != executable);
        lock(&CODE_OBJECTS)
            .extract_if((executable, 0)..=(executable, u64::MAX), |_, _| true)
            .for_each(drop);
    }
    // SAFETY: that is its type.
    unsafe { api::next::<extern "C" fn(Handle) -> Status>(F)(executable) }
}
