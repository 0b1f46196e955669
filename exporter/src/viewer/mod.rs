//! Hands a trace to ui.perfetto.dev, which runs in the user's browser and uploads nothing.
//!
//! The trace goes only to a request that comes over loopback, from this user, from that site, and
//! for a path that cannot be guessed.

mod body;
mod gate;
mod peer;

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use body::FileBody;
use gate::Gate;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::task::JoinSet;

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
        listener.set_nonblocking(true)?;
        Ok(Self { listener, gate: Gate::new(name)? })
    }

    /// Where it listens. The browser's [`BROWSER_PORT`] must lead here.
    pub fn port(&self) -> io::Result<u16> {
        Ok(self.listener.local_addr()?.port())
    }

    /// What to open in the browser.
    pub fn link(&self) -> String {
        format!("{SITE}/#!/?url={}", self.gate.url())
    }

    /// Serves `trace` until it has been fetched whole, or if not `once`, for ever.
    pub fn serve(self, trace: File, once: bool) -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (gate, trace) = (Arc::new(self.gate), Arc::new(trace));
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            let mut visits = JoinSet::new();
            loop {
                tokio::select! {
                    accepted = listener.accept() => {
                        let (stream, from) = accepted?;
                        let to = listener.local_addr()?;
                        // The table may skip a line while other sockets come and go.
                        if !(0..3).all(|_| peer::is_another_users(from, to)) {
                            visits.spawn(visit(stream, gate.clone(), trace.clone()));
                        }
                    }
                    Some(Ok(fetched)) = visits.join_next() => if fetched && once {
                        return Ok(());
                    }
                }
            }
        })
    }
}

/// Answers one request. Returns whether the whole trace was sent.
async fn visit(stream: tokio::net::TcpStream, gate: Arc<Gate>, trace: Arc<File>) -> bool {
    let admitted = AtomicBool::new(false);
    let service = service_fn(|request| {
        let response = gate.answer(&request).map(|gets_trace| {
            admitted.store(gets_trace, Ordering::Relaxed);
            FileBody::new(gets_trace.then(|| trace.clone()))
        });
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let mut server = http1::Builder::new();
    server.keep_alive(false).timer(TokioTimer::new());
    let served = server.serve_connection(TokioIo::new(stream), service).await;
    served.is_ok() && admitted.load(Ordering::Relaxed)
}
