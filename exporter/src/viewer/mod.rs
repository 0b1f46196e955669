//! Hands a trace to ui.perfetto.dev, which runs in the user's browser and uploads nothing.
//!
//! The trace goes only to a request that comes over loopback, from this user, from that site, and
//! for a path that cannot be guessed.

mod body;
mod gate;
mod peer;

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use body::FileBody;
use gate::Gate;
use http::{Request, Response};
use hyper::body::Incoming;

use crate::metrics::http_server::{Handler, HttpServer};

/// The only local port that the site's content security policy lets it fetch from.
pub const BROWSER_PORT: u16 = 9001;

const SITE: &str = "https://ui.perfetto.dev";

/// A port on loopback, and the secret path of one trace.
pub struct Viewer {
    listener: TcpListener,
    gate: Gate,
}

impl Viewer {
    /// Listens on `port`, or on any free one if that is 0. The UI shows `name`.
    pub fn listen(port: u16, name: &str) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        Ok(Self { listener, gate: Gate::new(name)? })
    }

    /// Where it listens. If that is not [`BROWSER_PORT`], the user must forward that port here.
    pub fn port(&self) -> io::Result<u16> {
        Ok(self.listener.local_addr()?.port())
    }

    /// What to open in the browser.
    pub fn link(&self) -> String {
        format!("{SITE}/#!/?url={}", self.gate.url())
    }

    /// Serves `trace` until it has been fetched whole, or if not `once`, for ever.
    pub fn serve(self, trace: File, once: bool) -> io::Result<()> {
        let port = self.port()?;
        let handler = TraceHandler { gate: self.gate, trace: Arc::new(trace), port, once };
        HttpServer::new(self.listener)?.serve(handler);
        Ok(())
    }
}

struct TraceHandler {
    gate: Gate,
    trace: Arc<File>,
    port: u16,
    once: bool,
}

impl Handler for TraceHandler {
    // Only the user's own connections get this far, and a large trace may take long over SSH.
    const MAX_CONNECTIONS: usize = usize::MAX;
    const CONNECTION_TIMEOUT: Duration = Duration::MAX;

    type Body = FileBody;
    type Receipt = ();

    fn admits(&self, peer: SocketAddr) -> bool {
        peer::is_trusted(peer, self.port)
    }

    fn respond(&self, request: &Request<Incoming>) -> (Response<FileBody>, Option<()>) {
        let (head, gets_trace) = self.gate.answer(request).into_parts();
        let body = FileBody::new(gets_trace.then(|| self.trace.clone()));
        (Response::from_parts(head, body), gets_trace.then_some(()))
    }

    fn sent(&self, (): ()) -> ControlFlow<()> {
        if self.once { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
