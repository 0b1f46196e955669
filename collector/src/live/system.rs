//! Bindings: signals, processes and the loader.

use std::ffi::{CStr, CString, c_char, c_void};
use std::io;
use std::mem::{MaybeUninit, transmute, zeroed};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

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
            let (mut awaited, mut mask_before) = (zeroed(), zeroed());
            for signal in FORWARDED.into_iter().chain([libc::SIGCHLD]) {
                libc::sigaddset(&raw mut awaited, signal);
            }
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
        command.spawn()
    }

    /// Waits for one of the signals, with no child to forward it to.
    pub fn next_signal(&self, longest: Duration) -> Option<i32> {
        let (tv_sec, tv_nsec) = (longest.as_secs() as _, longest.subsec_nanos().into());
        let longest = libc::timespec { tv_sec, tv_nsec };
        // SAFETY: the set is initialised.
        let signal = unsafe { libc::sigtimedwait(&self.awaited, std::ptr::null_mut(), &longest) };
        (signal > 0 && !super::request::take(signal)).then_some(signal)
    }

    /// Whether this is a signal with which users and schedulers end a job. Under `nohup`, a hang-up
    /// is not.
    pub fn asks_to_end(signal: i32) -> bool {
        // SAFETY: all zeros is a valid action, and none is installed.
        let is_ignored = unsafe {
            let mut action: libc::sigaction = zeroed();
            libc::sigaction(signal, std::ptr::null(), &raw mut action);
            action.sa_sigaction == libc::SIG_IGN
        };
        [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM].contains(&signal)
            || signal == libc::SIGHUP && !is_ignored
    }

    /// Forwards signals until the child has ended.
    pub fn wait(&self, child: &mut Child) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            // SAFETY: the child has not been waited for, so its ID is still its own.
            unsafe {
                let mut sent: libc::siginfo_t = zeroed();
                let signal = libc::sigwaitinfo(&raw const self.awaited, &raw mut sent);
                // A terminal signals its whole foreground group, so the child has those already.
                // Only its hang-up goes to the leader of the session alone.
                let is_ours_alone = sent.si_code != libc::SI_KERNEL
                    || signal == libc::SIGHUP && libc::getsid(0) == libc::getpid();
                let is_echo = sent.si_code == libc::SI_USER && sent.si_pid() == child.id() as i32;
                let is_request = super::request::take(signal);
                if FORWARDED.contains(&signal) && is_ours_alone && !is_echo && !is_request {
                    libc::kill(child.id() as i32, signal);
                }
            }
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // SAFETY: the sets are initialised.
        unsafe {
            // Those that are pending were meant for the child.
            let now = zeroed();
            while libc::sigtimedwait(&raw const self.awaited, std::ptr::null_mut(), &now) > 0 {}
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask_before, std::ptr::null_mut());
        }
    }
}

/// Whether a process has this ID.
pub fn exists(pid: u32) -> bool {
    // SAFETY: signal 0 sends nothing.
    let answer = unsafe { libc::kill(pid as i32, 0) };
    answer == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

pub fn user() -> u32 {
    // SAFETY: it cannot fail.
    unsafe { libc::geteuid() }
}

/// Whether libraries can be loaded from this folder's file system.
pub fn allows_code(folder: &Path) -> bool {
    let Ok(folder) = CString::new(folder.as_os_str().as_bytes()) else { return false };
    let mut system = MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: on success it has filled in the structure.
    unsafe {
        libc::statvfs(folder.as_ptr(), system.as_mut_ptr()) == 0
            && system.assume_init().f_flag & libc::ST_NOEXEC == 0
    }
}

/// Loads the probe into this process for good, and has it join a session.
pub fn load_probe(path: &Path, session: &str) -> Result<(), String> {
    type Join = unsafe extern "C" fn(*const c_char) -> bool;
    let session = CString::new(session).map_err(|error| error.to_string())?;
    let join = function_of(path, c"rocspan_join")?;
    // SAFETY: the file is our probe, whose function has that type.
    unsafe {
        let joined = transmute::<*mut c_void, Join>(join)(session.as_ptr());
        joined.then_some(()).ok_or_else(|| "it could not attach the shared memory".into())
    }
}

/// Loads HIP into this process for good, starts it, and returns the status of a call.
pub fn count_hip_devices(library: &Path) -> Result<i32, String> {
    type Count = unsafe extern "C" fn(*mut i32) -> i32;
    let count = function_of(library, c"hipGetDeviceCount")?;
    // SAFETY: HIP's function has that type.
    unsafe {
        let count = transmute::<*mut c_void, Count>(count);
        // A HIP that was loaded by name is hooked during its first call, which is not recorded.
        count(&mut 0);
        Ok(count(&mut 0))
    }
}

/// Loads a library for good, and returns the address of one of its functions.
fn function_of(library: &Path, name: &CStr) -> Result<*mut c_void, String> {
    let path = CString::new(library.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
    // SAFETY: the callers name our probe or a ROCm library, and the loader explains each failure.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_NODELETE);
        let function =
            if library.is_null() { library } else { libc::dlsym(library, name.as_ptr()) };
        if function.is_null() {
            return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into());
        }
        Ok(function)
    }
}
