//! Labels for processes and GPUs.

use crate::summary::Place;

/// A process's host, ID and rank.
pub type Who<'a> = (Option<&'a str>, u32, Option<u32>);

/// Labels a process with just those of host, rank and ID that tell it from the others.
pub struct Labels {
    hosts_differ: bool,
    processes_differ: bool,
}

impl Labels {
    pub fn of<'a>(all: impl Iterator<Item = Who<'a>> + Clone) -> Self {
        let pairs = || all.clone().zip(all.clone().skip(1));
        Self {
            hosts_differ: pairs().any(|(a, b)| a.0 != b.0),
            processes_differ: pairs().any(|(a, b)| (a.1, a.2) != (b.1, b.2)),
        }
    }

    /// `what`, after the process that it is of.
    pub fn label(&self, who: Who<'_>, what: &str) -> String {
        let (host, process) =
            (who.0.filter(|_| self.hosts_differ && who.2.is_none()), process(who));
        let parts = [host, self.processes_differ.then_some(&*process), Some(what)];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    pub fn gpu(&self, place: &Place) -> String {
        self.label(who(place), &place.gpu)
    }
}

pub fn who(place: &Place) -> Who<'_> {
    (place.host.as_deref(), place.pid, place.rank)
}

pub fn process((_, pid, rank): Who<'_>) -> String {
    rank.map_or_else(|| format!("pid {pid}"), |rank| format!("rank {rank}"))
}
