//! Finds the copies of ROCm on a machine.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use super::libraries::{HIP, entries, library_in, python_folders};
use super::sdk::Install;

/// One copy of ROCm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installation {
    /// HIP's library.
    pub hip: PathBuf,
    /// rocprofiler-sdk, if it lies beside that.
    pub sdk: Option<Install>,
}

impl Installation {
    /// Where the loader, ROCm's packages and Python environments keep libraries.
    pub fn usual_folders() -> Vec<PathBuf> {
        let named =
            |variable| env::split_paths(&env::var_os(variable).unwrap_or_default()).collect();
        let variables = ["LD_LIBRARY_PATH", "ROCM_PATH", "HIP_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"];
        let mut folders = variables.map::<_, Vec<_>>(named).concat();
        // Installed from a wheel, this program is in the `bin` of a Python environment.
        folders.extend(env::current_exe().ok().and_then(|us| Some(us.parent()?.parent()?.into())));
        folders.extend(
            entries(Path::new("/opt")).filter(|it| it.to_string_lossy().starts_with("/opt/rocm")),
        );
        folders.extend(["/usr/lib/x86_64-linux-gnu", "/usr/lib64"].map(PathBuf::from));
        // An empty or relative entry would have a library loaded from the current folder.
        folders.retain(|folder| folder.is_absolute());
        folders
    }

    /// The copies in these folders, in their `lib`, and in the Python packages there.
    pub fn find(folders: &[PathBuf]) -> Vec<Self> {
        let places = folders.iter().flat_map(|folder| {
            [folder.clone(), folder.join("lib")].into_iter().chain(python_folders(folder))
        });
        let found = places.filter_map(|place| {
            let hip = library_in(&place, HIP)?.canonicalize().ok()?;
            Some(Self { sdk: Install::within(hip.parent()?), hip })
        });
        let mut seen = BTreeSet::new();
        found.filter(|it| seen.insert(it.hip.clone())).collect()
    }
}
