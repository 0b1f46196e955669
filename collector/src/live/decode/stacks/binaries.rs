//! Gives native frames their names and lines. All processes share what was read of a file.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use cpp_demangle::{DemangleOptions, Symbol};
use foldhash::HashMap;
use rocspan_wire::stacks::{MAX_TEXT, Stamp};

use super::elf::{Place, Tables};
use super::files::Root;
use crate::live::decode::held::cut;
use crate::live::decode::notes::Notes;
use crate::record::{CodeAddress, Frame, Interner, Text};

/// The tables of all files together. A file whose lines do not fit has only its functions' names.
const MAX_BYTES: u64 = 2 << 30;
/// With so many files, or with hardly any room left, all are forgotten and read again as needed.
const MAX_FILES: usize = 4096;
const MIN_ROOM: u64 = 64 << 20;
/// Files that cannot be read are named only while there are fewer notes than this.
const MAX_NOTES: usize = 32;

/// A program or library that a process has loaded.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Binary {
    path: PathBuf,
    name: Text,
    stamp: Option<Stamp>,
}

impl Binary {
    pub fn new(path: &[u8], stamp: Option<Stamp>) -> Self {
        let name = Text::from(&*String::from_utf8_lossy(path));
        Self { path: OsStr::from_bytes(path).into(), name, stamp }
    }

    /// The process's root is gone once it has ended. Outside a container it is ours.
    fn read(&self, pid: u32, room: u64) -> Result<Tables, &'static str> {
        let stamp = self.stamp.ok_or("its file is gone")?;
        let open = |root: Root| {
            let file = root.open(&self.path)?;
            (Stamp::of(&file.metadata().ok()?) == Some(stamp)).then_some((root, file))
        };
        let (root, file) = [Root::of(pid), Root::ours()]
            .into_iter()
            .find_map(open)
            .ok_or("its file has changed, is gone, or may not be read")?;
        Tables::read(&file, &self.path, &root, room).ok_or("its symbols cannot be read")
    }
}

pub struct Binaries {
    /// The paths are a process's word, so only a session that has asked for them opens any.
    opens_files: bool,
    tables: HashMap<Binary, Option<Tables>>,
    bytes: u64,
}

impl Binaries {
    pub fn new(opens_files: bool) -> Self {
        Self { opens_files, tables: HashMap::default(), bytes: 0 }
    }

    /// The frames at this address, the innermost first. There is always one.
    pub fn frames(
        &mut self,
        binary: &Binary,
        offset: u64,
        pid: u32,
        texts: &mut Interner,
        notes: &mut Notes,
    ) -> Vec<Arc<Frame>> {
        let tables = self.tables(binary, pid, notes);
        let places = tables.map_or_else(|| vec![Place::default()], |tables| tables.places(offset));
        let by_address =
            || format!("{}+{offset:#x}", binary.name.rsplit('/').next().unwrap_or_default());
        let frame = |Place { symbol, file, line }| Frame {
            function: texts.intern(&symbol.map_or_else(by_address, |it| function_name(&it))),
            file: file.map(|file| texts.intern(cut(&file, MAX_TEXT))),
            line,
            address: Some(CodeAddress { binary: binary.name.clone(), offset }),
        };
        places.into_iter().map(frame).map(Arc::new).collect()
    }

    fn tables(&mut self, binary: &Binary, pid: u32, notes: &mut Notes) -> Option<&Tables> {
        if self.opens_files && !self.tables.contains_key(binary) {
            if self.tables.len() >= MAX_FILES || self.bytes + MIN_ROOM > MAX_BYTES {
                *self = Self::new(self.opens_files);
            }
            let tables = binary.read(pid, MAX_BYTES - self.bytes);
            let lack = match &tables {
                Ok(tables) => tables.lacks_lines.map(|why| ("lines", why)),
                Err(why) => Some(("names", *why)),
            };
            if let Some((what, why)) = lack.filter(|_| notes.len() < MAX_NOTES) {
                notes.add(&format!("the frames of {:?} have no {what}: {why}", binary.name));
            }
            self.bytes += tables.as_ref().map_or(0, |tables| tables.bytes);
            self.tables.insert(binary.clone(), tables.ok());
        }
        self.tables.get(binary)?.as_ref()
    }
}

/// Demangled, without return type and parameters.
pub fn function_name(symbol: &str) -> String {
    /// Stops the demangler, whose output can be exponentially longer than its input.
    struct Limited(String);
    impl fmt::Write for Limited {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += cut(text, MAX_TEXT - self.0.len());
            if self.0.len() < MAX_TEXT { Ok(()) } else { Err(fmt::Error) }
        }
    }
    // The demangler also takes bare type codes, and would call a function named `f` a `float`.
    if let Some(parsed) = symbol.starts_with("_Z").then(|| Symbol::new(symbol).ok()).flatten() {
        let options = DemangleOptions::new().no_params().no_return_type();
        let mut name = Limited(String::new());
        if parsed.structured_demangle(&mut name, &options).is_ok() || name.0.len() == MAX_TEXT {
            return name.0;
        }
    }
    cut(symbol, MAX_TEXT).into()
}
