//! Reads a code object's names and lines.

use rocspan_wire::stacks::MAX_TEXT;

use super::interpreter::Interpreter;
use super::layouts::{
    BYTES_CONTENT, Layout, OBJECT_LENGTH, OBJECT_TYPE, TEXT_IS_ASCII, TEXT_IS_COMPACT, TEXT_STATE,
    TEXT_WIDTH,
};
use super::{field, lines};
use crate::base::sys;

/// A code object that is alive.
pub struct Code {
    address: usize,
    layout: &'static Layout,
}

impl Code {
    /// `None` if the object is of another type, as it may be in a frame that an extension made.
    ///
    /// # Safety
    /// The object must outlive the result.
    pub unsafe fn new(address: usize, python: &Interpreter) -> Option<Self> {
        // SAFETY: every object has a type.
        let is_code =
            address != 0 && unsafe { field::<usize>(address, OBJECT_TYPE) } == python.code_type;
        is_code.then_some(Self { address, layout: python.layout })
    }

    /// Whether the instruction at this offset is past the function's set-up.
    pub fn has_begun(&self, offset: i32) -> bool {
        // SAFETY: it is an `int`, which counts instructions of two bytes.
        let first = |at| i64::from(unsafe { field::<i32>(self.address, at) }) * 2;
        self.layout.code_first_traceable.is_none_or(|at| i64::from(offset) >= first(at))
    }

    pub fn name(&self) -> String {
        self.text(self.layout.code_name)
    }

    pub fn file(&self) -> String {
        self.text(self.layout.code_file)
    }

    /// 0 if the instruction has none.
    pub fn line(&self, offset: i32) -> u32 {
        // SAFETY: these are an `int` and a `bytes`.
        let (first, table) = unsafe {
            let bytes: usize = field(self.address, self.layout.code_line_table);
            let table =
                sys::slice((bytes + BYTES_CONTENT) as *const u8, field(bytes, OBJECT_LENGTH));
            (field::<i32>(self.address, self.layout.code_first_line), table)
        };
        let find = if self.layout.minor == 10 { lines::in_pairs } else { lines::in_locations };
        let step = usize::try_from(offset).map_or(Some(0), |offset| find(table, offset));
        step.and_then(|step| first.checked_add(step)?.try_into().ok()).unwrap_or(0)
    }

    /// The `str` at this offset. A lone surrogate, which stands for a byte of a path that is not
    /// UTF-8, is replaced.
    fn text(&self, offset: usize) -> String {
        // SAFETY: it is a `str`, which has as many characters as it says, of the width that it says.
        unsafe {
            let text: usize = field(self.address, offset);
            let state: u8 = field(text, TEXT_STATE);
            let start = match (state & TEXT_IS_COMPACT != 0, state & TEXT_IS_ASCII != 0) {
                (true, true) => text + self.layout.ascii_bytes,
                (true, false) => text + self.layout.text_bytes,
                (false, _) => field(text, self.layout.text_bytes),
            };
            let character = |index: usize| match (state & TEXT_WIDTH) >> TEXT_WIDTH.trailing_zeros()
            {
                1 => char::from_u32(field::<u8>(start, index).into()),
                2 => char::from_u32(field::<u16>(start, 2 * index).into()),
                4 => char::from_u32(field(start, 4 * index)),
                _ => None,
            };
            (0..field::<usize>(text, OBJECT_LENGTH).min(MAX_TEXT))
                .map(|index| character(index).unwrap_or(char::REPLACEMENT_CHARACTER))
                .collect()
        }
    }
}
