//! Code objects, their kernels, and the files that are saved beside a trace.

use std::collections::BTreeMap;
use std::ffi::{OsStr, c_char};
use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Mutex;

use rocspan_wire::capture::Capture;
use rocspan_wire::now;
use rocspan_wire::records::{CodeObject, FileSaved, KernelName, KernelRegisters, runtime_transfer};

use super::abi::{self, Record};
use super::setup::{Sdk, payload};
use crate::base::{lock, output, pause, session, sys};

struct Kernel {
    /// The SDK's string, which lasts until the kernel is unloaded. Libraries load thousands of
    /// kernels that never run, so it is not copied.
    name: usize,
    code_object: u32,
    registers: KernelRegisters,
    /// The [`session::epoch`] in which the collector was told of it.
    epoch: u64,
    /// What [`kind_of`] has found.
    kind: Option<Capture>,
}

impl Kernel {
    fn name(&self) -> &[u8] {
        // SAFETY: see the field. A kernel leaves the map before the SDK unloads it.
        let symbol = unsafe { sys::text(self.name as *const c_char) };
        symbol.strip_suffix(b".kd").unwrap_or(symbol)
    }
}

static KERNELS: Mutex<BTreeMap<u64, Kernel>> = Mutex::new(BTreeMap::new());

/// # Safety
/// The record must be of the kind [`abi::CODE`].
pub unsafe fn on_record(sdk: &Sdk, record: &Record) -> Option<()> {
    let loads = record.phase == abi::PHASE_ENTER;
    if record.operation == abi::CODE_SYMBOL {
        // SAFETY: that operation has this payload.
        let symbol: &abi::Symbol = unsafe { payload(record.payload) }?;
        let registers = KernelRegisters {
            kernel: symbol.kernel_id as u32,
            vector: symbol.arch_vgpr_count,
            accumulation: symbol.accum_vgpr_count,
            scalar: symbol.sgpr_count,
        };
        let (name, code_object) = (symbol.kernel_name.addr(), symbol.code_object_id as u32);
        let kernel = Kernel { name, code_object, registers, epoch: 0, kind: None };
        match loads {
            true => lock(&KERNELS).insert(symbol.kernel_id, kernel),
            false => lock(&KERNELS).remove(&symbol.kernel_id),
        };
    } else if record.operation == abi::CODE_LOAD && loads {
        // SAFETY: that operation has this payload, whose pointers hold during the callback.
        unsafe { on_load(sdk, payload(record.payload)?) };
    }
    Some(())
}

/// The kind of record that a kernel's dispatches are: HIP does some copies with kernels.
pub fn kind_of(id: u64) -> Capture {
    let mut kernels = lock(&KERNELS);
    let Some(kernel) = kernels.get_mut(&id) else { return Capture::KERNELS };
    let by_name = || runtime_transfer(kernel.name()).map_or(Capture::KERNELS, |_| Capture::COPIES);
    *kernel.kind.insert(kernel.kind.unwrap_or_else(by_name))
}

pub fn name_of(id: u64) -> Vec<u8> {
    lock(&KERNELS).get(&id).map(|kernel| kernel.name().to_vec()).unwrap_or_default()
}

/// Tells the collector of a kernel, if it has not been told. Fails if the ring has no room.
pub fn define(id: u64) -> bool {
    let (mut kernels, epoch) = (lock(&KERNELS), session::epoch());
    let Some(kernel) = kernels.get_mut(&id).filter(|kernel| kernel.epoch != epoch) else {
        return true;
    };
    let told = output::emit(
        &KernelName { kernel: id as u32, code_object: kernel.code_object },
        kernel.name(),
    ) && output::emit(&kernel.registers, &[]);
    kernel.epoch = if told { epoch } else { 0 };
    told
}

/// # Safety
/// `code` must be the SDK's, and its callback still running, so that its pointers are valid.
unsafe fn on_load(sdk: &Sdk, code: &abi::Code) {
    // SAFETY: the SDK passes a C string.
    let uri = unsafe { sys::text(code.uri) };
    if pause::capture().any(Capture::KERNELS) {
        let (id, agent) = (code.code_object_id as u32, sdk.node(code.agent_id));
        let (address, bytes) = (code.load_base, code.load_size);
        output::emit(&CodeObject { time: now(), address, bytes, id, agent }, uri);
    }
    let architecture = sdk.agent(code.agent_id).map_or("unknown", |agent| &agent.name);
    let name = format!("{architecture}_code_object_id_{}.out", code.code_object_id);
    let about = FileSaved { id: code.code_object_id, engine: FileSaved::CODE_OBJECT };
    save(sdk, &name, about, |file| match code.storage_type {
        abi::STORED_IN_MEMORY => {
            // SAFETY: the runtime has just loaded the object from there.
            io::copy(&mut unsafe { sys::slice(code.memory_base, code.memory_size) }, file)
        }
        _ => io::copy(&mut part_of_file(uri)?, file),
    });
}

/// Opens what a URI such as `file:///a%20b.so#offset=4096&size=6976` names.
fn part_of_file(uri: &[u8]) -> io::Result<impl Read> {
    let uri = String::from_utf8_lossy(uri);
    let rest =
        uri.strip_prefix("file://").ok_or_else(|| io::Error::other(format!("{uri} is no file")))?;
    let (path, range) = rest.split_once(['#', '?']).unwrap_or((rest, ""));
    let number = |name: &str| {
        let text = range.split('&').find_map(|pair| pair.strip_prefix(name))?;
        text.strip_prefix("0x")
            .map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16))
            .ok()
    };
    let mut parts = path.split('%');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for (hex, rest) in parts.filter_map(|part| part.split_at_checked(2)) {
        bytes.extend(u8::from_str_radix(hex, 16).into_iter().chain(rest.bytes()));
    }
    let mut file = File::open(OsStr::from_bytes(&bytes))?;
    file.seek(SeekFrom::Start(number("offset=").unwrap_or(0)))?;
    Ok(file.take(number("size=").unwrap_or(u64::MAX)))
}

/// Writes a file, if the session has a folder for those, under the name that rocprofv3 would give it.
pub fn save(
    sdk: &Sdk,
    name: &str,
    about: FileSaved,
    fill: impl FnOnce(&mut File) -> io::Result<u64>,
) {
    let Some(folder) = sdk.request.folder.as_ref().filter(|_| session::is_joined()) else { return };
    let path = Path::new(folder).join(format!("{}_{name}", std::process::id()));
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        // One of an earlier run with the same process ID may be readable by others.
        _ = std::fs::remove_file(&path);
        fill(&mut OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?)
    };
    match write() {
        Ok(_) => _ = output::emit(&about, path.as_os_str().as_bytes()),
        Err(error) => super::refuse(&format!("cannot write {}: {error}", path.display())),
    }
}
