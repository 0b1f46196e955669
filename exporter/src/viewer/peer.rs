//! Whose a connection over loopback is.
//!
//! The link is on the browser's command line, which everyone on a shared host can read.

use std::fs;
use std::net::SocketAddr;

/// Whether Linux's table of sockets fails to show the far end as ours or root's. Root relays
/// connections under WSL, and could read the trace anyway. Without such a table, nobody is known
/// to be another user.
pub fn is_another_users(from: SocketAddr, to: SocketAddr) -> bool {
    let tables = ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/net/{name}")));
    let sockets =
        || tables.iter().flatten().flat_map(|table| table.lines()).filter_map(Socket::new);
    let owner = |from: u16, to: u16| sockets().find(|it| it.ports == [from, to]).map(|it| it.user);
    let Some(ours) = owner(to.port(), 0) else { return false };
    !owner(from.port(), to.port()).is_some_and(|user| user == ours || user == 0)
}

struct Socket {
    /// Its own, and its peer's, which is 0 if it listens.
    ports: [u16; 2],
    user: u32,
}

impl Socket {
    /// Only a socket on 127.0.0.1 that a process holds: one that was closed is listed as root's.
    fn new(line: &str) -> Option<Self> {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [_, own, peer, _, _, _, _, user, _, inode, ..] = fields[..] else { return None };
        let loopback = format!("{:08X}:", u32::from_ne_bytes([127, 0, 0, 1]));
        let own = own.split_once(&loopback).filter(|_| inode != "0")?.1;
        let [own, peer] = [own, peer.split_once(':')?.1].map(|it| u16::from_str_radix(it, 16).ok());
        Some(Self { ports: [own?, peer?], user: user.parse().ok()? })
    }
}
