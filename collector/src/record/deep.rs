//! What belongs to a trace and has no place on its clock: thread traces, and files beside it.

use std::sync::LazyLock;

use super::{CounterValue, Text};

/// A file that belongs to the trace. It is listed, and its content is not carried.
#[derive(Clone, Debug, PartialEq)]
pub struct SideFile {
    /// Its name, without its folder.
    pub name: Text,
    /// Its size, where that is known.
    pub bytes: Option<u64>,
    /// What it holds.
    pub content: SideContent,
}

/// What a [`SideFile`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SideContent {
    /// One shader engine's thread trace, not decoded.
    RawThreadTrace {
        /// The dispatch that was traced.
        dispatch_id: u64,
        /// The shader engine.
        engine: u32,
    },
    /// A copy of a code object, which a decoder needs.
    CodeObject {
        /// The code object's ID.
        id: u64,
    },
}

/// Shader cycles since a thread trace began. No recording ties them to its nanoseconds.
pub type Cycles = u64;

/// One event of a decoded thread trace. The events of one [`WaveSite`] come in the order of their
/// cycles, each wave before its instructions.
#[derive(Clone, Debug, PartialEq)]
pub struct ThreadTrace {
    /// The dispatch that was traced, where that is known.
    pub dispatch_id: Option<u64>,
    /// Where on the GPU.
    pub site: WaveSite,
    /// When it began.
    pub cycle: Cycles,
    /// How long it took. Occupancy and counters take no time.
    pub cycles: Cycles,
    /// What it is.
    pub event: WaveEvent,
}

/// Where a wave lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct WaveSite {
    /// The shader engine.
    pub engine: u32,
    /// The compute unit within it; on RDNA, the workgroup processor.
    pub unit: u32,
    /// The SIMD within that. A counter has none, and says 0.
    pub simd: u32,
    /// The SIMD's wave slot. A counter has none, and says 0.
    pub slot: u32,
}

/// The kinds of [`ThreadTrace`].
#[derive(Clone, Debug, PartialEq)]
pub enum WaveEvent {
    /// The life of a wave whose instructions were traced, with its kernel's name.
    Wave(Text),
    /// An instruction of that wave, from the first attempt to issue it.
    Instruction(Instruction),
    /// What that wave was doing: `Idle`, `Executing`, `Wait` or `Stall`.
    State(Text),
    /// Any wave takes its slot. The text is its kernel, as the decoder names it.
    Enter(Text),
    /// Any wave leaves its slot.
    Leave(Text),
    /// A compute unit's counter, since its last reading.
    Counter(CounterValue),
}

/// An instruction that a wave ran.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instruction {
    /// Its text.
    pub text: Text,
    /// Its kind, such as `VALU`.
    pub kind: Text,
    /// How many of its cycles it was stalled for.
    pub stall_cycles: Cycles,
    /// Its source file and line.
    pub source_line: Option<Text>,
    /// The code object's ID, and the instruction's address in it.
    pub location: Option<(u64, u64)>,
}

/// By their numbers in `trace_decoder_types.h`.
const KINDS: [&str; 13] = [
    "NONE", "SMEM", "SALU", "VMEM", "FLAT", "LDS", "VALU", "JUMP", "NEXT", "IMMED", "CONTEXT",
    "MESSAGE", "BVH",
];
const STATES: [&str; 5] = ["Empty", "Idle", "Executing", "Wait", "Stall"];

impl Instruction {
    /// The text of one that could not be disassembled.
    pub const UNKNOWN: &str = "Unknown instruction";

    /// The `kind` that has this number in AMD's decoder.
    pub fn kind_named(number: u64) -> Text {
        static WORDS: LazyLock<Vec<Text>> = LazyLock::new(|| KINDS.map(Text::from).into());
        word(&WORDS, number)
    }
}

impl WaveEvent {
    /// The state that has this number in AMD's decoder.
    pub fn state_named(number: u64) -> Self {
        static WORDS: LazyLock<Vec<Text>> = LazyLock::new(|| STATES.map(Text::from).into());
        Self::State(word(&WORDS, number))
    }
}

/// One that a later decoder has added is shown as its number.
fn word(words: &[Text], number: u64) -> Text {
    words.get(number as usize).cloned().unwrap_or_else(|| number.to_string().as_str().into())
}
