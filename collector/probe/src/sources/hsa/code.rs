//! GPU code: the loading of code objects, and the names of the kernels in them.
//!
//! A kernel's name is read when it first runs, since libraries load thousands that never do.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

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

/// `hsa_ven_amd_loader_1_01_pfn_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Loader {
    unused: [usize; 2],
    query_executable: unsafe extern "C" fn(u64, &mut Handle) -> Status,
    iterate_code_objects:
        unsafe extern "C" fn(Handle, api::PartVisitor, &mut Vec<Handle>) -> Status,
    code_object_info: GetInfo,
}

#[derive(Clone, Copy)]
pub struct Kernel {
    pub id: u32,
    /// The kind of record that its dispatches are: HIP does some copies with kernels of its own.
    pub domain: Capture,
}

#[derive(Clone, Copy)]
struct Defined {
    kernel: Kernel,
    executable: Handle,
    /// The [`session::epoch`] in which its name was sent.
    epoch: u64,
}

static LOADER: Mutex<Option<Loader>> = Mutex::new(None);
/// By the address that packets give.
static KERNELS: Mutex<BTreeMap<u64, Defined>> = Mutex::new(BTreeMap::new());
/// How often addresses have lost their kernels.
static UNLOADS: AtomicU64 = AtomicU64::new(0);
/// For each executable: the address and symbol of each kernel, in the order of the addresses.
static SYMBOLS: Mutex<BTreeMap<Handle, Vec<(u64, Handle)>>> = Mutex::new(BTreeMap::new());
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
    lock(&SYMBOLS).clear();
    UNLOADS.fetch_add(1, Release);
}

/// The kernels that one queue has run lately, which spares its launches a lock and a search.
pub struct Recent {
    /// By a hash of the address.
    kernels: Vec<Option<(u64, Kernel)>>,
    /// The [`session::epoch`] and the [`UNLOADS`] that they hold for.
    version: [u64; 2],
}

impl Recent {
    pub const NONE: Self = Self { kernels: Vec::new(), version: [0; 2] };
    const BITS: u32 = 9;

    /// The kernel at this address. `None` if its name is yet to be sent and the ring has no room.
    #[inline(always)]
    pub fn kernel(&mut self, address: u64) -> Option<Kernel> {
        let place = (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - Self::BITS)) as usize;
        let version = [session::epoch(), UNLOADS.load(Acquire)];
        match self.kernels.get(place) {
            Some(&Some((at, kernel))) if at == address && self.version == version => Some(kernel),
            _ => self.learn(address, place, version),
        }
    }

    #[cold]
    fn learn(&mut self, address: u64, place: usize, version: [u64; 2]) -> Option<Kernel> {
        if std::mem::replace(&mut self.version, version) != version {
            self.kernels.clear();
        }
        self.kernels.resize(1 << Self::BITS, None);
        let known = lock(&KERNELS).get(&address).copied().filter(|it| it.epoch == version[0]);
        let kernel = known.map(|it| it.kernel).or_else(|| define(address))?;
        self.kernels[place] = Some((address, kernel));
        Some(kernel)
    }
}

fn define(address: u64) -> Option<Kernel> {
    static NEXT_ID: AtomicU32 = AtomicU32::new(1);
    let (executable, name) =
        look_up(address).unwrap_or_else(|| (0, format!("kernel at {address:#x}").into()));
    let name = name.strip_suffix(b".kd").unwrap_or(&name);
    let domain = if runtime_transfer(name).is_some() { Capture::COPIES } else { Capture::KERNELS };
    let below = (executable, 0)..=(executable, address);
    let code_object = lock(&CODE_OBJECTS).range(below).next_back().map_or(0, |(_, id)| *id);

    let (mut kernels, epoch) = (lock(&KERNELS), session::epoch());
    if let Some(meanwhile) = kernels.get(&address).filter(|it| it.epoch == epoch) {
        return Some(meanwhile.kernel);
    }
    let kernel = Kernel { id: NEXT_ID.fetch_add(1, Relaxed), domain };
    output::emit(&KernelName { kernel: kernel.id, code_object }, &name[..name.len().min(MAX_TAIL)])
        .then(|| {
            kernels.insert(address, Defined { kernel, executable, epoch });
            kernel
        })
}

fn look_up(address: u64) -> Option<(Handle, Vec<u8>)> {
    let (loader, mut executable) = ((*lock(&LOADER))?, 0);
    // SAFETY: the executable stays loaded while its kernel is being launched.
    unsafe {
        ((loader.query_executable)(address, &mut executable) == SUCCESS).then_some(())?;
        let mut all = lock(&SYMBOLS);
        let symbols = all.entry(executable).or_insert_with(|| kernel_symbols(executable));
        let (_, symbol) = symbols[symbols.binary_search_by_key(&address, |it| it.0).ok()?];
        Some((executable, text(symbol_info, symbol, SYMBOL_NAME_LENGTH, SYMBOL_NAME)))
    }
}

/// An entry of [`SYMBOLS`].
///
/// # Safety
/// The executable must be frozen.
unsafe fn kernel_symbols(executable: Handle) -> Vec<(u64, Handle)> {
    let mut symbols = Vec::new();
    // SAFETY: the caller's promise, and the attributes are integers.
    unsafe {
        api::hsa_executable_iterate_symbols(executable, api::list_parts, &mut symbols);
        symbols.retain(|&symbol| number(symbol_info, symbol, SYMBOL_TYPE) == TYPE_KERNEL);
        let with_address = |symbol| (number(symbol_info, symbol, SYMBOL_KERNEL_OBJECT), symbol);
        let mut kernels: Vec<_> = symbols.into_iter().map(with_address).collect();
        kernels.sort_unstable();
        kernels
    }
}

unsafe extern "C" fn symbol_info(symbol: Handle, attribute: u32, value: *mut c_void) -> Status {
    // SAFETY: the caller keeps that function's rules.
    unsafe { api::hsa_executable_symbol_get_info(symbol, attribute, value) }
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
    let Some(loader) = *lock(&LOADER) else { return };
    let (info, mut all) = (loader.code_object_info, Vec::new());
    // SAFETY: the executable has just been frozen, and the attributes have these types.
    unsafe {
        (loader.iterate_code_objects)(executable, api::list_parts, &mut all);
        // Loading takes time for each kernel in any case, and a launch should not.
        let symbols = kernel_symbols(executable);
        lock(&SYMBOLS).insert(executable, symbols);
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
        lock(&SYMBOLS).remove(&executable);
        UNLOADS.fetch_add(1, Release);
        lock(&CODE_OBJECTS)
            .extract_if((executable, 0)..=(executable, u64::MAX), |_, _| true)
            .for_each(drop);
    }
    // SAFETY: that is its type.
    unsafe { api::next::<extern "C" fn(Handle) -> Status>(F)(executable) }
}
