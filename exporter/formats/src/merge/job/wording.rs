//! How the lines about a job name its processes and its times.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use foldhash::HashMap;
use rocspan_collector::record::Process;

use crate::import::importer::Traced;

/// The most ranks, or runs of ranks, that one line lists.
const MAX_LISTED: usize = 16;

/// A process, as its user knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Member {
    Rank(u32),
    /// One of several that have inherited a rank.
    Worker {
        rank: u32,
        pid: u32,
    },
    Pid(u32),
}

impl Member {
    pub fn of(process: &Process) -> Self {
        process.job.rank.map_or(Self::Pid(process.pid), Self::Rank)
    }

    /// For each process. A rank stands for the only one that has it, or has it and collectives.
    pub fn all(processes: &[Traced]) -> Vec<Self> {
        fn key(traced: &Traced) -> (Option<&str>, u32) {
            (traced.process.node(), traced.process.pid)
        }
        let mut ranks: HashMap<_, [BTreeSet<_>; 2]> = HashMap::default();
        for traced in processes {
            let [all, active] = ranks.entry(traced.process.job.rank).or_default();
            all.insert(key(traced));
            active.extend((!traced.collectives.all.is_empty()).then(|| key(traced)));
        }
        let member = |traced: &Traced| {
            let is_only = |those: &BTreeSet<_>| those.len() == 1 && those.contains(&key(traced));
            match traced.process.job.rank {
                Some(rank) if !ranks[&Some(rank)].iter().any(is_only) => {
                    Self::Worker { rank, pid: traced.process.pid }
                }
                _ => Self::of(&traced.process),
            }
        };
        processes.iter().map(member).collect()
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rank(rank) => write!(f, "rank {rank}"),
            Self::Worker { rank, pid } => write!(f, "process {pid} of rank {rank}"),
            Self::Pid(pid) => write!(f, "process {pid}"),
        }
    }
}

/// `ranks 0-2, 4`.
pub fn members(all: impl Iterator<Item = Member>) -> String {
    let all: Vec<_> = all.collect::<BTreeSet<_>>().into_iter().collect();
    if let [only] = all[..] {
        return only.to_string();
    }
    let follows = |one: &Member, next: &Member| matches!((one, next), (Member::Rank(one), Member::Rank(next)) if next - one == 1);
    let runs = all.chunk_by(follows).map(|run| match run {
        [Member::Rank(first), .., Member::Rank(last)] => format!("{first}-{last}"),
        [Member::Rank(only)] => only.to_string(),
        _ => run[0].to_string(),
    });
    let mut runs: Vec<_> = runs.collect();
    if runs.len() > MAX_LISTED {
        runs.splice(MAX_LISTED.., ["and more".to_owned()]);
    }
    let word = if matches!(all.first(), Some(Member::Rank(_))) { "ranks " } else { "" };
    format!("{word}{}", runs.join(", "))
}

/// `12.5µs`.
pub fn duration(nanos: u64) -> String {
    format!("{:.1?}", Duration::from_nanos(nanos))
}
