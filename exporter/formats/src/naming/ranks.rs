//! Keeps the ranks of a job, which all get one command line, from replacing each other's files.

use std::path::{Path, PathBuf};

use rocspan_collector::record::{Event, JobIdentity, Process, Record};
use rocspan_collector::sink::{Report, Sink, SinkError};

use super::Template;
use crate::output_file::{is_stream, with_suffix};

/// The rank in `identity`, if it has to leave the name to another rank.
///
/// Only one rank keeps a name that does not tell ranks apart: the one that its last number names,
/// since a shell may have put that there, or else rank 0. This needs no lock, which would not hold
/// on every shared file system, nor against a rank that starts after another has ended.
pub fn rank_to_add(name: &Template, identity: &JobIdentity) -> Option<u32> {
    let (rank, size) = (identity.rank?, identity.world_size.unwrap_or(u32::MAX));
    let fill = |rank: u32, host: &str, pid| {
        let job = JobIdentity { rank: Some(rank), ..JobIdentity::default() };
        name.fill(&Process { pid, host: Some(host.into()), job, ..Process::default() })
    };
    let path = fill(0, "a", 0);
    // Ranks may share a host, and in containers they all get the same process ID.
    let is_own = path != fill(1, "a", 0) || path != fill(0, "b", 0) && path != fill(0, "a", 1);
    let text = path.to_string_lossy();
    let last = text.rsplit(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty());
    let keeper = last.and_then(|it| it.parse().ok()).filter(|it| *it < size).unwrap_or(0);
    (!is_own && !is_stream(&path) && rank != keeper).then_some(rank)
}

/// `a-rank3.pftrace` for `a.pftrace`, and `a-rank3.otlp.jsonl` for `a.otlp.jsonl`.
pub fn with_rank(path: &Path, rank: u32) -> PathBuf {
    with_suffix(path, &format!("-rank{rank}"))
}

/// Tells the user if a name has `%rank%` and a process has no rank.
#[derive(Default)]
pub struct MissingRanks(bool);

impl Sink for MissingRanks {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        let lacks = |it: &Record| matches!(&it.event, Event::Process(it) if it.job.rank.is_none());
        self.0 = self.0 || records.iter().any(lacks);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        let note = "%rank% has no value, since no launcher gave a rank: the process's ID stands in \
            the name, as in pid4711";
        Ok(Report { notes: self.0.then(|| note.into()).into_iter().collect(), ..Report::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keepers(name: &str) -> Vec<u32> {
        let template = Template::new(name.as_ref(), &["app".into()]);
        let identity =
            |rank| JobIdentity { rank: Some(rank), world_size: Some(4), ..Default::default() };
        (0..4).filter(|rank| rank_to_add(&template, &identity(*rank)).is_none()).collect()
    }

    #[test]
    fn one_rank_keeps_a_name_that_all_would_share() {
        assert_eq!(keepers("a.pftrace"), [0]);
        assert_eq!(keepers("%tag%-70b.pftrace"), [0]);
        assert_eq!(keepers("run1/a-002.pftrace"), [2]);
        assert_eq!(keepers("%pid%/a.pftrace"), [0]);
        assert_eq!(keepers("%hostname%.pftrace"), [0]);
        for name in ["%rank%.pftrace", "%nid%", "%hostname%/%pid%", "/dev/null"] {
            assert_eq!(keepers(name), [0, 1, 2, 3]);
        }
    }

    #[test]
    fn the_rank_goes_before_the_ending() {
        assert_eq!(
            with_rank("d/v1.5.otlp.jsonl".as_ref(), 3),
            Path::new("d/v1.5-rank3.otlp.jsonl")
        );
        assert_eq!(with_rank("d/v1.5".as_ref(), 3), Path::new("d/v1.5-rank3"));
    }
}
