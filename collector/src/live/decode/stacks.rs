//! The stacks that a process has defined.

mod binaries;
mod elf;
mod files;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;

pub use binaries::Binaries;
use binaries::Binary;
use foldhash::HashMap;
use rocspan_wire::stacks::{Definition, LIFETIME, MAX_FRAMES};

use super::Shared;
use crate::record::{Frame, Stack};

/// The probe still uses the newest half. The rest is for work that was launched and has not ended.
const MAX_DEFINITIONS: usize = 2 * LIFETIME as usize;
const MAX_BYTES: usize = 128 << 20;
/// The outermost frame of a stack that had too many.
const CUT: &str = "(outer frames left out)";

enum Defined {
    Stack(Stack),
    /// The innermost first. There are several where functions were inlined.
    Frames(Vec<Arc<Frame>>),
    Binary(Binary),
}

#[derive(Default)]
pub struct Stacks {
    defined: HashMap<u32, Defined>,
    /// The IDs with their bytes, the oldest first.
    order: VecDeque<(u32, usize)>,
    bytes: usize,
}

impl Stacks {
    /// Takes a `StackDefined` of the process with this ID.
    pub fn define(&mut self, id: u32, tail: &[u8], pid: u32, shared: &mut Shared) {
        let Some(defined) = Definition::read(tail).and_then(|it| self.resolve(it, pid, shared))
        else {
            return;
        };
        let bytes = match &defined {
            Defined::Stack(stack) => size_of_val(stack.frames()),
            Defined::Frames(frames) => frames.iter().map(|frame| frame.bytes()).sum(),
            Defined::Binary(_) => tail.len(),
        };
        self.defined.insert(id, defined);
        self.order.push_back((id, bytes));
        self.bytes += bytes;
        if self.bytes > MAX_BYTES {
            let note = format!("process {pid} has too many different stacks, so some are left out");
            shared.notes.add(&note);
        }
        while (self.order.len() > MAX_DEFINITIONS || self.bytes > MAX_BYTES)
            && let Some((oldest, bytes)) = self.order.pop_front()
        {
            self.defined.remove(&oldest);
            self.bytes -= bytes;
        }
    }

    #[inline]
    pub fn get(&self, id: u32) -> Option<Stack> {
        if let Defined::Stack(stack) = self.defined.get(&id)? { Some(stack.clone()) } else { None }
    }

    /// `None` if it refers to what is not defined. A stack with a hole would be a wrong one.
    fn resolve(&self, definition: Definition, pid: u32, shared: &mut Shared) -> Option<Defined> {
        Some(match definition {
            Definition::Stack { frames: ids, is_cut } => {
                let mut all = Vec::new();
                for id in ids {
                    let Defined::Frames(frames) = self.defined.get(&u32::from_le_bytes(*id))?
                    else {
                        return None;
                    };
                    all.extend_from_slice(frames);
                }
                if is_cut || all.len() > MAX_FRAMES {
                    all.truncate(MAX_FRAMES);
                    all.push(Frame::named(shared.texts.small.intern(CUT)).into());
                }
                // Work keeps its stack's frames for longer than they stay defined.
                let bytes = all.iter().map(|frame| frame.bytes()).sum();
                Defined::Stack(shared.texts.held.admit(all.into_iter().rev().collect(), bytes)?)
            }
            Definition::Source { function, file, line } => {
                let frame = Frame::in_source(shared.text(function), shared.text(file), line);
                Defined::Frames(vec![frame.into()])
            }
            Definition::Binary { path, stamp } => Defined::Binary(Binary::new(path, stamp)),
            Definition::Address { binary: 0, offset } => {
                Defined::Frames(vec![Frame::named(format!("{offset:#x}").as_str().into()).into()])
            }
            Definition::Address { binary, offset } => {
                let Defined::Binary(binary) = self.defined.get(&binary)? else { return None };
                let Shared { binaries, texts, notes, .. } = shared;
                Defined::Frames(binaries.frames(binary, offset, pid, &mut texts.small, notes))
            }
        })
    }
}
