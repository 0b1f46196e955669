//! The functions that the SDK reports, each learnt when it is first called.
//!
//! The SDK lays a call's arguments out otherwise than HIP does, and it knows functions that are
//! newer than our tables. So each function is described to the collector in a table's own words.

use std::ffi::{c_char, c_int};
use std::fmt::Write;
use std::ptr::{self, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocspan_wire::functions::{self, HipFunction};
use rocspan_wire::records::FunctionDefined;

use super::abi::{self, Data, Record};
use super::setup::Sdk;
use crate::base::{output, session, sys};
use crate::sources::hip::Plan;

/// Far above the number of functions of any kind in any release.
const MAX_FUNCTIONS: usize = 2048;
const KINDS: [u32; 5] = [abi::HIP, abi::HIP_COMPILER, abi::HSA_CORE, abi::HSA_AMD, abi::RCCL];
/// HIP's own tracer callback leaves these out too: they only look up a constant, or belong to the
/// loading of the program.
const UNINTERESTING: [&str; 7] = [
    "__hipRegister",
    "__hipUnregister",
    "hipApiName",
    "hipGetErrorName",
    "hipGetErrorString",
    "hipKernelNameRef",
    "hipCreateChannelDesc",
];

pub struct Function {
    pub plan: Plan,
    /// Its number in our tables, by which calls are chosen.
    pub listed: Option<u32>,
    /// Its default stream is the thread's own.
    pub per_thread: bool,
    /// What the collector has to be told, and the epoch in which it last was.
    definition: Option<(&'static str, AtomicU64)>,
}

impl Function {
    /// Says whether the collector knows the function, or will before it reads a call of it.
    #[inline]
    pub fn is_defined(&self) -> bool {
        let Some((line, told)) = &self.definition else { return true };
        let epoch = session::epoch();
        told.load(Relaxed) == epoch
            || output::emit(&FunctionDefined { number: self.plan.function }, line.as_bytes()) && {
                told.store(epoch, Relaxed);
                true
            }
    }
}

/// `None` for a function that is not recorded.
#[inline]
pub fn of(sdk: &Sdk, record: &Record) -> Option<&'static Function> {
    type Known = OnceLock<Option<Box<Function>>>;
    static ALL: [[Known; MAX_FUNCTIONS]; KINDS.len()] =
        [const { [const { Known::new() }; MAX_FUNCTIONS] }; KINDS.len()];
    let known =
        ALL[KINDS.iter().position(|kind| *kind == record.kind)?].get(record.operation as usize)?;
    known.get_or_init(|| learn(sdk, record).map(Box::new)).as_deref()
}

fn name(sdk: &Sdk, kind: u32, operation: u32) -> Option<String> {
    let mut name = ptr::null();
    // SAFETY: it stores a static string, or nothing.
    let name = unsafe {
        (sdk.api.query_callback_tracing_kind_operation_name)(
            kind,
            operation,
            &mut name,
            null_mut(),
        );
        sys::text(name)
    };
    (!name.is_empty()).then(|| String::from_utf8_lossy(name).into())
}

#[cold]
fn learn(sdk: &Sdk, record: &Record) -> Option<Function> {
    let whole_name = name(sdk, record.kind, record.operation)?;
    if UNINTERESTING.iter().any(|start| whole_name.starts_with(start)) {
        return None;
    }
    let name = whole_name.strip_suffix("_spt").unwrap_or(&whole_name);
    let per_thread = name != whole_name;
    if let Some((number, (name, _))) = (0..).zip(functions::hsa()).find(|(_, it)| it.0 == name) {
        let plan = Plan::new(HipFunction::from_line(number, name));
        return Some(Function { plan, listed: Some(number), per_thread, definition: None });
    }
    let in_hip = functions::hip().find(|function| function.name == name);
    let line = match in_hip {
        Some(function) => as_the_sdk_has_it(sdk, record, function),
        None => {
            let is_it = |line: &&str| line.split(' ').next() == Some(name);
            functions::rccl().find(is_it).unwrap_or(name).to_owned()
        }
    };
    let line: &'static str = line.leak();
    let plan = Plan::new(HipFunction::from_line(functions::number_of_line(line), line));
    let (listed, definition) = (in_hip.map(|it| it.number), Some((line, AtomicU64::new(0))));
    Some(Function { plan, listed, per_thread, definition })
}

/// The function's line, with the SDK's offsets for the arguments that our table has.
fn as_the_sdk_has_it(sdk: &Sdk, record: &Record, function: HipFunction) -> String {
    type Found = Vec<(Vec<u8>, usize)>;
    unsafe extern "C" fn take(
        _: u32,
        _: u32,
        _: u32,
        address: usize,
        _: i32,
        _: *const c_char,
        name: *const c_char,
        _: *const c_char,
        _: i32,
        all: Data,
    ) -> c_int {
        // SAFETY: this is the list below, and the name is a C string.
        unsafe { (*all.cast::<Found>()).push((sys::text(name).to_vec(), address)) };
        0
    }
    let mut found = Found::new();
    if function.arguments().next().is_some() {
        // SAFETY: the record is the one of the running callback, and no pointer is to be followed.
        unsafe {
            (sdk.api.iterate_callback_tracing_kind_operation_args)(
                *record,
                take,
                0,
                (&raw mut found).cast(),
            )
        };
    }
    // The addresses are those of a copy that is gone by now. Only their distances are used.
    let first = found.iter().map(|(_, address)| *address).min().unwrap_or(0);
    let room = super::calls::argument_room(record);
    let mut line = function.name.to_owned();
    for argument in function.arguments() {
        let offset =
            found.iter().find(|(name, _)| name == argument.name.as_bytes()).map(|it| it.1 - first);
        if let Some(offset) = offset.filter(|offset| offset + argument.kind.bytes() <= room) {
            _ = write!(line, " {}:{}@{offset}", argument.name, argument.kind.word());
        }
    }
    line
}
