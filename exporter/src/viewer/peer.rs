//! Finds out which user is at the other end of a loopback connection.
//!
//! The link is on the browser's command line, which everyone on a shared host can read.

use std::net::{Ipv4Addr, SocketAddr};

use procfs::ProcError;
use procfs::net::{TcpNetEntry, tcp, tcp6};

/// Whether a connection to our `port` may be served: Linux's table of sockets shows `peer` as ours
/// or root's. Root relays connections under WSL, and could read the trace anyway.
pub fn is_trusted(peer: SocketAddr, port: u16) -> bool {
    // Reading the table is not atomic, so it may skip a socket while others come and go.
    const ATTEMPTS: usize = 3;
    (0..ATTEMPTS).any(|_| sockets().is_some_and(|all| is_ours_or_roots(&all, peer.port(), port)))
}

/// `None` if a table is there and cannot be understood.
fn sockets() -> Option<Vec<TcpNetEntry>> {
    let mut all = Vec::new();
    for table in [tcp(), tcp6()] {
        match table {
            Ok(sockets) => all.extend(sockets),
            Err(ProcError::NotFound(_) | ProcError::PermissionDenied(_)) => {}
            Err(_) => return None,
        }
    }
    Some(all)
}

fn is_ours_or_roots(sockets: &[TcpNetEntry], peer_port: u16, port: u16) -> bool {
    let owner = |local_port: u16, remote_port: u16| {
        let found = sockets.iter().find(|socket| {
            // A socket that was closed has no inode, and is listed as root's.
            socket.inode != 0
                && socket.local_address.ip().to_canonical() == Ipv4Addr::LOCALHOST
                && socket.local_address.port() == local_port
                && socket.remote_address.port() == remote_port
        });
        found.map(|socket| socket.uid)
    };
    // A system that does not even list our listener cannot tell its users apart.
    let Some(ours) = owner(port, 0) else { return true };
    owner(peer_port, port).is_some_and(|user| user == ours || user == 0)
}

#[cfg(test)]
mod tests {
    use procfs::net::TcpNetEntries;
    use procfs::{FromBufReadSI, current_system_info};

    use super::*;

    #[test]
    fn only_an_open_socket_of_ours_or_roots_is_trusted() {
        let v4 = format!("{:08X}", u32::from_ne_bytes([127, 0, 0, 1]));
        let v6 = format!("{:016}{:08X}{v4}", 0, u32::from_ne_bytes([0, 0, 0xff, 0xff]));
        // The address, the local and remote ports, the user and the inode. The first listens.
        let rows = [
            (&v4, 9, 0, 1000, 1),
            (&v4, 1, 9, 1000, 2),
            (&v6, 2, 9, 1000, 3),
            (&v4, 3, 9, 0, 4),
            (&v4, 4, 9, 1001, 5),
            (&v4, 5, 9, 0, 0),
        ];
        let lines = rows.map(|(ip, local, remote, user, inode)| {
            format!("0: {ip}:{local:04X} {ip}:{remote:04X} 01 0:0 0:0 0 {user} 0 {inode}\n")
        });
        let text = format!("heading\n{}", lines.concat());
        let table = TcpNetEntries::from_buf_read(text.as_bytes(), current_system_info()).unwrap();
        let trusted: Vec<_> = (1..=6).filter(|it| is_ours_or_roots(&table.0, *it, 9)).collect();
        assert_eq!(trusted, [1, 2, 3]);
    }
}
