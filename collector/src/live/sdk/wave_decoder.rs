//! Bindings to AMD's thread-trace decoder, which is loaded only where it is installed.

use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use libloading::Library;

use crate::live::libraries::library_in;

const SUCCESS: u32 = 0;
const OUT_OF_ROOM: u32 = 2;
const NO_SUCH_INSTRUCTION: u32 = 3;
const OCCUPANCY: u32 = 1;
const WAVE: u32 = 3;
const INFO: u32 = 4;

/// `rocprofiler_thread_trace_decoder_pc_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Pc {
    pub address: u64,
    pub code_object: u64,
}

/// `rocprofiler_thread_trace_decoder_occupancy_t`.
#[repr(C)]
pub struct Occupancy {
    pub pc: Pc,
    pub time: u64,
    reserved: u8,
    /// The compute unit, the SIMD and the slot.
    pub site: [u8; 3],
    /// The lowest bit is set if the wave starts.
    pub flags: u32,
}

/// `rocprofiler_thread_trace_decoder_inst_t`.
#[repr(C)]
pub struct Step {
    /// The kind in the lowest byte, and the stall above it.
    pub kind_and_stall: u32,
    pub duration: i32,
    pub time: i64,
    pub pc: Pc,
}

/// `rocprofiler_thread_trace_decoder_wave_t`.
#[repr(C)]
struct RawWave {
    site: [u8; 3],
    contexts: u8,
    reserved: [u32; 3],
    times: [i64; 2],
    state_count: usize,
    step_count: usize,
    states: *const [i32; 2],
    steps: *const Step,
}

pub enum Decoded<'a> {
    Occupancy(&'a Occupancy),
    /// `states` are kinds with their durations.
    Wave {
        site: [u8; 3],
        times: [i64; 2],
        states: &'a [[i32; 2]],
        steps: &'a [Step],
    },
    /// Something is wrong with the data.
    Warning(String),
}

/// Takes what the decoder finds, and tells it what the code is.
pub trait Visitor {
    fn visit(&mut self, visit: Decoded<'_>);
    /// An instruction's text and size.
    fn instruction(&mut self, pc: Pc) -> Option<(crate::record::Text, u64)>;
}

struct ParseState<'a> {
    data: Vec<u8>,
    given: bool,
    visitor: &'a mut dyn Visitor,
    info_text: ToText,
}

type GiveData = extern "C" fn(&mut *mut u8, &mut u64, &mut ParseState<'_>) -> u64;
type TakeRecords = unsafe extern "C" fn(u32, *const u8, usize, &mut ParseState<'_>) -> u32;
type GiveCode = unsafe extern "C" fn(*mut u8, &mut u64, &mut usize, Pc, &mut ParseState<'_>) -> u32;
type Parse = unsafe extern "C" fn(GiveData, TakeRecords, GiveCode, &mut ParseState<'_>) -> u32;
type ToText = unsafe extern "C" fn(u32) -> *const c_char;

pub struct WaveDecoder {
    parse: Parse,
    info_text: ToText,
    status_text: ToText,
    _library: Library,
}

impl WaveDecoder {
    pub const LIBRARY: &str = "librocprof-trace-decoder.so";

    /// From `folder`, or else from wherever the loader finds it.
    pub fn load(folder: Option<&Path>) -> Option<Self> {
        let beside = folder.and_then(|folder| library_in(folder, Self::LIBRARY));
        // SAFETY: it is AMD's library, whose functions have these types in `rocprof_trace_decoder.h`.
        unsafe {
            let library = Library::new(beside.unwrap_or(Self::LIBRARY.into()).as_os_str()).ok()?;
            Some(Self {
                parse: *library.get(b"rocprof_trace_decoder_parse_data").ok()?,
                info_text: *library.get(b"rocprof_trace_decoder_get_info_string").ok()?,
                status_text: *library.get(b"rocprof_trace_decoder_get_status_string").ok()?,
                _library: library,
            })
        }
    }

    /// Decodes one shader engine's data.
    pub fn parse(&self, data: Vec<u8>, visitor: &mut dyn Visitor) {
        let mut state = ParseState { data, given: false, visitor, info_text: self.info_text };
        // SAFETY: the callbacks have the header's types, and `state` outlives the call.
        match unsafe { (self.parse)(give_data, take_records, give_code, &mut state) } {
            SUCCESS => {}
            status => visitor.visit(warning(self.status_text, status)),
        }
    }
}

fn warning(to_text: ToText, number: u32) -> Decoded<'static> {
    // SAFETY: it gives a static string, or null.
    let text = unsafe { to_text(number).as_ref().map(|text| CStr::from_ptr(text)) };
    Decoded::Warning(
        text.map_or_else(|| format!("the decoder says {number}"), |it| it.to_string_lossy().into()),
    )
}

/// Gives all the data at the first call. The decoder calls again until it gets 0 bytes.
extern "C" fn give_data(data: &mut *mut u8, bytes: &mut u64, state: &mut ParseState<'_>) -> u64 {
    let given = std::mem::replace(&mut state.given, true);
    (*data, *bytes) = (state.data.as_mut_ptr(), if given { 0 } else { state.data.len() as u64 });
    *bytes
}

/// # Safety
/// `start` must be null, or point to `count` items that outlive the result.
unsafe fn slice<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller promises `count` valid items at `start`.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}

unsafe extern "C" fn take_records(
    kind: u32,
    records: *const u8,
    count: usize,
    state: &mut ParseState<'_>,
) -> u32 {
    // SAFETY: the decoder passes `count` records of the kind that it names.
    let take = || unsafe {
        let mut visit = |visit| state.visitor.visit(visit);
        match kind {
            OCCUPANCY => {
                slice(records.cast(), count).iter().map(Decoded::Occupancy).for_each(visit)
            }
            INFO => slice(records.cast(), count)
                .iter()
                .for_each(|it| visit(warning(state.info_text, *it))),
            WAVE => slice(records.cast::<RawWave>(), count).iter().for_each(|wave| {
                let (states, steps) =
                    (slice(wave.states, wave.state_count), slice(wave.steps, wave.step_count));
                visit(Decoded::Wave { site: wave.site, times: wave.times, states, steps });
            }),
            _ => {}
        }
    };
    catch_unwind(AssertUnwindSafe(take)).map_or(OUT_OF_ROOM, |()| SUCCESS)
}

unsafe extern "C" fn give_code(
    to: *mut u8,
    bytes: &mut u64,
    room: &mut usize,
    pc: Pc,
    state: &mut ParseState<'_>,
) -> u32 {
    let Ok(Some((text, size))) = catch_unwind(AssertUnwindSafe(|| state.visitor.instruction(pc)))
    else {
        return NO_SUCH_INSTRUCTION;
    };
    if std::mem::replace(room, text.len()) < text.len() {
        return OUT_OF_ROOM;
    }
    // SAFETY: the decoder gave `room` as the size of `to`, and the text fits.
    unsafe { to.copy_from_nonoverlapping(text.as_ptr(), text.len()) };
    *bytes = size;
    SUCCESS
}
