//! Who a process is within a job, from what its launcher put into its environment.
//!
//! These are the only variables that ever leave a process or a recording.

use Launcher::{Mpi, Other};

use crate::record::{Fields, JobIdentity, Text};

/// The variables for `rank`, `local_rank` and `world_size`.
type Variables = [&'static [&'static str]; 3];

#[derive(Clone, Copy, PartialEq)]
enum Launcher {
    /// It sets its variables only in the ranks that it starts.
    Mpi,
    /// A job's script, or a container, may have them too.
    Other,
}

/// A launcher comes before those that it may be started by, since it passes their variables on to
/// all of its children.
const LAUNCHERS: [(Launcher, Variables); 10] = [
    (Other, [&["RANK"], &["LOCAL_RANK"], &["WORLD_SIZE"]]),
    (Mpi, [&["OMPI_COMM_WORLD_RANK"], &["OMPI_COMM_WORLD_LOCAL_RANK"], &["OMPI_COMM_WORLD_SIZE"]]),
    (Mpi, [&["MV2_COMM_WORLD_RANK"], &["MV2_COMM_WORLD_LOCAL_RANK"], &["MV2_COMM_WORLD_SIZE"]]),
    (Mpi, [&["PMI_RANK"], PMI_LOCAL_RANKS, &["PMI_SIZE", "FLUX_JOB_SIZE"]]),
    (Mpi, [&["PALS_RANKID"], &["PALS_LOCAL_RANKID"], &["PMI_SIZE", "FLUX_JOB_SIZE"]]),
    (Mpi, [&["FLUX_TASK_RANK"], &["FLUX_TASK_LOCAL_ID"], &["FLUX_JOB_SIZE"]]),
    (Other, [&["PMIX_RANK"], &["SLURM_LOCALID"], &["SLURM_NTASKS"]]),
    (Other, [&["SLURM_PROCID"], &["SLURM_LOCALID"], &["SLURM_NTASKS"]]),
    (Other, [&["PBS_VNODENUM", "PBS_NODENUM"], &[], &["PBS_NP"]]),
    (Other, [&["JOB_COMPLETION_INDEX"], &[], &[]]),
];
const PMI_LOCAL_RANKS: &[&str] =
    &["MPI_LOCALRANKID", "PALS_LOCAL_RANKID", "FLUX_TASK_LOCAL_ID", "SLURM_LOCALID"];

const TORCHRUN_ID: &str = "TORCHELASTIC_RUN_ID";
/// In the order of preference.
const JOB_IDS: &[&str] = &["FLUX_JOB_ID", "SLURM_JOB_ID", "PBS_JOBID", "JOB_NAME", TORCHRUN_ID];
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
    let first = |only: Option<Launcher>| {
        let launchers = LAUNCHERS.iter().filter(|(kind, _)| only.is_none_or(|it| it == *kind));
        launchers.map(|(_, variables)| variables.map(number)).find(|[rank, ..]| rank.is_some())
    };
    let (plain, of_mpi) = (first(None), first(Some(Mpi)));
    // A container or a script may have set `RANK` once, for all that `mpirun` starts. A launcher
    // under `mpirun` makes more ranks than that did.
    let is_inherited = |[rank, _, size]: &[Option<u32>; 3]| {
        let [own_rank, _, own_size] = plain.unwrap_or_default();
        let own_size = own_size.unwrap_or(1);
        let has_as_many = match size {
            Some(size) => *size > own_size || *size == own_size && *rank != own_rank,
            None => own_size == 1 || own_rank == Some(0) && *rank != own_rank,
        };
        has_as_many && variable(TORCHRUN_ID).is_none()
    };
    let [rank, local_rank, world_size] = of_mpi.filter(is_inherited).or(plain).unwrap_or_default();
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
    fn flux_pals_and_pbs() {
        let flux = "SLURM_JOB_ID=7 SLURM_PROCID=1 SLURM_LOCALID=0 FLUX_JOB_ID=f2a FLUX_TASK_RANK=5 \
            FLUX_TASK_LOCAL_ID=1 FLUX_JOB_SIZE=8";
        for environment in [flux, &format!("{flux} PMI_RANK=5 PMI_SIZE=8")] {
            assert_eq!(of(environment), "rank=5 local_rank=1 world_size=8 job_id=f2a");
        }
        let pbs = "PBS_JOBID=9.head PBS_NODENUM=0";
        let pals = format!("{pbs} PALS_RANKID=6 PALS_LOCAL_RANKID=2 PMIX_RANK=6");
        assert_eq!(of(&pals), "rank=6 local_rank=2 job_id=9.head");
        assert_eq!(of(&format!("{pbs} PBS_VNODENUM=3")), "rank=3 job_id=9.head");
    }

    #[test]
    fn a_rank_that_mpirun_passed_on_does_not_count() {
        let mpi = "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4";
        for inherited in ["RANK=0", "RANK=0 WORLD_SIZE=1", "RANK=0 LOCAL_RANK=0 WORLD_SIZE=4"] {
            assert_eq!(of(&format!("{mpi} {inherited}")), "rank=3 world_size=4");
        }
        assert_eq!(of(&format!("{mpi} RANK=25 WORLD_SIZE=32")), "rank=25 world_size=32");
        assert_eq!(of("PALS_RANKID=3 RANK=0 WORLD_SIZE=4"), "rank=3");
        let torchrun = format!("{mpi} RANK=1 WORLD_SIZE=2 TORCHELASTIC_RUN_ID=none");
        assert_eq!(of(&torchrun), "rank=1 world_size=2");
    }

    #[test]
    fn the_probe_sends_just_the_variables_that_are_read() {
        let of_launchers = LAUNCHERS.into_iter().flat_map(|(_, variables)| variables);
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
