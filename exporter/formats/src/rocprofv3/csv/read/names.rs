//! What the names of rocprofv3's files say. Content alone decides what a file is.

use std::path::Path;

const LIBRARIES: [&str; 7] = ["hip", "hsa", "marker", "rccl", "rocdecode", "rocjpeg", "other"];
const TABLES: [&str; 9] = [
    "agent_info",
    "kernel_trace",
    "memory_copy_trace",
    "memory_allocation_trace",
    "scratch_memory_trace",
    "counter_collection",
    "regions_trace",
    "pc_sampling_host_trap",
    "pc_sampling_stochastic",
];

/// What the files of one run have in common, such as `4711_`; or `None` if rocprofv3 would not
/// have given a file this name.
pub fn prefix(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy();
    let lower = name.to_ascii_lowercase();
    let lower = lower.strip_suffix(".gz").unwrap_or(&lower);
    let calls = LIBRARIES.map(|library| format!("{library}_api_trace.csv"));
    let tables = TABLES.map(|table| format!("{table}.csv"));
    let others = ["results.db".into(), "results.json".into()];
    let mut endings = calls.iter().chain(&tables).chain(&others);
    let start = endings.find_map(|ending| lower.strip_suffix(ending.as_str()))?;
    Some(name[..start.len()].to_owned())
}

/// Whether a file of this name had better be a recording.
pub fn is_rocprofv3_name(path: &Path) -> bool {
    // Many programs call a file `results.json`.
    prefix(path).is_some() && !path.to_string_lossy().contains("results.json")
}
