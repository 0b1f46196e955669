//! Finds the rocprofiler-sdk that a program would load.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::Refusal;
use crate::live::libraries::{
    HIP, file_name, library_in, linked_libraries, python_folders, version_of,
};

const SDK: &str = "librocprofiler-sdk.so";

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

    /// The SDK that a program would load. That is exact if the program is linked with ROCm, and a
    /// guess for any other, such as Python.
    pub(super) fn for_program(program: &OsStr) -> Result<Option<Self>, Refusal> {
        let path = which::which(program).unwrap_or_else(|_| program.into());
        let linked = linked_libraries(&path);
        let named = |start: &str| linked.iter().find(|it| file_name(it).starts_with(start));
        if let Some(runtime) = named(HIP).or(named("libhsa-runtime64")) {
            let register = named("librocprofiler-register")
                .ok_or_else(|| Refusal::NotRegistered { runtime: runtime.clone() })?;
            let folder = register.parent().unwrap_or(register);
            let install = Self::within(folder).map(Some);
            return install.ok_or_else(|| Refusal::NotInstalled { folder: folder.into() });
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
