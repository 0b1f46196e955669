//! Labels for processes and GPUs.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::page::Page;
use crate::summary::{Place, ProcessTitle};

/// A process's host, ID and rank.
pub type Who<'a> = (Option<&'a str>, u32, Option<u32>);

/// What to call the processes that their rank does not tell apart, by host and ID.
#[derive(Clone, Default)]
pub struct Titles(Rc<BTreeMap<Key, String>>);

type Key = (String, u32, Option<u32>);

impl Titles {
    pub fn of(processes: &[ProcessTitle]) -> Self {
        let mut ranks = BTreeMap::<_, BTreeMap<_, _>>::new();
        for it in processes {
            let key = (it.host.clone().unwrap_or_default(), it.pid, it.rank);
            ranks.entry(it.rank).or_default().insert(key, it.name.as_deref());
        }
        let shared = ranks.into_iter().filter(|(_, members)| members.len() > 1);
        let titles = shared.flat_map(|(rank, members)| {
            let names: BTreeSet<_> = members.values().flatten().collect();
            let names_differ = names.len() == members.len();
            members.into_iter().map(move |(key, name)| {
                let own = name
                    .filter(|_| names_differ)
                    .map_or_else(|| format!("pid {}", key.1), Into::into);
                (key, rank.iter().fold(own, |own, rank| format!("rank {rank} {own}")))
            })
        });
        Self(Rc::new(titles.collect()))
    }

    pub fn process(&self, (host, pid, rank): Who<'_>) -> String {
        let usual = || rank.map_or_else(|| format!("pid {pid}"), |rank| format!("rank {rank}"));
        self.0.get(&(host.unwrap_or_default().into(), pid, rank)).cloned().unwrap_or_else(usual)
    }
}

/// Labels a process with just those of host, rank, title and ID that tell it from the others.
pub struct Labels {
    titles: Titles,
    hosts_differ: bool,
    processes_differ: bool,
}

impl Page {
    pub fn labels<'a>(&self, all: impl Iterator<Item = Who<'a>> + Clone) -> Labels {
        let pairs = || all.clone().zip(all.clone().skip(1));
        Labels {
            titles: self.titles.clone(),
            hosts_differ: pairs().any(|(a, b)| a.0 != b.0),
            processes_differ: pairs().any(|(a, b)| (a.1, a.2) != (b.1, b.2)),
        }
    }
}

impl Labels {
    /// `what`, after the process that it is of.
    pub fn label(&self, who: Who<'_>, what: &str) -> String {
        let (host, process) =
            (who.0.filter(|_| self.hosts_differ && who.2.is_none()), self.titles.process(who));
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
