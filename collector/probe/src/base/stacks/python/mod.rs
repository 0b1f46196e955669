//! The calling thread's Python frames, read without the GIL.
//!
//! That is safe because a thread's frames change only while it runs Python, and it is here instead.
//! Each frame keeps its code alive, and what we read of that never changes.

mod code;
mod interpreter;
mod layouts;
mod lines;
mod reuse;

use rocspan_wire::stacks::{Definition, MAX_FRAMES};

use super::definitions::{Key, Kind, define_stack};
use code::Code;
use interpreter::Interpreter;
use layouts::{CODE_TAG, FIRST_SHIM_OWNER, GENERATOR_OWNER, Layout};

/// A field of one of the interpreter's structures.
///
/// # Safety
/// It must be there, and be of this type.
#[inline(always)]
unsafe fn field<T: Copy>(structure: usize, offset: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { ((structure + offset) as *const T).read() }
}

/// A frame of the calling thread.
#[derive(Clone, Copy)]
struct Frame {
    code: usize,
    /// The offset of its instruction in the bytecode, which is negative before the first.
    offset: i32,
    is_generator: bool,
}

impl Frame {
    /// What tells it from every other place in the program.
    #[inline(always)]
    fn identity(self) -> [u64; 2] {
        let reuses = u64::from(reuse::count(self.code));
        [self.code as u64, reuses << 32 | u64::from(self.offset.cast_unsigned())]
    }
}

/// The frames from one outwards, without those that the interpreter puts between them for itself.
#[derive(Clone)]
struct Frames {
    layout: &'static Layout,
    next: usize,
}

impl Iterator for Frames {
    type Item = Frame;

    #[inline(always)]
    fn next(&mut self) -> Option<Frame> {
        let layout = self.layout;
        while self.next != 0 {
            let frame = self.next;
            // SAFETY: it is a frame of this thread's, with this layout.
            unsafe {
                self.next = field(frame, layout.frame_previous);
                let code = field::<usize>(frame, layout.frame_code) & !CODE_TAG;
                let Some(owner) = layout.frame_owner else {
                    let offset = field::<i32>(frame, layout.frame_position).wrapping_mul(2);
                    return Some(Frame { code, offset, is_generator: false });
                };
                let owner: u8 = field(frame, owner);
                if owner < FIRST_SHIM_OWNER {
                    let instruction: usize = field(frame, layout.frame_position);
                    let offset = instruction.wrapping_sub(code + layout.code_bytes) as i32;
                    return Some(Frame { code, offset, is_generator: owner == GENERATOR_OWNER });
                }
            }
        }
        None
    }
}

pub fn stack() -> Option<u32> {
    let python = Interpreter::get()?;
    let frames = Frames { layout: python.layout, next: python.innermost_frame()? };
    let all = frames.clone().take(MAX_FRAMES + 1);
    let key = all.fold(Key::new(Kind::Stack), |key, frame| key.with(frame.identity()));
    key.id_or(|key| define(key, frames, python))
}

#[cold]
fn define(key: Key, frames: Frames, python: &Interpreter) -> Option<u32> {
    let is_cut = frames.clone().nth(MAX_FRAMES).is_some();
    let ids = frames.take(MAX_FRAMES).filter_map(|frame| {
        if python.is_ending() {
            return Some(None);
        }
        // SAFETY: the frame holds this object.
        let code = unsafe { Code::new(frame.code, python) }?;
        // Python does not show a frame before its function has begun. One of its shims never begins.
        (frame.is_generator || code.has_begun(frame.offset)).then(|| {
            Key::new(Kind::Frame).with(frame.identity()).id_or(|key| {
                let (function, file, line) = (code.name(), code.file(), code.line(frame.offset));
                // What was read as the interpreter ended may have been freed.
                (!python.is_ending()).then_some(())?;
                let (function, file) = (function.as_bytes(), file.as_bytes());
                key.define(Definition::Source { function, file, line })
            })
        })
    });
    define_stack(key, ids, is_cut)
}
