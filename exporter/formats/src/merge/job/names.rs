//! Ranks from the names of files and folders, for recordings that hold none.

use std::collections::BTreeSet;
use std::path::Path;

use crate::import::importer::Traced;

/// The rank in the last part of a path that has one, and whether that part starts with it.
fn find(path: &Path) -> Option<(u32, bool)> {
    path.iter().rev().find_map(|part| {
        let part = part.to_string_lossy().to_ascii_lowercase();
        part.match_indices("rank").find_map(|(at, word)| {
            let (before, after) = (&part[..at], &part[at + word.len()..]);
            let is_local = before.trim_end_matches(SEPARATORS).ends_with("local");
            if is_local || before.ends_with(char::is_alphabetic) {
                return None;
            }
            let mut digits = after.trim_start_matches(SEPARATORS).split(|c: char| !c.is_numeric());
            Some((digits.next()?.parse().ok()?, at == 0))
        })
    })
}

const SEPARATORS: [char; 5] = ['-', '_', '.', ' ', '='];

/// The rank that a path names, as `rank12/` and `trace_rank-3.json` do.
pub fn rank_in(path: &Path) -> Option<u32> {
    find(path).map(|(rank, _)| rank)
}

/// A name such as `lora_rank16` counts only if it tells the inputs apart.
pub fn assign_ranks(processes: &mut [Traced]) {
    let all: BTreeSet<_> = processes.iter().filter_map(|it| rank_in(&it.file.path)).collect();
    for traced in processes.iter_mut().filter(|traced| traced.process.job.rank.is_none()) {
        if let Some((rank, leads)) = find(&traced.file.path)
            && (leads || all.len() > 1)
        {
            traced.process.job.rank = Some(rank);
        }
    }
    // Outputs pad ranks to one width, so that they sort by name. Not every recording tells it.
    let highest = processes.iter().filter_map(|traced| traced.process.job.rank).max().unwrap_or(0);
    if highest < 10 {
        return;
    }
    for job in processes.iter_mut().map(|traced| &mut traced.process.job) {
        if job.rank.is_some() && job.world_size.is_none() {
            job.highest_rank.get_or_insert(highest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_is_a_word_of_its_own_with_a_number() {
        for (path, rank) in [
            ("out/rank12/run_results.db", Some(12)),
            ("Rank_007/x.csv", Some(7)),
            ("rank1/trace.local_rank0-rank-9.json", Some(9)),
            ("ranks/frank2/rank.db", None),
            ("rank99999999999/x.db", None),
        ] {
            assert_eq!(rank_in(Path::new(path)), rank, "{path}");
        }
    }
}
