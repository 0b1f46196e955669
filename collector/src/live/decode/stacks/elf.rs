//! Reads a binary's symbols and DWARF.
//!
//! They are copied and not mapped, so a file that is rewritten meanwhile cannot kill us.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gimli::{Dwarf, EndianArcSlice, LittleEndian, SectionId};
use object::read::elf::ElfFile64;
use object::{
    CompressedFileRange, CompressionFormat, Object, ObjectKind, ObjectSection, ObjectSymbol,
    ReadCache, SymbolKind,
};

use super::files::Root;

/// Where distributions install separate debug information.
const DEBUG_FOLDER: &str = "/usr/lib/debug";
/// Only so many functions that are inlined into one another are looked at.
const MAX_INLINED: usize = 256;
/// What names and lines are in. The rest of DWARF describes variables.
const SECTIONS: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

type Elf<'a> = ElfFile64<'a, object::LittleEndian, &'a ReadCache<&'a File>>;
type Lines = addr2line::Context<EndianArcSlice<LittleEndian>>;

/// What is known of one frame at an address.
#[derive(Default)]
pub struct Place {
    /// It may be mangled.
    pub symbol: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub struct Tables {
    /// Each function's start, size, and the place of its name in `names`. They are in order.
    functions: Vec<(u64, u64, u32)>,
    names: Vec<u8>,
    lines: Option<Lines>,
    /// Why the file's debug information is not used, if it has some.
    pub lacks_lines: Option<&'static str>,
    pub bytes: u64,
}

impl Tables {
    /// Of the binary at this path. They take about `room` bytes at most.
    pub fn read(file: &File, path: &Path, root: &Root, room: u64) -> Option<Self> {
        let cache = ReadCache::new(file);
        let elf = parse(&cache)?;
        let separate = (!has_dwarf(&elf)).then(|| separate_debug_file(&elf, path, root)).flatten();
        let from_separate = |file| Self::of(&parse(&ReadCache::new(file))?, file, room);
        separate.as_ref().and_then(from_separate).or_else(|| Self::of(&elf, file, room))
    }

    fn of(elf: &Elf, file: &File, room: u64) -> Option<Self> {
        let (table, symbols) = match elf.elf_symbol_table().is_empty() {
            false => (elf.elf_symbol_table(), elf.symbols()),
            true => (elf.elf_dynamic_symbol_table(), elf.dynamic_symbols()),
        };
        let mut functions: Vec<_> = symbols
            .filter(|it| it.kind() == SymbolKind::Text && !it.is_undefined() && it.size() > 0)
            .map(|it| (it.address(), it.size(), it.elf_symbol().st_name.get(object::LittleEndian)))
            .collect();
        functions.sort_unstable();
        let mut left = room.checked_sub(size_of_val(&*functions) as u64)?;
        let names = match elf.section_by_index(table.string_section()) {
            Ok(section) => content(file, section.compressed_file_range().ok()?, &mut left)?,
            Err(_) => Vec::new(),
        };
        let (lines, lacks_lines) = match has_dwarf(elf).then(|| lines(elf, file, &mut left)) {
            Some(Err(why)) => (None, Some(why)),
            lines => (lines.and_then(Result::ok), None),
        };
        Some(Self { functions, names, lines, lacks_lines, bytes: room - left })
    }

    /// The innermost first. All but the last were inlined.
    pub fn places(&self, address: u64) -> Vec<Place> {
        let mut places = Vec::new();
        let frames = self.lines.as_ref().map(|lines| lines.find_frames(address).skip_all_loads());
        if let Some(Ok(mut frames)) = frames {
            while let (Ok(Some(frame)), ..MAX_INLINED) = (frames.next(), places.len()) {
                let location = frame.location.as_ref();
                places.push(Place {
                    symbol: frame.function.and_then(|it| Some(it.raw_name().ok()?.into_owned())),
                    file: location.and_then(|it| it.file).map(String::from),
                    line: location.and_then(|it| it.line).filter(|&line| line != 0),
                });
            }
        }
        let mut outermost = places.pop().unwrap_or_default();
        // DWARF may have only the bare name of a function, and the symbol has its scope too.
        let is_mangled = |name: &String| name.starts_with("_Z");
        if !outermost.symbol.as_ref().is_some_and(is_mangled) {
            let symbol =
                self.symbol(address).filter(|it| outermost.symbol.is_none() || is_mangled(it));
            outermost.symbol = symbol.or(outermost.symbol);
        }
        places.push(outermost);
        places
    }

