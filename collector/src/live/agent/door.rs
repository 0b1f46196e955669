//! The agent's folder, which holds the probe and the socket at which probes knock.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rocspan_wire::knock;

use crate::live::{Error, probe};

/// How often the node is searched when no probe knocks.
const SCAN_INTERVAL: Duration = Duration::from_secs(2);

pub struct Door {
    pub probe: PathBuf,
    socket: UnixDatagram,
    _lock: File,
}

impl Door {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let open = || {
            // Before the probe is replaced, which another agent's jobs would then load.
            let earlier = File::open(folder).ok().map(lock).transpose()?;
            let probe = probe::install(folder)?;
            let lock = earlier.map_or_else(|| lock(File::open(folder)?), Ok)?;
            let path = knock::socket_beside(&probe);
            _ = fs::remove_file(&path);
            let socket = UnixDatagram::bind(&path)?;
            fs::set_permissions(&path, Permissions::from_mode(0o666))?;
            socket.set_read_timeout(Some(SCAN_INTERVAL))?;
            Ok(Self { probe, socket, _lock: lock })
        };
        if probe::PROBE.is_empty() {
            return Err(Error::NoProbe);
        }
        open().map_err(|error| Error::ProbeFolder(folder.into(), error))
    }

    /// Waits for a knock, or for the next search, and takes up to `most` more that have come.
    pub fn wait(&self, most: usize) {
        _ = self.socket.recv(&mut []);
        _ = self.socket.set_nonblocking(true);
        _ = (0..most).find(|_| self.socket.recv(&mut []).is_err());
        _ = self.socket.set_nonblocking(false);
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        _ = fs::remove_file(knock::socket_beside(&self.probe));
    }
}

fn lock(folder: File) -> io::Result<File> {
    match folder.try_lock() {
        Err(TryLockError::WouldBlock) => Err(io::Error::other("another agent is using it")),
        _ => Ok(folder),
    }
}
