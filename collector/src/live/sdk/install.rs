//! Finds the rocprofiler-sdk that a program would load.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

const SDK: &str = "librocprofiler-sdk.so";
pub(in crate::live) const HIP: &str = "libamdhip64.so";
/// Where Python's packages keep their own ROCm.
const IN_PACKAGES: [&str; 2] = ["torch/lib", "_rocm_sdk_core/lib"];

/// A copy of rocprofiler-sdk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Install {
    /// Its library.
    pub library: PathBuf,
}

impl Install {
    /// The first in `LD_LIBRARY_PATH`, `ROCM_PATH` and `/opt/rocm`.
    pub fn find() -> Option<Self> {
        let searched = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let roots =
            env::var_os("ROCM_PATH").map(PathBuf::from).into_iter().chain(["/opt/rocm".into()]);
        let folders = env::split_paths(&searched).chain(roots.map(|root| root.join("lib")));
        folders.filter(|folder| folder.is_absolute()).find_map(|folder| Self::within(&folder))
    }

    /// Its version as its file's name has it, such as `1.0.0`.
    pub fn version(&self) -> Option<String> {
        version_of(&self.library)
    }

    /// Whether its ROCm has a HIP that the `runtime` source does not know, and it is an SDK that we
    /// do. `--source auto` then takes it.
    pub fn outdoes_hooks(&self) -> bool {
        let major = |library: &Path| Some(version_of(library)?.split('.').next()?.to_owned());
        let hip = library_in(self.folder(), HIP);
        major(&self.library).as_deref() == Some("1")
            && hip.as_deref().and_then(major).is_some_and(|hip| hip != "6" && hip != "7")
    }

    /// A program that is linked with ROCm tells exactly. Of any other, such as Python, it is a guess.
    pub(super) fn for_program(program: &OsStr) -> Result<Option<Self>, String> {
        let path = which::which(program).unwrap_or_else(|_| program.into());
        let linked = linked_libraries(&path);
        let named = |start: &str| linked.iter().find(|it| file_name(it).starts_with(start));
        if let Some(runtime) = named(HIP).or(named("libhsa-runtime64")) {
            let unregistered = || {
                format!(
                    "{} is not linked with rocprofiler-register, so rocprofiler-sdk cannot trace it: use \
                 AMD's own build of ROCm, or `--source runtime`",
                    runtime.display()
                )
            };
            let register = named("librocprofiler-register").ok_or_else(unregistered)?;
            let folder = register.parent().unwrap_or(register);
            return Self::within(folder).map(Some).ok_or_else(|| {
                format!("{} has no rocprofiler-sdk: install that package of ROCm", folder.display())
            });
        }
        let own = path.parent().and_then(Path::parent).map(PathBuf::from);
        let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
        let mut environments = own.into_iter().chain(active.map(PathBuf::from));
        Ok(environments.find_map(|prefix| Self::in_python(&prefix)).or_else(Self::find))
    }

    /// The folder of its ROCm's libraries.
    pub(super) fn folder(&self) -> &Path {
        self.library.parent().unwrap_or(&self.library)
    }

    pub(in crate::live) fn within(folder: &Path) -> Option<Self> {
        library_in(folder, SDK).map(|library| Self { library })
    }

    fn in_python(prefix: &Path) -> Option<Self> {
        python_folders(prefix).find_map(|folder| Self::within(&folder))
    }
}

/// Where the packages of a Python environment may keep a ROCm.
pub(in crate::live) fn python_folders(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let versions = entries(&prefix.join("lib")).filter(|it| file_name(it).starts_with("python"));
    versions.flat_map(|it| IN_PACKAGES.map(|inner| it.join("site-packages").join(inner)))
}

pub(in crate::live) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(in crate::live) fn library_in(folder: &Path, name: &str) -> Option<PathBuf> {
    entries(folder).filter(|path| file_name(path).starts_with(name) && path.is_file()).max()
}

fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

fn version_of(library: &Path) -> Option<String> {
    Some(file_name(&library.canonicalize().ok()?).split_once(".so.")?.1.into())
}

/// The loader knows best where it will find them.
fn linked_libraries(program: &Path) -> Vec<PathBuf> {
    let listing = Command::new("ldd").arg(program).stdin(Stdio::null()).output();
    let listing = listing.map(|output| output.stdout).unwrap_or_default();
    let path = |line: &str| Some(line.split_once(" => ")?.1.rsplit_once(" (0x")?.0.into());
    String::from_utf8_lossy(&listing).lines().filter_map(path).collect()
}
