//! Finds ROCm's shared libraries in folders and Python environments.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const HIP: &str = "libamdhip64.so";
/// Where Python's packages keep their own ROCm.
const IN_PACKAGES: [&str; 2] = ["torch/lib", "_rocm_sdk_core/lib"];

/// Where the packages of a Python environment may keep a ROCm.
pub fn python_folders(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let versions = entries(&prefix.join("lib")).filter(|it| file_name(it).starts_with("python"));
    versions.flat_map(|it| IN_PACKAGES.map(|inner| it.join("site-packages").join(inner)))
}

/// Empty if the folder cannot be read.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The file whose name starts with `name`. Of several, the last in sort order.
pub fn library_in(folder: &Path, name: &str) -> Option<PathBuf> {
    entries(folder).filter(|path| file_name(path).starts_with(name) && path.is_file()).max()
}

pub fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// What follows `.so.` in the name of the file that links lead to.
pub fn version_of(library: &Path) -> Option<String> {
    Some(file_name(&library.canonicalize().ok()?).split_once(".so.")?.1.into())
}

/// The libraries that the loader would load for a program, as `ldd` lists them.
pub fn linked_libraries(program: &Path) -> Vec<PathBuf> {
    let listing = Command::new("ldd").arg(program).stdin(Stdio::null()).output();
    let listing = listing.map(|output| output.stdout).unwrap_or_default();
    let path = |line: &str| Some(line.split_once(" => ")?.1.rsplit_once(" (0x")?.0.into());
    String::from_utf8_lossy(&listing).lines().filter_map(path).collect()
}
