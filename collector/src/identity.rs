//! Who a process is within a job, from what its launcher put into its environment.
//!
//! These are the only variables that ever leave a process or a recording.

use crate::record::{Fields, JobIdentity, Text};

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

/// In the order of preference.
const JOB_IDS: &[&str] = &["SLURM_JOB_ID", "JOB_NAME", "TORCHELASTIC_RUN_ID"];
const NODE: &str = "NODE_NAME";
const POD: &str = "POD_NAME";
const NAMESPACE: &str = "POD_NAMESPACE";
const VISIBLE_DEVICES: [&str; 3] =
    ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];

/// Who a process is, given its environment.
///
/// ```
/// let environment = [("SLURM_PROCID", "1"), ("RANK", "9"), ("HF_TOKEN", "secret")];
/// let found = |name: &str| environment.iter().find(|it| it.0 == name).map(|it| it.1);
/// assert_eq!(rocspan_collector::identity::job(found).rank, Some(9));
/// ```
pub fn job<S: AsRef<str>>(variable: impl Fn(&str) -> Option<S>) -> JobIdentity {
    let number = |names: &[&str]| {
        names.iter().find_map(|name| variable(name)?.as_ref().trim().parse::<u32>().ok())
    };
    let launcher = LAUNCHERS.iter().find(|[rank, ..]| number(rank).is_some());
    let [rank, local_rank, world_size] = launcher.map(|it| it.map(number)).unwrap_or_default();
    let text = |name: &str| meaningful(variable(name)?.as_ref());
    JobIdentity {
        rank,
        local_rank,
        world_size,
        highest_rank: None,
        job_id: JOB_IDS.iter().find_map(|name| text(name)),
        node: text(NODE),
        pod: text(POD),
        namespace: text(NAMESPACE),
    }
}

/// The variables that choose a process's GPUs, for its
/// [`properties`](crate::record::Process::properties).
pub fn visible_devices<S: AsRef<str>>(variable: impl Fn(&str) -> Option<S>) -> Fields {
    let given = |name| Some((name, meaningful(variable(name)?.as_ref())?));
    VISIBLE_DEVICES.into_iter().filter_map(given).collect()
}

/// torchrun says `none` where it was given no ID.
fn meaningful(value: &str) -> Option<Text> {
    (!matches!(value, "" | "none")).then(|| value.into())
}

/// Who this process is.
pub fn own() -> JobIdentity {
    job(|name| std::env::var(name).ok())
}

/// The name of this host.
pub fn host_name() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/hostname").ok()?.trim().into())
}

/// What tells this process's own files from those of other ranks: `-job7-rank3`, or nothing.
pub fn file_suffix() -> String {
    let JobIdentity { job_id, rank, .. } = own();
    let plain = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let job = job_id.map(|id| format!("-job{:.64}", plain(&id)));
    job.into_iter().chain(rank.map(|rank| format!("-rank{rank}"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(environment: &str) -> String {
        let pairs: Vec<_> = environment.split(' ').filter_map(|it| it.split_once('=')).collect();
        let found = job(|name| pairs.iter().find(|it| it.0 == name).map(|it| it.1));
        found.fields().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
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
        let others = [JOB_IDS, &[NODE, POD, NAMESPACE], &VISIBLE_DEVICES];
        let read = of_launchers.chain(others).flatten().copied();
        let sent = rocspan_wire::records::PUBLIC_VARIABLES;
        assert_eq!(read.collect::<std::collections::BTreeSet<_>>(), sent.into());
    }

    #[test]
    fn what_names_no_rank_or_job_is_passed_over() {
        assert_eq!(of("RANK=-1 LOCAL_RANK=0 TORCHELASTIC_RUN_ID=none NODE_NAME="), "");
        assert_eq!(of("RANK=captain JOB_COMPLETION_INDEX=2"), "rank=2");
    }
}
