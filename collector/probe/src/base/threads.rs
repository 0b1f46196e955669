//! Starting the probe's own threads, and waiting for the program's.

use std::io;
use std::time::{Duration, Instant};

use super::sys;

/// Far more than a hook runs between reading a pointer and using it.
const ENOUGH_CPU: Duration = Duration::from_micros(200);
const GRACE_TIMEOUT: Duration = Duration::from_secs(5);
/// Fields of `stat`.
const STATE: usize = 3;
const FLAGS: usize = 9;
const PF_FORKNOEXEC: u32 = 0x40;

/// Starts a thread on which none of the program's signal handlers runs.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    // The thread inherits this mask.
    let mut mask = [0; 16];
    sys::pthread_sigmask(sys::SIG_SETMASK, &[u64::MAX; 16], &mut mask);
    let thread = std::thread::Builder::new().name("rocspan".into()).spawn(work);
    sys::pthread_sigmask(sys::SIG_SETMASK, &mask, &mut [0; 16]);
    thread.map(drop)
}

/// Waits until no thread can still be about to use a pointer that it read before this call: each
/// has since been asleep or has run for a while. A pause of any length would not show that, since a
/// busy machine can keep a thread waiting for longer. Says whether they all got that far.
pub fn wait_for_grace_period() -> bool {
    let Some(others) = others() else { return false };
    let mut behind: Vec<_> = others
        .into_iter()
        .filter_map(|thread| Some((thread, sys::cpu_time(thread)? + ENOUGH_CPU)))
        .collect();
    let began = Instant::now();
    loop {
        behind.retain(|&(thread, enough)| {
            sys::cpu_time(thread).is_some_and(|used| used < enough) && !is_asleep(thread)
        });
        if behind.is_empty() || began.elapsed() > GRACE_TIMEOUT {
            return behind.is_empty();
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn is_asleep(thread: u32) -> bool {
    matches!(stat_field(thread, STATE).as_deref(), Some("S" | "Z"))
}

/// Whether the probe's threads are all that is left of the program.
pub fn has_program_ended() -> bool {
    let is_ours = |thread: u32| {
        std::fs::read(format!("/proc/self/task/{thread}/comm"))
            .is_ok_and(|name| name == b"rocspan\n")
    };
    let has_ended = |thread| matches!(stat_field(thread, STATE).as_deref(), None | Some("Z"));
    others().is_some_and(|others| {
        others.into_iter().all(|it| has_ended(it) || is_ours(it) && it != std::process::id())
    })
}

fn others() -> Option<Vec<u32>> {
    let tasks = std::fs::read_dir("/proc/self/task").ok()?;
    let threads = tasks.filter_map(|task| task.ok()?.file_name().to_str()?.parse().ok());
    Some(threads.filter(|&thread| thread != sys::thread_id()).collect())
}

pub fn process_name() -> Option<Vec<u8>> {
    Some(std::fs::read("/proc/self/comm").ok()?.trim_ascii_end().into())
}

/// Whether this process was forked, and has not called `exec` since.
pub fn is_forked() -> bool {
    let flags = stat_field(std::process::id(), FLAGS).and_then(|flags| flags.parse::<u32>().ok());
    flags.is_some_and(|flags| flags & PF_FORKNOEXEC != 0)
}

pub fn stat_field(thread: u32, number: usize) -> Option<String> {
    let stat = std::fs::read(format!("/proc/self/task/{thread}/stat")).ok()?;
    // The second field is the name, which may hold anything.
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    after_name.split_whitespace().nth(number - 3).map(String::from)
}
