//! A small HTTP/1 server that answers one request on each connection.

use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::otlp::runtime;

/// The pause after `accept` fails, which it mostly does for lack of descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// What a server answers, and to whom.
pub trait Handler: Send + Sync + 'static {
    /// Further connections wait in the listener's backlog.
    const MAX_CONNECTIONS: usize;
    /// How long a connection may last.
    const CONNECTION_TIMEOUT: Duration;

    type Body: Body<Data: Send, Error: Error + Send + Sync> + Send;
    /// What [`sent`](Self::sent) needs to know about a response.
    type Receipt: Send + Sync;

    /// Whether a connection from `peer` is served at all.
    fn admits(&self, _peer: SocketAddr) -> bool {
        true
    }

    /// The response, and a receipt if the handler wants to hear when it has been sent.
    fn respond(&self, request: &Request<Incoming>)
    -> (Response<Self::Body>, Option<Self::Receipt>);

    /// Is called once the whole response has been sent. It may stop the server.
    fn sent(&self, receipt: Self::Receipt) -> ControlFlow<()>;
}

pub struct HttpServer {
    listener: tokio::net::TcpListener,
    runtime: Runtime,
}

impl HttpServer {
    pub fn new(listener: TcpListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let runtime = runtime::new()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        Ok(Self { listener, runtime })
    }

    /// Serves on the calling thread until the handler says to stop.
    pub fn serve<H: Handler>(self, handler: H) {
        let handler = Arc::new(handler);
        self.runtime.block_on(async {
            let mut connections = JoinSet::new();
            loop {
                let has_room = connections.len() < H::MAX_CONNECTIONS;
                tokio::select! {
                    accepted = self.listener.accept(), if has_room => match accepted {
                        Ok((stream, peer)) if handler.admits(peer) => {
                            connections.spawn(serve_connection(stream, handler.clone()));
                        }
                        Ok(_) => {}
                        Err(_) => tokio::time::sleep(ACCEPT_BACKOFF).await,
                    },
                    Some(closed) = connections.join_next() => {
                        if let Ok(Some(receipt)) = closed && handler.sent(receipt).is_break() {
                            return;
                        }
                    }
                }
            }
        });
    }
}

/// Returns the response's receipt if all of it was sent.
async fn serve_connection<H: Handler>(stream: TcpStream, handler: Arc<H>) -> Option<H::Receipt> {
    let kept = OnceLock::new();
    let service = service_fn(|request| {
        let (response, receipt) = handler.respond(&request);
        kept.get_or_init(|| receipt);
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let mut server = http1::Builder::new();
    // Without keep-alive, the connection ends just when its response has been sent.
    server.keep_alive(false).timer(TokioTimer::new());
    let connection = server.serve_connection(TokioIo::new(stream), service);
    tokio::time::timeout(H::CONNECTION_TIMEOUT, connection).await.ok()?.ok()?;
    kept.into_inner()?
}
