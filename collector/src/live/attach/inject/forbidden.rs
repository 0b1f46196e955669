//! Works out which setting forbids ptrace, since the kernel says only `EPERM`.

use std::os::unix::fs::MetadataExt;

use super::super::{PtraceObstacle, Refusal};
use crate::live::process::{Process, read_text};
use crate::live::system;

const CAP_SYS_PTRACE: u64 = 1 << 19;

#[derive(Default)]
struct Facts {
    is_other_users: bool,
    has_cap_sys_ptrace: bool,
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
    let Facts { yama, has_cap_sys_ptrace, .. } = facts(Process::find(std::process::id())?);
    obstacle(yama, has_cap_sys_ptrace)
}

fn obstacle(yama: u32, has_cap_sys_ptrace: bool) -> Option<Refusal> {
    let forbids = yama >= 3 || yama >= 1 && !has_cap_sys_ptrace;
    forbids.then(|| explain(&Facts { yama, has_cap_sys_ptrace, ..Facts::default() }))
}

fn facts(process: Process) -> Facts {
    let ours = Process::find(std::process::id()).and_then(Process::status);
    let yama = read_text("/proc/sys/kernel/yama/ptrace_scope".into());
    // The files of a process that is not dumpable are root's.
    let owner = std::fs::metadata(process.path("mem")).map(|file| file.uid()).ok();
    Facts {
        is_other_users: process.user() != Some(system::user()),
        has_cap_sys_ptrace: ours.as_ref().is_some_and(|it| it.capeff & CAP_SYS_PTRACE != 0),
        debugger: process.status().map_or(0, |it| it.tracerpid.cast_unsigned()),
        is_undumpable: owner != process.user(),
        yama: yama.ok().and_then(|scope| scope.trim().parse().ok()).unwrap_or(0),
        has_seccomp: ours.and_then(|it| it.seccomp).is_some_and(|mode| mode != 0),
    }
}

fn explain(facts: &Facts) -> Refusal {
    Refusal::Forbidden(match *facts {
        Facts { is_other_users: true, has_cap_sys_ptrace: false, .. } => return Refusal::OtherUser,
        Facts { yama: 3.., .. } => PtraceObstacle::YamaForbidsAll,
        Facts { debugger: pid @ 1.., .. } => PtraceObstacle::Debugger { pid },
        Facts { is_undumpable: true, has_cap_sys_ptrace: false, .. } => PtraceObstacle::Undumpable,
        Facts { yama: scope @ 1.., has_cap_sys_ptrace: false, .. } => {
            PtraceObstacle::Yama { scope }
        }
        Facts { has_seccomp: true, .. } => PtraceObstacle::Seccomp,
        _ => PtraceObstacle::Unknown,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yama_is_an_obstacle_to_those_without_the_capability_and_at_3_to_all() {
        let stops = |has_cap_sys_ptrace| {
            [0, 1, 2, 3].map(|yama| obstacle(yama, has_cap_sys_ptrace).is_some())
        };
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
            (
                Facts { yama: 3, has_cap_sys_ptrace: true, ..none() },
                "kernel.yama.ptrace_scope is 3",
            ),
            (Facts { yama: 1, has_cap_sys_ptrace: true, has_seccomp: true, ..none() }, "seccomp"),
            (Facts { yama: 1, is_other_users: true, ..none() }, "another user"),
            (Facts { yama: 1, debugger: 42, ..none() }, "process 42"),
            (Facts { yama: 1, is_undumpable: true, ..none() }, "PR_SET_DUMPABLE"),
            (Facts { is_other_users: true, has_cap_sys_ptrace: true, ..none() }, "deny_ptrace"),
        ];
        for (facts, setting) in cases {
            let message = explain(&facts).to_string();
            assert!(message.contains(setting), "{message}");
        }
    }
}
