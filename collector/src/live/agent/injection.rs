//! Loads the probe into the processes that use ROCm and lack it. Discovery then finds them.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use super::Shared;
use crate::live::attach::Refusal;
use crate::live::attach::connect::connect;
use crate::live::ipc;
use crate::live::process::{self, Process, has_probe, has_rocm};

const INTERVAL: Duration = Duration::from_secs(1);
/// Reading a process's maps is slow. So after its first rounds, it gets one round in so many.
const EAGER_ROUNDS: u64 = 16;

pub fn run<S>(shared: &Shared<S>) {
    // Each process with the number of its rounds, unless it needs no more.
    let mut rounds = BTreeMap::<Process, Option<u64>>::new();
    while !shared.is_stopping() {
        let others = process::all_ids().filter(|pid| *pid != std::process::id());
        let round = |process| {
            let count = rounds.get(&process).copied().unwrap_or(Some(0)).map(|count| count + 1);
            let is_due = |count: u64| count < EAGER_ROUNDS || count.is_multiple_of(EAGER_ROUNDS);
            (process, count.filter(|count| !is_due(*count) || !settle(process, shared)))
        };
        rounds = others.filter_map(Process::with_pid).map(round).collect();
        _ = ipc::enter_namespace(std::process::id());
        thread::park_timeout(INTERVAL);
    }
}

/// Says whether the process has the probe now, or never will.
fn settle<S>(process: Process, shared: &Shared<S>) -> bool {
    let (pid, maps) = (process.pid, process.maps().unwrap_or_default());
    if has_probe(&maps) || !has_rocm(&maps) {
        return has_probe(&maps);
    }
    // If that fails, `connect` says that the process is in a container.
    _ = ipc::enter_namespace(pid);
    (shared.say)(match connect(process, &[]) {
        Err(Refusal::NoSafeThread) => return false,
        Err(why) => format!("cannot load the probe into process {pid}: {why}"),
        Ok(_) => format!("loaded the probe into process {pid} through ptrace"),
    });
    true
}
