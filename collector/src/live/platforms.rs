//! Keeps the probe from troubling children that cannot load it.
//!
//! `LD_PRELOAD` names the probe's folder through `$PLATFORM`, which glibc's loader replaces by the
//! kind of program that it is loading. A 32-bit program thus finds an empty library, and not one
//! that the loader would complain of. musl's loader replaces nothing, finds no file, and says nothing.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

/// glibc's names for x86 platforms, each with the folder that has its library.
const PLATFORMS: [(&str, &str); 4] =
    [("x86_64", "."), ("haswell", "."), ("xeon_phi", "."), ("i586", "i686")];

/// The path for `LD_PRELOAD`, of a probe that [`store_beside`] was given.
pub fn for_any_program(probe: &Path) -> PathBuf {
    probe.with_file_name("$PLATFORM").join(probe.file_name().unwrap_or_default())
}

/// Makes the folders of the platforms, which other users' programs may read too.
pub fn store_beside(probe: &Path) -> io::Result<()> {
    let i686 = probe.with_file_name("i686");
    fs::create_dir_all(&i686)?;
    for folder in i686.ancestors().take(2) {
        if fs::metadata(folder)?.permissions().mode() & 0o777 != 0o755 {
            fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        }
    }
    write_unless_there(&i686.join(probe.file_name().unwrap_or_default()), &empty_i686_library())?;
    for (platform, folder) in PLATFORMS {
        match symlink(folder, probe.with_file_name(platform)) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

pub fn write_unless_there(path: &Path, library: &[u8]) -> io::Result<()> {
    if !fs::read(path).is_ok_and(|stored| stored == library) {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(library)?;
        file.as_file().set_permissions(Permissions::from_mode(0o644))?;
        file.persist(path)?;
    }
    Ok(())
}

/// A 32-bit ELF library with no code and no symbol.
fn empty_i686_library() -> Vec<u8> {
    const DYNAMIC: u32 = 52 + 3 * 32;
    const HASH: u32 = DYNAMIC + 6 * 8;
    const SYMBOLS: u32 = HASH + 16;
    const END: u32 = SYMBOLS + 16;
    let parts: [&[u32]; 8] = [
        // The file's header: 32 bits, little-endian, a shared object for the 386, three segments.
        &[0x464c_457f, 0x0001_0101, 0, 0, 3 | 3 << 16, 1, 0, 52, 0, 0, 52 | 32 << 16, 3, 0],
        // PT_LOAD, PT_DYNAMIC, and PT_GNU_STACK, without which the stack would become executable.
        &[1, 0, 0, 0, END, END, 6, 4096],
        &[2, DYNAMIC, DYNAMIC, DYNAMIC, 48, 48, 6, 4],
        &[0x6474_e551, 0, 0, 0, 0, 0, 6, 16],
        // DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT and DT_NULL.
        &[4, HASH, 5, SYMBOLS, 6, SYMBOLS, 10, 1, 11, 16],
        &[0, 0],
        // One empty bucket, and the null symbol, whose zeros are the table of strings too.
        &[1, 1, 0, 0],
        &[0; 4],
    ];
    parts.concat().into_iter().flat_map(u32::to_le_bytes).collect()
}
