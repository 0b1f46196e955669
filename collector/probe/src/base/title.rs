//! The process's title: its name, which Linux cuts at 15 bytes, completed from its command line.
//!
//! A program takes a new title by writing over its arguments, as vLLM's workers do after they have
//! begun to use their GPUs. No argument may leave the process, so only a first word is completed.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::threads;

const CUT_AT: usize = 15;
/// How many words of the command line are watched. The environment follows it.
const WATCHED: usize = 4;
/// Fields of `stat`.
const ARG_START: usize = 48;
const ENV_END: usize = 51;

/// The address of what is watched, or 0.
static COMMAND_LINE: OnceLock<usize> = OnceLock::new();
/// Its hash when the title was last read.
static SEEN: AtomicU64 = AtomicU64::new(0);

pub fn read() -> Option<Vec<u8>> {
    let address = *COMMAND_LINE.get_or_init(|| locate().unwrap_or(0));
    _ = SEEN.compare_exchange(0, hash(address), Relaxed, Relaxed);
    let name = threads::process_name()?;
    Some(completed(&name, &std::fs::read("/proc/self/cmdline").unwrap_or_default()).into())
}

/// Whether the program has written over its command line since this was last asked.
#[inline]
pub fn has_changed() -> bool {
    let now = hash(COMMAND_LINE.get().copied().unwrap_or(0));
    now != SEEN.load(Relaxed) && SEEN.swap(now, Relaxed) != now
}

fn locate() -> Option<usize> {
    let field = |number| threads::stat_field(std::process::id(), number)?.parse::<usize>().ok();
    let (start, end) = (field(ARG_START)?, field(ENV_END)?);
    // A program may have told Linux of another place, which it can unmap. The random bytes that the
    // kernel gives each program lie on the first stack, just below the true one.
    const AT_RANDOM: usize = 25;
    unsafe extern "C" {
        safe fn getauxval(entry: usize) -> usize;
    }
    let is_on_stack = start.wrapping_sub(getauxval(AT_RANDOM)) < 1 << 16;
    (is_on_stack && end.saturating_sub(start) >= WATCHED * size_of::<u64>()).then_some(start)
}

#[inline]
fn hash(address: usize) -> u64 {
    if address == 0 {
        return 0;
    }
    // SAFETY: the first stack is mapped for good. A write meanwhile only makes this happen again.
    let words = unsafe { (address as *const [u64; WATCHED]).read_unaligned() };
    words.into_iter().fold(1, |hash, word| hash.rotate_left(7) ^ word)
}

fn completed<'a>(name: &'a [u8], command_line: &'a [u8]) -> &'a [u8] {
    let is_end = |byte: &u8| *byte == 0 || *byte == b'=' || byte.is_ascii_whitespace();
    let first = command_line.split(is_end).next().unwrap_or_default();
    let file = first.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    let is_whole = |word: &&[u8]| name.len() == CUT_AT && word.starts_with(name);
    [first, file].into_iter().find(is_whole).unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_first_word_is_completed() {
        for (name, command_line, title) in [
            ("VLLM::Worker_TP", "VLLM::Worker_TP1\0\0\0", "VLLM::Worker_TP1"),
            ("all_reduce_perf", "/opt/all_reduce_perf_mpi\0-b\08\0", "all_reduce_perf_mpi"),
            ("a_very_long_job", "a_very_long_job_name --token abc", "a_very_long_job_name"),
            ("serve --key abc", "serve --key abcdef", "serve --key abc"),
            ("a_long_name_key", "a_long_name_key=abc", "a_long_name_key"),
            ("python", "python3.12\0train.py\0", "python"),
        ] {
            assert_eq!(completed(name.as_bytes(), command_line.as_bytes()), title.as_bytes());
        }
    }
}
