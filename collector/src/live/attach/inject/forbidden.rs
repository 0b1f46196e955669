//! Names the setting that has refused ptrace, which the kernel does not.

use std::os::unix::fs::MetadataExt;

use super::super::Refusal;
use super::super::process::{Process, read_text};
use crate::live::system;

const CAP_SYS_PTRACE: u64 = 1 << 19;

#[derive(Default)]
struct Facts {
    is_strangers: bool,
    /// We have `CAP_SYS_PTRACE`.
    is_capable: bool,
    debugger: u32,
    is_undumpable: bool,
    yama: u32,
    has_seccomp: bool,
}

pub fn why_forbidden(process: Process) -> Refusal {
    explain(&facts(process))
}

/// What is known beforehand to forbid ptrace on any process of ours. A seccomp filter or a
/// security module shows only when it is tried.
pub fn ptrace_obstacle() -> Option<Refusal> {
    let Facts { yama, is_capable, .. } = facts(Process::find(std::process::id())?);
    obstacle(yama, is_capable)
}

fn obstacle(yama: u32, is_capable: bool) -> Option<Refusal> {
    let forbids = yama >= 3 || yama >= 1 && !is_capable;
    forbids.then(|| explain(&Facts { yama, is_capable, ..Facts::default() }))
}

fn facts(process: Process) -> Facts {
    let ours = |field| Process::find(std::process::id())?.status(field);
    let capabilities = ours("CapEff").and_then(|set| u64::from_str_radix(&set, 16).ok());
    let yama = read_text("/proc/sys/kernel/yama/ptrace_scope".into());
    // The files of a process that is not dumpable are root's.
    let owner = std::fs::metadata(process.path("mem")).map(|file| file.uid()).ok();
    Facts {
        is_strangers: process.user() != Some(system::user()),
        is_capable: capabilities.is_some_and(|set| set & CAP_SYS_PTRACE != 0),
        debugger: process.status("TracerPid").and_then(|pid| pid.parse().ok()).unwrap_or(0),
        is_undumpable: owner != process.user(),
        yama: yama.ok().and_then(|scope| scope.trim().parse().ok()).unwrap_or(0),
        has_seccomp: ours("Seccomp").is_some_and(|mode| mode != "0"),
    }
}

fn explain(facts: &Facts) -> Refusal {
    let as_root = "attach as root with CAP_SYS_PTRACE (in Docker, --cap-add SYS_PTRACE)";
    Refusal::Forbidden(match *facts {
        Facts { is_strangers: true, is_capable: false, .. } => return Refusal::Stranger,
        Facts { yama: 3.., .. } => "kernel.yama.ptrace_scope is 3: change that and reboot".into(),
        Facts { debugger: pid @ 1.., .. } => format!("process {pid} is debugging it: detach that"),
        Facts { is_undumpable: true, is_capable: false, .. } => {
            format!("it has turned PR_SET_DUMPABLE off, or has changed its user: {as_root}")
        }
        Facts { yama: scope @ 1.., is_capable: false, .. } => format!(
            "kernel.yama.ptrace_scope is {scope}: run `sysctl kernel.yama.ptrace_scope=0`, {as_root}"
        ),
        Facts { has_seccomp: true, .. } => {
            "rocspan runs under a seccomp filter: allow ptrace in it (in Docker, --cap-add SYS_PTRACE)"
                .into()
        }
        _ => format!(
            "it has capabilities that rocspan lacks, or a security module refuses (SELinux's \
             deny_ptrace, or an AppArmor profile): change that, {as_root}"
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yama_is_an_obstacle_to_those_without_the_capability_and_at_3_to_all() {
        let stops = |is_capable| [0, 1, 2, 3].map(|yama| obstacle(yama, is_capable).is_some());
        assert_eq!(
            [stops(false), stops(true)],
            [[false, true, true, true], [false, false, false, true]]
        );
    }

    #[test]
    fn the_setting_that_applies_is_named() {
        let none = Facts::default;
        let cases = [
            (Facts { yama: 1, has_seccomp: true, ..none() }, "kernel.yama.ptrace_scope is 1"),
            (Facts { yama: 2, ..none() }, "kernel.yama.ptrace_scope is 2"),
            (Facts { yama: 3, is_capable: true, ..none() }, "kernel.yama.ptrace_scope is 3"),
            (Facts { yama: 1, is_capable: true, has_seccomp: true, ..none() }, "seccomp"),
            (Facts { yama: 1, is_strangers: true, ..none() }, "another user"),
            (Facts { yama: 1, debugger: 42, ..none() }, "process 42"),
            (Facts { yama: 1, is_undumpable: true, ..none() }, "PR_SET_DUMPABLE"),
            (Facts { is_strangers: true, is_capable: true, ..none() }, "deny_ptrace"),
        ];
        for (facts, setting) in cases {
            let message = explain(&facts).to_string();
            assert!(message.contains(setting), "{message}");
        }
    }
}