    /// In a stripped library the symbol before an address is seldom its own, so the size counts.
    fn symbol(&self, address: u64) -> Option<String> {
        let before = &self.functions[..self.functions.partition_point(|it| it.0 <= address)];
        let &(_, _, name) = before.last().filter(|(start, size, _)| address - start < *size)?;
        let name = CStr::from_bytes_until_nul(self.names.get(name as usize..)?).ok()?;
        (!name.is_empty()).then(|| name.to_string_lossy().into())
    }
}

fn parse<'a>(cache: &'a ReadCache<&'a File>) -> Option<Elf<'a>> {
    let elf = Elf::parse(cache).ok()?;
    matches!(elf.kind(), ObjectKind::Executable | ObjectKind::Dynamic).then_some(elf)
}

fn has_dwarf(elf: &Elf) -> bool {
    elf.section_by_name(SectionId::DebugLine.name()).is_some()
}

fn lines(elf: &Elf, file: &File, left: &mut u64) -> Result<Lines, &'static str> {
    const DAMAGED: &str = "its debug information cannot be read";
    let range = |id: SectionId| {
        let section = elf.section_by_name(id.name()).filter(|_| SECTIONS.contains(&id))?;
        section.compressed_file_range().ok()
    };
    let sizes = SECTIONS.into_iter().filter_map(range).map(|range| range.uncompressed_size);
    if sizes.fold(0, u64::saturating_add) > *left {
        return Err("its debug information is too large");
    }
    let dwarf = Dwarf::load(|id| {
        let bytes = range(id).map_or(Some(Vec::new()), |range| content(file, range, left));
        bytes.map(|bytes| EndianArcSlice::new(bytes.into(), LittleEndian)).ok_or(DAMAGED)
    })?;
    Lines::from_dwarf(dwarf).map_err(|_| DAMAGED)
}

/// A section, unpacked. Its size is taken from `left`.
fn content(mut file: &File, range: CompressedFileRange, left: &mut u64) -> Option<Vec<u8>> {
    let size = range.uncompressed_size;
    *left = left.checked_sub(size)?;
    file.seek(SeekFrom::Start(range.offset)).ok()?;
    let stored = BufReader::new(file.take(range.compressed_size));
    let unpacked: Box<dyn Read> = match range.format {
        CompressionFormat::None => Box::new(stored),
        CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(stored)),
        CompressionFormat::Zstandard => {
            Box::new(ruzstd::decoding::StreamingDecoder::new(stored).ok()?)
        }
        _ => return None,
    };
    let mut bytes = Vec::new();
    (unpacked.take(size).read_to_end(&mut bytes).ok()? as u64 == size).then_some(bytes)
}

/// Looks where GDB does. The file must have the binary's build ID.
fn separate_debug_file(elf: &Elf, path: &Path, root: &Root) -> Option<File> {
    let id = elf.build_id().ok()??;
    let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (first, rest) = hex.split_at_checked(2)?;
    let mut paths = vec![PathBuf::from(format!("{DEBUG_FOLDER}/.build-id/{first}/{rest}.debug"))];
    if let Ok(Some((link, _))) = elf.gnu_debuglink() {
        let (folder, name) = (path.parent()?, Path::new(OsStr::from_bytes(link)).file_name()?);
        let installed = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").ok()?);
        paths.extend([folder, &folder.join(".debug"), &installed].map(|it| it.join(name)));
    }
    paths.iter().filter_map(|path| root.open(path)).find(|file| {
        parse(&ReadCache::new(file))
            .is_some_and(|it| it.build_id() == Ok(Some(id)) && has_dwarf(&it))
    })
}
