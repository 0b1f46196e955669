//! The tail of a [`StackDefined`](crate::records::StackDefined).
//!
//! Stacks share most of their frames, so a frame is defined once and a stack lists IDs. All
//! definitions of a process are numbered in one row. One refers only to earlier ones in its own
//! ring, while work may name a stack from any ring.

/// Only so many of a stack's frames are kept, from the innermost on.
pub const MAX_FRAMES: usize = 256;
/// The names of functions and source files are cut to so many bytes.
pub const MAX_TEXT: usize = 1024;
/// The probe uses no ID after so many later ones were given out. It defines the thing again.
pub const LIFETIME: u32 = 1 << 16;

const STACK: u8 = 0;
const SOURCE: u8 = 1;
const BINARY: u8 = 2;
const ADDRESS: u8 = 3;

/// What an ID stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Definition<'a> {
    /// The little-endian IDs of its frames, the innermost first. `is_cut` says that it had more.
    Stack { frames: &'a [[u8; 4]], is_cut: bool },
    /// A frame of Python's. A line of 0 is not known.
    Source { function: &'a [u8], file: &'a [u8], line: u32 },
    /// A program or library. It has no stamp if its file is gone.
    Binary { path: &'a [u8], stamp: Option<Stamp> },
    /// A native frame, by the address that the binary's own tables use. Binary 0 is none.
    Address { binary: u32, offset: u64 },
}

/// Tells a file from another that has the same path later, or in another container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    /// Its size, which is not 0.
    pub bytes: u64,
    /// When it was last written, in nanoseconds.
    pub modified: u64,
}

impl Stamp {
    /// `None` for all but a regular file with some content.
    pub fn of(file: &std::fs::Metadata) -> Option<Self> {
        let modified = file.modified().ok()?.duration_since(std::time::UNIX_EPOCH);
        let modified = modified.unwrap_or_default().as_nanos() as u64;
        (file.is_file() && file.len() > 0).then_some(Self { bytes: file.len(), modified })
    }
}

impl<'a> Definition<'a> {
    /// Its bytes in a record.
    pub fn to_tail(self) -> Vec<u8> {
        match self {
            Self::Stack { frames, is_cut } => {
                [&[STACK, is_cut.into()], frames.as_flattened()].concat()
            }
            Self::Source { function, file, line } => {
                let [function, file] = [function, file].map(|it| &it[..it.len().min(MAX_TEXT)]);
                let length = (function.len() as u16).to_le_bytes();
                [&[SOURCE][..], &line.to_le_bytes(), &length, function, file].concat()
            }
            Self::Binary { path, stamp } => {
                let numbers = stamp.map_or([0; 2], |stamp| [stamp.bytes, stamp.modified]);
                [&[BINARY], numbers.map(u64::to_le_bytes).as_flattened(), path].concat()
            }
            Self::Address { binary, offset } => {
                [&[ADDRESS][..], &binary.to_le_bytes(), &offset.to_le_bytes()].concat()
            }
        }
    }

    /// `None` if [`to_tail`](Self::to_tail) cannot have made it.
    pub fn read(mut tail: &'a [u8]) -> Option<Self> {
        fn take<const N: usize>(tail: &mut &[u8]) -> Option<[u8; N]> {
            tail.split_off(..N)?.try_into().ok()
        }
        match take(&mut tail)? {
            [STACK] => {
                let is_cut = take(&mut tail)? != [0];
                let (frames, []) = tail.as_chunks() else { return None };
                (1..=MAX_FRAMES).contains(&frames.len()).then_some(Self::Stack { frames, is_cut })
            }
            [SOURCE] => {
                let line = u32::from_le_bytes(take(&mut tail)?);
                let length = u16::from_le_bytes(take(&mut tail)?);
                let (function, file) = tail.split_at_checked(length.into())?;
                let fits = function.len().max(file.len()) <= MAX_TEXT;
                fits.then_some(Self::Source { function, file, line })
            }
            [BINARY] => {
                const PATH_MAX: usize = 4096;
                let [bytes, modified] =
                    [take(&mut tail)?, take(&mut tail)?].map(u64::from_le_bytes);
                let stamp = (bytes != 0).then_some(Stamp { bytes, modified });
                (tail.len() <= PATH_MAX).then_some(Self::Binary { path: tail, stamp })
            }
            [ADDRESS] => Some(Self::Address {
                binary: u32::from_le_bytes(take(&mut tail)?),
                offset: u64::from_le_bytes(take(&mut tail)?),
            }),
            _ => None,
        }
    }
}
