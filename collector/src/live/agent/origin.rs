//! Who a process is, by what the kernel and the node's scheduler say of it.
//!
//! A process tells its own rank and job, and could tell anything. These facts are not its to choose.

use std::path::Path;
use std::sync::LazyLock;
use std::{fmt, fs};

use regex::Regex;

use crate::identity;
use crate::live::process::{self, Process};
use crate::record::{self, JobIdentity, Text};

/// The kubelet keeps a folder `NAMESPACE_NAME_UID` here for each pod.
const POD_LOGS: &str = "/var/log/pods";

/// Where a process comes from.
pub struct Origin {
    pid: u32,
    pub user: u32,
    /// What counts in place of its own word.
    job: JobIdentity,
}

/// A user, and the namespace and name of a pod.
pub type Tenant = (u32, Option<Text>, Option<Text>);

impl Origin {
    pub fn of(process: Process, user: u32) -> Self {
        let groups = process::read_text(process.path("cgroup")).unwrap_or_default();
        let job = JobIdentity { node: identity::own().node, ..job_in(&groups, POD_LOGS.as_ref()) };
        Self { pid: process.pid, user, job }
    }

    pub fn tenant(&self) -> Tenant {
        (self.user, self.job.namespace.clone(), self.job.pod.clone())
    }

    /// Puts these facts into what the process has said of itself.
    pub fn amend(&self, process: &mut record::Process) {
        let (known, said) = (self.job.clone(), &mut process.job);
        said.node = known.node;
        said.job_id = known.job_id.or(said.job_id.take());
        (said.pod, said.namespace) = (known.pod, known.namespace);
        process.properties = process.properties.with(record::Process::USER, self.user);
    }

    /// The line of the log that leads from an alert's labels to the process.
    pub fn introduction(&self, process: &record::Process) -> String {
        let name = process.name.as_deref().unwrap_or("unnamed");
        let fields = process.job.fields().filter(|(name, _)| ["rank", "job_id"].contains(name));
        let fields: String = fields.map(|(name, value)| format!(", {name} {value:.100}")).collect();
        format!("process {} is {name:.100}{fields}", self.pid).replace('\n', " ")
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {} of user {}", self.pid, self.user)?;
        let mut fields = self.job.fields().filter(|(name, _)| *name != "node");
        fields.try_for_each(|(name, value)| write!(f, ", {name} {value}"))
    }
}

/// The pod or Slurm job that these control groups belong to. The outermost name counts, since a job
/// may name the groups inside its own.
fn job_in(groups: &str, pod_logs: &Path) -> JobIdentity {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let pod = r"[/-]pod(?<pod>[0-9a-f_-]{32,36})(?:\.slice)?(?:/|$)";
        let slurm = r"(?:/uid_[0-9]+|slurmstepd\.scope)/job_(?<job>[0-9]{1,20})(?:/|$)";
        Regex::new(&format!("{pod}|{slurm}")).expect("it is a regular expression")
    });
    let mut job = JobIdentity::default();
    // A user's own manager lets them name any group.
    let of_system = groups.lines().filter(|line| !line.contains("/user.slice/"));
    for found in of_system.filter_map(|line| NAME.captures(line)) {
        job.job_id = job.job_id.or(found.name("job").map(|id| id.as_str().into()));
        // systemd's names have underscores for the hyphens.
        let uid = found.name("pod").map(|uid| uid.as_str().replace('_', "-"));
        let named = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let (namespace, pod) =
                name.strip_suffix(uid.as_ref()?)?.strip_suffix('_')?.split_once('_')?;
            Some((namespace.into(), pod.into()))
        };
        if uid.is_some() && job.pod.is_none() {
            let mut entries = fs::read_dir(pod_logs).into_iter().flatten().flatten();
            (job.namespace, job.pod) = entries.find_map(named).unzip();
        }
    }
    job
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "2c48913c-b29f-11e7-9350-020968147796";

    fn of(groups: &str) -> String {
        let logs = tempfile::tempdir().unwrap();
        for name in [format!("team-a_train-0_{UID}"), format!("other_pod_{}", "0".repeat(32))] {
            fs::create_dir(logs.path().join(name)).unwrap();
        }
        let job = job_in(groups, logs.path());
        job.fields().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_pod_is_found_under_either_driver_and_from_another_cgroup_namespace() {
        let slice = format!("kubepods-burstable-pod{}.slice", UID.replace('-', "_"));
        for path in [
            format!("0::/kubepods.slice/kubepods-burstable.slice/{slice}/cri-containerd-1f.scope"),
            format!("0::/../../{slice}/crio-1f.scope"),
            format!("5:cpu:/\n4:memory:/kubepods/pod{UID}/1f"),
            format!("0::/kubepods/pod{UID}/1f/pod{}/x", "0".repeat(32)),
        ] {
            assert_eq!(of(&path), "pod=train-0 namespace=team-a", "{path}");
        }
    }

    #[test]
    fn a_slurm_job_is_found_in_either_version() {
        assert_eq!(of("3:cpuset:/slurm/uid_1000/job_77/step_0"), "job_id=77");
        assert_eq!(of("0::/system.slice/slurmstepd.scope/job_77/step_0/user/task_1"), "job_id=77");
    }

    #[test]
    fn groups_that_a_user_has_named_do_not_count() {
        assert_eq!(of("0::/user.slice/user-7.slice/user@7.service/uid_1/job_77"), "");
        assert_eq!(of(&format!("0::/user.slice/user-7.slice/user@7.service/pod{UID}")), "");
    }
}
