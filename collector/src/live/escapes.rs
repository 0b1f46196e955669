//! Finds the descendants that use a GPU without the probe.
//!
//! The probe follows a program into most children, and reports for itself where it cannot join.
//! This finds the rest: those of `system` or `execl` after the environment was cleared, those of a
//! static program, and those that cannot load the probe.

use std::collections::{BTreeMap, BTreeSet};

use rocspan_wire::escape::Escape;

use super::Recorder;
use super::process::{self, Mapping, Process};

/// A process that uses a GPU has this mapped.
const HSA: [&str; 1] = ["libhsa-runtime64"];
/// A process is looked at in each of its first polls, and then in one out of so many if the probe
/// would report for it.
const EAGER_POLLS: u64 = 16;

/// Watches a process and its descendants.
pub struct EscapeWatch {
    root: u32,
    /// The IDs of all the host's processes at the last poll.
    seen: BTreeSet<u32>,
    /// Each of the tree's processes, with the number of its polls unless it needs no more.
    tree: BTreeMap<u32, (Process, Option<u64>)>,
}

impl EscapeWatch {
    /// For a child that was started through [`Recorder::trace`].
    pub fn new(root: u32) -> Self {
        Self { root, seen: BTreeSet::new(), tree: BTreeMap::new() }
    }

    /// Has the trace name the processes that have escaped since the last call. Call it a few times
    /// a second.
    pub fn poll<S>(&mut self, recorder: &Recorder<S>) {
        self.follow_tree();
        for (process, polls) in self.tree.values_mut() {
            let Some(count) = polls else { continue };
            *count += 1;
            if *count > EAGER_POLLS && !count.is_multiple_of(EAGER_POLLS) {
                continue;
            }
            let maps = process.maps().unwrap_or_default();
            // The list breaks off if the process exits or calls `exec` while it is being read. The
            // stack comes after all libraries.
            if !maps.iter().any(Mapping::is_main_stack) {
                continue;
            }
            let has_hsa = maps.iter().any(|mapping| mapping.is_of(&HSA));
            // Its report would not reach us.
            let is_cut_off = process.has_other("ipc") && process.has_other("net");
            let why = match (process::has_probe(&maps), is_cut_off) {
                (false, _) => Some("it was started without the probe"),
                (true, true) => Some("it has its own IPC and network namespaces"),
                (true, false) => None,
            };
            if !has_hsa {
                *count = if why.is_some() { 0 } else { *count };
                continue;
            }
            *polls = None;
            let has_opted_out = process.session().is_some_and(|session| session.is_empty());
            if let Some(why) = why.filter(|_| !has_opted_out) {
                let name = process.status_field("Name").unwrap_or_default();
                recorder.drain.report(Escape { pid: process.pid, name, why: why.into() });
            }
        }
    }

    /// Reads only the processes that are new, since a host may have thousands.
    fn follow_tree(&mut self) {
        let all: BTreeSet<u32> = process::all_ids().collect();
        let mut new: Vec<_> =
            all.difference(&self.seen).filter_map(|pid| Process::with_parent(*pid)).collect();
        while let Some(index) = new
            .iter()
            .position(|(it, parent)| it.pid == self.root || self.tree.contains_key(parent))
        {
            let (process, _) = new.swap_remove(index);
            self.tree.insert(process.pid, (process, Some(0)));
        }
        self.tree.retain(|pid, _| all.contains(pid));
        self.seen = all;
    }
}
