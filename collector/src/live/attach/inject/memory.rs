//! Another process's memory, and the C library in it.
//!
//! Symbols are read from memory, since the file may have been replaced by an upgrade long ago.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::live::process::{Mapping, Process};

/// Before glibc 2.34, these were three libraries.
pub const LIBC: [&str; 6] =
    ["libc.so", "libc-2.", "libpthread.so", "libpthread-2.", "libdl.so", "libdl-2."];
/// `mov rax, 15; syscall`, to which signal handlers return.
const SIGRETURN: &[u8] = &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

const PT_DYNAMIC: u32 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const STT_FUNC: u8 = 2;
/// Far more than a real library has of dynamic entries, or of symbols with one hash.
const MAX_ENTRIES: u64 = 256;

pub struct Memory(File);

/// Addresses in the process.
pub struct Libc {
    pub sigreturn: u64,
    pub mmap: u64,
    /// Those of [`super::stub::FUNCTIONS`].
    pub for_stub: Vec<u64>,
}

impl Memory {
    pub fn open(process: Process) -> io::Result<Self> {
        File::options().read(true).write(true).open(process.path("mem")).map(Self)
    }

    pub fn read(&self, address: u64, bytes: u64) -> io::Result<Vec<u8>> {
        let mut content = vec![0; bytes as usize];
        self.0.read_exact_at(&mut content, address).map(|()| content)
    }

    /// This writes to code too, as a debugger does.
    pub fn write(&self, address: u64, content: &[u8]) -> io::Result<()> {
        self.0.write_all_at(content, address)
    }

    pub fn libc(&self, maps: &[Mapping]) -> Option<Libc> {
        let parts = || maps.iter().filter(|mapping| mapping.is_of(&LIBC));
        let sigreturn = parts().filter(|part| part.is_code).find_map(|part| {
            let code =
                self.read(part.addresses.start, part.addresses.end - part.addresses.start).ok()?;
            let offset = code.windows(SIGRETURN.len()).position(|found| found == SIGRETURN)?;
            Some(part.addresses.start + offset as u64)
        })?;
        let bases = || parts().filter(|part| part.offset == 0).map(|part| part.addresses.start);
        let function = |name: &str| bases().find_map(|base| self.function(base, name));
        let for_stub = super::stub::FUNCTIONS.into_iter().map(function).collect::<Option<_>>()?;
        Some(Libc { sigreturn, mmap: function("mmap")?, for_stub })
    }

    /// Looks a function up in the GNU hash table of the library that is loaded at `base`.
    fn function(&self, base: u64, name: &str) -> Option<u64> {
        let [strings, symbols, table] =
            [DT_STRTAB, DT_SYMTAB, DT_GNU_HASH].map(|tag| self.dynamic_address(base, tag));
        let (strings, symbols, table) = (strings?, symbols?, table?);
        let entry = |index: u64| self.number::<4>(table + 4 * index);
        let (bucket_count, first_symbol, buckets) = (entry(0)?, entry(1)?, 4 + 2 * entry(2)?);
        let hash =
            name.bytes().fold(5381_u32, |hash, c| hash.wrapping_mul(33).wrapping_add(c.into()));
        let first = entry(buckets + u64::from(hash).checked_rem(bucket_count)?)?;
        for index in first..first + MAX_ENTRIES {
            let chain = entry(buckets + bucket_count + index.checked_sub(first_symbol)?)?;
            let symbol = symbols + 24 * index;
            let found =
                self.read(strings + self.number::<4>(symbol)?, name.len() as u64 + 1).ok()?;
            let is_function = self.number::<1>(symbol + 4)? as u8 & 0xf == STT_FUNC;
            if is_function && found.strip_suffix(&[0]) == Some(name.as_bytes()) {
                return base.checked_add(self.number::<8>(symbol + 8)?);
            }
            // The lowest bit marks the end of the chain.
            if chain & 1 == 1 {
                break;
            }
        }
        None
    }

    /// glibc's loader has added the base to these entries already.
    fn dynamic_address(&self, base: u64, tag: u64) -> Option<u64> {
        if self.read(base, 5).ok()? != b"\x7fELF\x02" {
            return None;
        }
        let (first, count) = (base + self.number::<4>(base + 32)?, self.number::<2>(base + 56)?);
        let is_dynamic = |&header: &u64| self.number::<4>(header) == Some(PT_DYNAMIC.into());
        let header = (0..count).map(|index| first + 56 * index).find(is_dynamic)?;
        let dynamic = base + self.number::<4>(header + 16)?;
        let mut entries = (0..MAX_ENTRIES).map(|index| dynamic + 16 * index);
        self.number::<7>(entries.find(|&entry| self.number::<8>(entry) == Some(tag))? + 8)
    }

    fn number<const BYTES: usize>(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.0.read_exact_at(&mut bytes[..BYTES], address).ok()?;
        Some(u64::from_le_bytes(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_are_found_where_the_loader_put_them() {
        let process = Process::find(std::process::id()).unwrap();
        let found = Memory::open(process).unwrap().libc(&process.maps().unwrap()).unwrap();
        assert_eq!(found.mmap, libc::mmap as *const () as u64);
        assert!(found.for_stub.contains(&(libc::pthread_create as *const () as u64)));
    }
}
