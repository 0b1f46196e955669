//! The signals of rocspan and of the command that it runs: which are forwarded, and the bindings
//! that this takes.

use std::io;
use std::mem::zeroed;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::witness::Witness;

/// How long a sender may take to reach all of a job. Slurm and systemd go process by process.
const SENDERS_ROUND: Duration = Duration::from_millis(50);
/// After this, a signal that the witness got and we did not is forgotten.
const WITNESS_MEMORY: Duration = Duration::from_millis(500);

/// What users and schedulers send to a job.
const FORWARDED: [i32; 8] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGWINCH,
];

/// Runs a command in our place: signals that are sent to us go to it.
///
/// Make this before any thread is started. When it is dropped, signals reach us again.
pub struct Supervisor {
    awaited: libc::sigset_t,
    mask_before: libc::sigset_t,
    /// What we were started with for the signals whose handling we change.
    actions_before: [(i32, libc::sighandler_t); 2],
}

impl Supervisor {
    /// Takes over the signals.
    pub fn take_signals() -> Self {
        // SAFETY: all zeros is an empty set of signals, and no handler is installed.
        unsafe {
            let awaited = set_of(FORWARDED.into_iter().chain([libc::SIGCHLD]));
            let mut mask_before = zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, &raw const awaited, &raw mut mask_before);
            // We must hear of the child's end, and an output that grows too large must not end us.
            let actions_before = [(libc::SIGCHLD, libc::SIG_DFL), (libc::SIGXFSZ, libc::SIG_IGN)]
                .map(|(signal, action)| (signal, libc::signal(signal, action)));
            Self { awaited, mask_before, actions_before }
        }
    }

    /// Starts the command, with its signals as it would have had them without us.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let (mask, actions) = (self.mask_before, self.actions_before);
        // SAFETY: both functions may be called between `fork` and `exec`.
        unsafe {
            command.pre_exec(move || {
                actions.iter().for_each(|&(signal, action)| _ = libc::signal(signal, action));
                libc::pthread_sigmask(libc::SIG_SETMASK, &raw const mask, std::ptr::null_mut());
                Ok(())
            })
        };
        pass_on_sigpipe(command);
        command.spawn()
    }

    /// Waits for one of the signals, with no child to forward it to.
    pub fn next_signal(&self, longest: Duration) -> Option<i32> {
        let signal = receive(&self.awaited, longest)?.si_signo;
        (!super::request::take(signal)).then_some(signal)
    }

    /// Whether this is a signal with which users and schedulers end a job. Under `nohup`, a hang-up
    /// is not.
    pub fn asks_to_end(signal: i32) -> bool {
        [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM].contains(&signal)
            || signal == libc::SIGHUP && !is_ignored(signal)
    }

    /// Forwards signals until the child has ended, but not those that it was sent as well.
    pub fn wait(&self, child: &mut Child) -> io::Result<ExitStatus> {
        let (pid, mut witness) = (child.id() as i32, Witness::start());
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            let sent = receive(&self.awaited, WITNESS_MEMORY);
            let signal = sent.filter(|sent| is_for_child(sent, pid)).map(|sent| sent.si_signo);
            if signal.is_some() {
                std::thread::sleep(SENDERS_ROUND);
            }
            let mut shared = witness.take(&FORWARDED);
            // SAFETY: the child has not been waited for, so its ID is still its own.
            unsafe {
                if libc::getpgid(pid) != libc::getpgrp() {
                    shared.clear();
                }
                // Ours may still be pending, or be so again: `timeout` signals us, then the group.
                let repeats = set_of(shared.iter().copied());
                while let Some(repeat) = receive(&repeats, Duration::ZERO) {
                    super::request::take(repeat.si_signo);
                }
                if let Some(signal) = signal.filter(|signal| !shared.contains(signal)) {
                    libc::kill(pid, signal);
                }
            }
        }
    }
}

/// Notes a signal if it is a request, and says whether the child may be waiting for it.
fn is_for_child(sent: &libc::siginfo_t, child: i32) -> bool {
    let signal = sent.si_signo;
    // SAFETY: these calls only ask, and a signal from `kill` names its sender.
    let (leads_session, is_echo) = unsafe {
        (libc::getsid(0) == libc::getpid(), sent.si_code == libc::SI_USER && sent.si_pid() == child)
    };
    // A terminal signals its whole foreground group, so the child has those already. Only its
    // hang-up goes to the leader of the session alone.
    let is_ours_alone = sent.si_code != libc::SI_KERNEL || signal == libc::SIGHUP && leads_session;
    !super::request::take(signal) && FORWARDED.contains(&signal) && is_ours_alone && !is_echo
}

fn set_of(signals: impl IntoIterator<Item = i32>) -> libc::sigset_t {
    // SAFETY: all zeros is an empty set of signals.
    unsafe {
        let mut set = zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&raw mut set, signal));
        set
    }
}

/// Waits for one of these blocked signals.
fn receive(signals: &libc::sigset_t, longest: Duration) -> Option<libc::siginfo_t> {
    let (tv_sec, tv_nsec) = (longest.as_secs() as _, longest.subsec_nanos().into());
    // SAFETY: all zeros is a valid description of a signal.
    unsafe {
        let mut sent = zeroed();
        let signal =
            libc::sigtimedwait(signals, &raw mut sent, &libc::timespec { tv_sec, tv_nsec });
        (signal > 0).then_some(sent)
    }
}

static IGNORED_SIGPIPE: AtomicBool = AtomicBool::new(false);

/// Rust ignores `SIGPIPE` from before `main`, so this must look earlier still.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        IGNORED_SIGPIPE.store(is_ignored(libc::SIGPIPE), Relaxed);
    }
    note
};

/// Has a command ignore `SIGPIPE` if we were started so, as systemd's services are.
pub fn pass_on_sigpipe(command: &mut Command) {
    if IGNORED_SIGPIPE.load(Relaxed) {
        // SAFETY: the function may be called between `fork` and `exec`.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGPIPE, libc::SIG_IGN);
                Ok(())
            })
        };
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid action, and none is installed.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // Those that are pending were meant for the child.
        while receive(&self.awaited, Duration::ZERO).is_some() {}
        // SAFETY: the set is initialised.
        unsafe {
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask_before, std::ptr::null_mut())
        };
    }
}
