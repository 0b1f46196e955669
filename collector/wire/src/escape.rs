//! How a process that cannot reach its session's memory says so.
//!
//! It sends one datagram to an abstract socket. That takes no file, and works across users and
//! across IPC, PID and mount namespaces. The session's address shows that the sender is of the job.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// A process that uses ROCm and is not traced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Escape {
    /// Its ID, as it sees that itself.
    pub pid: u32,
    /// Its program's name.
    pub name: String,
    /// What follows "because".
    pub why: String,
}

/// Any user can list the names of sockets, so this has only half of the address.
fn socket_of(session: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name([b"rocspan-", &session.as_bytes()[..session.len() / 2]].concat())
}

impl Escape {
    /// Prepares the report. Sending it allocates nothing and never waits.
    pub fn report(&self, session: &str) -> impl FnOnce() + use<> {
        let Self { pid, name, why } = self;
        let (to, text) = (socket_of(session), format!("{session}\0{pid}\0{name}\0{why}"));
        let send = move || {
            let socket = UnixDatagram::unbound()?;
            socket.set_nonblocking(true)?;
            socket.send_to_addr(text.as_bytes(), &to?)
        };
        // It fails if the session is over, and then nobody is left to tell.
        move || _ = send()
    }
}

/// Takes the reports of one session.
pub struct Listener {
    socket: UnixDatagram,
    session: String,
}

impl Listener {
    /// Listens for the session with this address.
    pub fn bind(session: String) -> io::Result<Self> {
        let socket = UnixDatagram::bind_addr(&socket_of(&session)?)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, session })
    }

    /// Some of the reports that have come. It does not wait.
    pub fn take(&self) -> Vec<Escape> {
        let mut bytes = [0; 512];
        let receive = |_| {
            let length = self.socket.recv(&mut bytes).ok()?;
            Some(self.parse(&String::from_utf8_lossy(&bytes[..length])))
        };
        (0..64).map_while(receive).flatten().collect()
    }

    fn parse(&self, text: &str) -> Option<Escape> {
        let [session, pid, name, why] = text.split('\0').collect::<Vec<_>>()[..] else {
            return None;
        };
        let escape = Escape { pid: pid.parse().ok()?, name: name.into(), why: why.into() };
        (session == self.session).then_some(escape)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sender_who_knows_the_whole_address_is_heard() {
        let session = format!("{}-1234567890123", std::process::id());
        let listener = Listener::bind(session.clone()).unwrap();
        let escape = Escape { pid: 7, name: "worker".into(), why: "it hid".into() };
        escape.report(&session.replace("0123", "0000"))();
        escape.report(&session)();
        assert_eq!(listener.take(), [escape]);
    }
}
