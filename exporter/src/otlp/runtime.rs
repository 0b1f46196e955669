//! The tokio runtime under each client and server.

use std::io;

use tokio::runtime::{Builder, Runtime};

/// A runtime that has no worker threads: its tasks run on the thread that calls `block_on`.
pub fn new() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}
