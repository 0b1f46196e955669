//! Who a process is within a job, from what its launcher put into its environment.
//!
//! These are the only variables that ever leave a process or a recording.

use crate::record::Fields;

/// The variables for `rank`, `local_rank` and `world_size`. A launcher comes before those that it
/// may be started by, since it passes their variables on to all of its children.
const LAUNCHERS: [[&[&str]; 3]; 6] = [
    [&["RANK"], &["LOCAL_RANK"], &["WORLD_SIZE"]],
    [&["OMPI_COMM_WORLD_RANK"], &["OMPI_COMM_WORLD_LOCAL_RANK"], &["OMPI_COMM_WORLD_SIZE"]],
    [&["PMI_RANK"], &["MPI_LOCALRANKID", "SLURM_LOCALID"], &["PMI_SIZE"]],
    [&["PMIX_RANK"], &["SLURM_LOCALID"], &["SLURM_NTASKS"]],
    [&["SLURM_PROCID"], &["SLURM_LOCALID"], &["SLURM_NTASKS"]],
    [&["JOB_COMPLETION_INDEX"], &[], &[]],
];

/// Each property, with its variables in the order of preference.
const NAMES: [(&str, &[&str]); 7] = [
    ("job_id", &["SLURM_JOB_ID", "JOB_NAME", "TORCHELASTIC_RUN_ID"]),
    ("node", &["NODE_NAME"]),
    ("pod", &["POD_NAME"]),
    ("namespace", &["POD_NAMESPACE"]),
    ("HIP_VISIBLE_DEVICES", &["HIP_VISIBLE_DEVICES"]),
    ("CUDA_VISIBLE_DEVICES", &["CUDA_VISIBLE_DEVICES"]),
    ("ROCR_VISIBLE_DEVICES", &["ROCR_VISIBLE_DEVICES"]),
];

/// The [`properties`](crate::record::Process::properties) of a process, given its environment.
///
/// ```
/// let environment = [("SLURM_PROCID", "1"), ("RANK", "9"), ("HF_TOKEN", "secret")];
/// let found = |name: &str| environment.iter().find(|it| it.0 == name).map(|it| it.1);
/// let properties = rocspan_collector::identity::properties(found);
/// assert_eq!(properties.iter().collect::<Vec<_>>(), [("rank", "9")]);
/// ```
pub fn properties<S: AsRef<str>>(variable: impl Fn(&str) -> Option<S>) -> Fields {
    let number = |names: &[&str]| {
        names.iter().find_map(|name| variable(name)?.as_ref().trim().parse::<u32>().ok())
    };
    let launcher = LAUNCHERS.iter().find(|[rank, ..]| number(rank).is_some());
    let numbers = ["rank", "local_rank", "world_size"]
        .into_iter()
        .zip(launcher.into_iter().flatten())
        .filter_map(|(property, names)| Some((property, number(names)?.to_string())));
    // torchrun says `none` where it was given no ID.
    let text = |name: &&str| {
        Some(variable(name)?.as_ref().to_owned()).filter(|it| !it.is_empty() && it != "none")
    };
    let texts = NAMES.map(|(property, names)| Some((property, names.iter().find_map(text)?)));
    numbers.chain(texts.into_iter().flatten()).collect()
}

/// Those of this process.
pub fn own() -> Fields {
    properties(|name| std::env::var(name).ok())
}

/// The name of this host.
pub fn host_name() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/hostname").ok()?.trim().into())
}

/// What tells this process's own files from those of other ranks: `-job7-rank3`, or nothing.
pub fn file_suffix() -> String {
    let own = own();
    let plain = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let part = |(word, name)| Some(format!("-{word}{:.64}", plain(own.get(name)?)));
    [("job", "job_id"), ("rank", "rank")].into_iter().filter_map(part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(environment: &str) -> String {
        let pairs: Vec<_> = environment.split(' ').filter_map(|it| it.split_once('=')).collect();
        let found = properties(|name| pairs.iter().find(|it| it.0 == name).map(|it| it.1));
        found.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_innermost_launcher_gives_all_three_numbers() {
        let slurm = "SLURM_JOB_ID=7 SLURM_PROCID=1 SLURM_LOCALID=0 SLURM_NTASKS=2";
        assert_eq!(of(slurm), "rank=1 local_rank=0 world_size=2 job_id=7");
        assert_eq!(of(&format!("{slurm} RANK=11 WORLD_SIZE=16")), "rank=11 world_size=16 job_id=7");
        assert_eq!(of(&format!("{slurm} OMPI_COMM_WORLD_RANK=5")), "rank=5 job_id=7");
    }

    #[test]
    fn the_probe_sends_just_the_variables_that_are_read() {
        let of_launchers = LAUNCHERS.into_iter().flatten();
        let read = of_launchers.chain(NAMES.map(|(_, names)| names)).flatten().copied();
        let sent = rocspan_wire::records::PUBLIC_VARIABLES;
        assert_eq!(read.collect::<std::collections::BTreeSet<_>>(), sent.into());
    }

    #[test]
    fn what_names_no_rank_or_job_is_passed_over() {
        assert_eq!(of("RANK=-1 LOCAL_RANK=0 TORCHELASTIC_RUN_ID=none NODE_NAME="), "");
        assert_eq!(of("RANK=captain JOB_COMPLETION_INDEX=2"), "rank=2");
    }
}
