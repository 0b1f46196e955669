//! The probe's file, and the environment that loads it into a program.
//!
//! The file stays in the user's cache: a process that outlives the session still passes its
//! `LD_PRELOAD` on, and the loader would complain of a missing file.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder};
use std::io::{self};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::process::Command;

use rocspan_wire::segment;

use super::platforms::{self, write_unless_there};
use super::{Error, system};

/// The probe's shared library. It is empty on a target that has none.
pub const PROBE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe.so"));
const TOOL: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/tool.so"));

/// Has the command load the probe. With no session, the probe is dormant.
pub fn preload(command: &mut Command, session: Option<&str>) -> Result<(), Error> {
    preload_library(PROBE, command, session)
}

fn preload_library(
    probe: &[u8],
    command: &mut Command,
    session: Option<&str>,
) -> Result<(), Error> {
    let path = platforms::for_any_program(&store_probe(probe)?);
    // Of two probes only the first works, and one that is preloaded already may be of another build.
    let preloaded = setting(command, "LD_PRELOAD");
    let libraries = preloaded.as_bytes().split(|byte| b": ".contains(byte));
    let others: Vec<_> =
        libraries.filter(|library| !rocspan_wire::is_probe_path(library)).collect();
    command.env("LD_PRELOAD", OsStr::from_bytes(&others.join(&b':')));
    extend(command, "LD_PRELOAD", path.as_os_str());
    // AddressSanitizer refuses to start unless it is the first library.
    extend(command, "ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
    // Without this, HSA skips us where rocprofiler-sdk has a client, and PyTorch is one.
    command.env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1");
    command.env(OsStr::from_bytes(segment::VARIABLE.to_bytes()), session.unwrap_or_default());
    Ok(())
}

/// Adds to the end of a list in the command's environment.
pub fn extend(command: &mut Command, variable: &str, item: &OsStr) {
    let mut list = setting(command, variable);
    if !list.is_empty() {
        list.push(":");
    }
    list.push(item);
    command.env(variable, list);
}

/// What the command would find in a variable.
fn setting(command: &Command, variable: &str) -> OsString {
    let set = command.get_envs().find(|(name, _)| *name == variable);
    let value = set.map_or_else(|| env::var_os(variable), |(_, value)| value.map(OsString::from));
    value.unwrap_or_default()
}

/// Stores the probe, unless it is there already, and returns its path.
pub fn path() -> Result<PathBuf, Error> {
    store_probe(PROBE)
}

/// Tries the cache and then the temporary folder, since jobs often cannot write to their home.
fn store_probe(probe: &[u8]) -> Result<PathBuf, Error> {
    if probe.is_empty() {
        return Err(Error::NoProbe);
    }
    let named = env::var_os("XDG_CACHE_HOME").filter(|cache| !cache.is_empty()).map(PathBuf::from);
    // Root's programs may start children as other users, who cannot look into root's home.
    let systems = (named.is_none() && system::user() == 0).then(|| "/var/cache".into());
    let caches = systems.into_iter().chain(named.or_else(|| Some(env::home_dir()?.join(".cache"))));
    let temporary = env::temp_dir().join(format!("rocspan-{}", system::user()));
    let mut failures = Vec::new();
    for folder in caches.map(|cache| cache.join("rocspan")).chain([temporary]) {
        let name = concat!("librocspan-probe-", env!("ROCSPAN_PROBE_HASH"), ".so");
        match store_in(&folder, name, probe) {
            Ok(path) => return Ok(path),
            Err(error) => failures.push(format!("{}: {error}", folder.display())),
        }
    }
    Err(Error::Store(failures.join("; ")))
}

/// Stores the probe in a folder of its own, under a name that stays the same from build to build.
/// Beside it goes a file that a container can have as its `/etc/ld.so.preload`.
pub fn install(folder: &Path) -> io::Result<PathBuf> {
    let probe = store_in(folder, "librocspan.so", PROBE)?;
    let line = [platforms::for_any_program(&probe).as_os_str().as_bytes(), b"\n"].concat();
    write_unless_there(&probe.with_file_name("ld.so.preload"), &line)?;
    Ok(probe)
}

fn store_in(folder: &Path, name: &str, probe: &[u8]) -> io::Result<PathBuf> {
    let folder = path::absolute(folder)?;
    if folder.to_string_lossy().contains([' ', ':', '$']) {
        return Err(io::Error::other("LD_PRELOAD cannot hold a space, a colon or a dollar sign"));
    }
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let (entry, target) = (fs::symlink_metadata(&folder)?, fs::metadata(&folder)?);
    if [entry.uid(), target.uid()] != [system::user(); 2] || target.mode() & 0o022 != 0 {
        return Err(io::Error::other("others can write to it"));
    }
    if !system::allows_code(&folder) {
        return Err(io::Error::other("it is mounted noexec"));
    }
    let path = folder.join(name);
    write_unless_there(&path, probe)?;
    platforms::store_beside(&path)?;
    Ok(path)
}

/// Stores the probe and the library that rocprofiler-sdk loads, and returns the latter's path. That
/// library derives the probe's path from its own.
pub fn tool_path() -> Result<PathBuf, Error> {
    store_tool(PROBE)
}

fn store_tool(probe: &[u8]) -> Result<PathBuf, Error> {
    let mut path = store_probe(probe)?.with_extension("").into_os_string();
    path.push("-sdk.so");
    write_unless_there(path.as_ref(), TOOL).map_err(|error| Error::Store(error.to_string()))?;
    Ok(path.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_without_a_probe_says_so_and_preloads_nothing() {
        assert!(matches!(store_probe(&[]), Err(Error::NoProbe)));
        assert!(matches!(store_tool(&[]), Err(Error::NoProbe)));
        let mut command = Command::new("true");
        assert!(matches!(preload_library(&[], &mut command, None), Err(Error::NoProbe)));
        assert_eq!(command.get_envs().count(), 0);
    }

    #[test]
    #[cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
    fn the_libraries_are_embedded_where_rocm_runs() {
        assert!(PROBE.starts_with(b"\x7fELF") && TOOL.starts_with(b"\x7fELF"));
    }
}
