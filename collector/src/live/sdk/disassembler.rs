//! The text of instructions, from the `llvm-objdump` of the user's ROCm.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Install;
use crate::cache::Cache;
use crate::record::Text;

/// How much code is read at a time. A library's whole code object would take minutes.
const WINDOW: u64 = 64 << 10;
/// How many instructions of one code object are remembered.
const MAX_CACHED: usize = 1 << 18;

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub text: Text,
    pub bytes: u64,
    /// Its source file and line.
    pub source: Option<Text>,
    pub function: Text,
}

/// ROCm's own, or else any on the `PATH`.
pub fn find(install: Option<&Install>) -> Option<PathBuf> {
    let in_rocm =
        install.into_iter().flat_map(|sdk| ["../llvm", "llvm"].map(|it| sdk.folder().join(it)));
    let mut programs = in_rocm.map(|llvm| llvm.join("bin/llvm-objdump"));
    programs.find(|path| path.is_file()).or_else(|| which::which("llvm-objdump").ok())
}

/// A code object that was saved to a file.
pub struct Listing {
    file: PathBuf,
    /// By address. `None` where the disassembler found no instruction.
    lines: Cache<u64, Option<Line>, MAX_CACHED>,
    /// The disassembler could not read the file, so it is not run again.
    unreadable: bool,
}

impl Listing {
    pub fn new(file: PathBuf) -> Self {
        Self { file, lines: Cache::default(), unreadable: false }
    }

    /// `address` must be where an instruction starts, as a program counter's value is.
    pub fn line(&mut self, address: u64, disassembler: &Path) -> Option<&Line> {
        if self.lines.get(&address).is_none() && !self.unreadable {
            let listed = Command::new(disassembler)
                .args(["--disassemble", "--demangle", "--line-numbers"])
                .arg(format!("--start-address={address}"))
                .arg(format!("--stop-address={}", address.saturating_add(WINDOW)))
                .arg(&self.file)
                .stdin(Stdio::null())
                .output();
            let listed = listed.ok().filter(|output| output.status.success());
            self.unreadable = listed.is_none();
            let text = String::from_utf8_lossy(&listed?.stdout).into_owned();
            let mut wanted = None;
            for (at, line) in parse(&text) {
                if at == address {
                    wanted = Some(line);
                } else {
                    self.lines.entry(at).insert_entry(Some(line));
                }
            }
            // Last, since the cache may have been cleared on the way.
            self.lines.entry(address).insert_entry(wanted);
        }
        self.lines.get(&address)?.as_ref()
    }
}

fn parse(listing: &str) -> impl Iterator<Item = (u64, Line)> {
    let (mut function, mut source) = (Text::default(), None);
    listing.lines().filter_map(move |row| {
        if let Some(comment) = row.strip_prefix("; ") {
            let is_place =
                comment.rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok());
            source = is_place.then(|| comment.into()).or(source.take());
        } else if let Some((_, name)) = row.strip_suffix(">:").and_then(|row| row.split_once(" <"))
        {
            (function, source) = (name.into(), None);
        }
        let (text, encoding) = row.strip_prefix('\t')?.split_once("//")?;
        let (address, words) = encoding.split_once(':')?;
        let is_word = |word: &&str| word.len() == 8 && u32::from_str_radix(word, 16).is_ok();
        let bytes = 4 * words.split_whitespace().take_while(is_word).count() as u64;
        let line = Line {
            text: text.trim().into(),
            bytes,
            source: source.clone(),
            function: function.clone(),
        };
        Some((u64::from_str_radix(address.trim(), 16).ok()?, line))
    })
}
