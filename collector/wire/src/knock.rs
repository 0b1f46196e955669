//! How a dormant probe tells the node's agent that there is a new mailbox.
//!
//! It sends an empty datagram to a socket beside its own file. A container that has the probe's
//! folder thus reaches the agent, whatever its namespaces are. The datagram only makes the agent
//! look sooner, so it needs no trust.

use std::io;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

/// The socket of the agent that has stored this probe.
pub fn socket_beside(probe: &Path) -> PathBuf {
    probe.with_file_name("agent.sock")
}

/// Says whether an agent is there. It never waits.
pub fn knock(probe: &Path) -> bool {
    let path = socket_beside(probe);
    let send = || {
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        socket.send_to(&[], &path)
    };
    // With a full queue, the agent is about to look anyway.
    path.exists() && send().err().is_none_or(|error| error.kind() == io::ErrorKind::WouldBlock)
}
