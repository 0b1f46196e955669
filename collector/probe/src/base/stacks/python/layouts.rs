//! Where CPython keeps what we read, in its usual builds for x86-64.
//!
//! `test_stacks_layouts.py` checks every number here against each version's headers.

pub const OBJECT_TYPE: usize = 8;
/// Of a `str` in characters, and of a `bytes`.
pub const OBJECT_LENGTH: usize = 16;
pub const TYPE_BYTES: usize = 32;
pub const TYPE_DESTRUCTOR: usize = 48;
pub const BYTES_CONTENT: usize = 32;
pub const TEXT_STATE: usize = 32;
/// Bits of that state. The first are the bytes of a character.
pub const TEXT_WIDTH: u8 = 28;
pub const TEXT_IS_COMPACT: u8 = 32;
pub const TEXT_IS_ASCII: u8 = 64;
/// From 3.14 on, a frame may set this bit in the address of its code.
pub const CODE_TAG: usize = 1;
pub const GENERATOR_OWNER: u8 = 1;
/// Frames with this owner or a later one stand for calls from C.
pub const FIRST_SHIM_OWNER: u8 = 3;

/// The numbers are offsets, but for those named `bytes`.
pub struct Layout {
    pub minor: u32,
    /// In a thread's state: its innermost frame, or the `_PyCFrame` that has that.
    pub state_frame: usize,
    pub c_frame_frame: Option<usize>,
    pub frame_previous: usize,
    pub frame_code: usize,
    /// The address of its instruction or, where frames have no owner, the number of that.
    pub frame_position: usize,
    pub frame_owner: Option<usize>,
    /// Where frames have an owner, the bytecode follows.
    pub code_bytes: usize,
    pub code_name: usize,
    pub code_file: usize,
    pub code_first_line: usize,
    pub code_line_table: usize,
    pub code_first_traceable: Option<usize>,
    /// The characters follow.
    pub ascii_bytes: usize,
    /// The characters follow, or their address does.
    pub text_bytes: usize,
    /// Where `_PyRuntime` itself states `state_frame` and the four offsets in a frame.
    pub stated_at: Option<[usize; 5]>,
}

pub static LAYOUTS: [Layout; 5] = [
    Layout {
        minor: 10,
        state_frame: 24,
        c_frame_frame: None,
        frame_previous: 24,
        frame_code: 32,
        frame_position: 96,
        frame_owner: None,
        code_bytes: 176,
        code_name: 112,
        code_file: 104,
        code_first_line: 40,
        code_line_table: 120,
        code_first_traceable: None,
        ascii_bytes: 48,
        text_bytes: 72,
        stated_at: None,
    },
    Layout {
        minor: 11,
        state_frame: 56,
        c_frame_frame: Some(8),
        frame_previous: 48,
        frame_code: 32,
        frame_position: 56,
        frame_owner: Some(69),
        code_bytes: 184,
        code_name: 128,
        code_file: 112,
        code_first_line: 72,
        code_line_table: 136,
        code_first_traceable: Some(168),
        ascii_bytes: 48,
        text_bytes: 72,
        stated_at: None,
    },
    Layout {
        minor: 12,
        state_frame: 56,
        c_frame_frame: Some(0),
        frame_previous: 8,
        frame_code: 0,
        frame_position: 56,
        frame_owner: Some(70),
        code_bytes: 192,
        code_name: 128,
        code_file: 112,
        code_first_line: 68,
        code_line_table: 136,
        code_first_traceable: Some(176),
        ascii_bytes: 40,
        text_bytes: 56,
        stated_at: None,
    },
    Layout {
        minor: 13,
        state_frame: 72,
        c_frame_frame: None,
        frame_previous: 8,
        frame_code: 0,
        frame_position: 56,
        frame_owner: Some(70),
        code_bytes: 200,
        code_name: 128,
        code_file: 112,
        code_first_line: 68,
        code_line_table: 136,
        code_first_traceable: Some(184),
        ascii_bytes: 40,
        text_bytes: 56,
        stated_at: Some([184, 232, 240, 248, 264]),
    },
    Layout {
        minor: 14,
        state_frame: 72,
        c_frame_frame: None,
        frame_previous: 8,
        frame_code: 0,
        frame_position: 56,
        frame_owner: Some(74),
        code_bytes: 208,
        code_name: 128,
        code_file: 112,
        code_first_line: 68,
        code_line_table: 136,
        code_first_traceable: Some(192),
        ascii_bytes: 40,
        text_bytes: 56,
        stated_at: Some([208, 256, 264, 272, 288]),
    },
];
