//! Gets requests of any signal to a receiver, from a thread of its own.
//!
//! Requests wait in the `queue`. The `sender` takes as many as the `pace` allows, has the
//! `transport` attempt each, and acts on the `outcome`. What never arrives goes to the `unsent` file.

mod endpoint;
mod otlp_client;
mod outcome;
mod pace;
mod proxy;
mod queue;
mod sender;
mod shutdown;
mod tls;
mod transport;
mod unsent;

use std::io;
use std::marker::PhantomData;
use std::thread::JoinHandle;
use std::time::Duration;

pub use endpoint::Endpoint;
use endpoint::Protocol;
use outcome::Outcome;
pub use queue::Backlog;
use queue::{Queue, QueueHandle};
use rocspan_collector::sink::Report;
use sender::Sender;
pub use shutdown::ShutdownWait;
use tokio::sync::oneshot;
use transport::Transport;

use super::runtime;
use super::settings::SettingError;
use super::signal::{EncodedRequest, Signal, Traces};

/// What to do about a receiver that is slow or absent.
#[derive(Clone, Copy, Debug)]
pub struct Policy<Say> {
    /// The source of the requests cannot wait, so what does not fit in memory goes to disk.
    pub live: bool,
    /// How long to keep trying: if `live`, from the end of the run; otherwise, for each request.
    pub deadline: Duration,
    /// Whether what does not arrive is kept in a file for `rocspan send`.
    pub keep_unsent: bool,
    /// A closure that tells the user what cannot wait for the report. The sending thread calls it.
    pub say: Say,
}

type BoxedPolicy = Policy<Box<dyn Fn(String) + Send>>;

/// Why requests cannot be delivered. No message holds credentials.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DeliveryError {
    /// A variable, or a file that it names, cannot be used.
    #[error(transparent)]
    Setting(#[from] SettingError),
    /// The HTTP client cannot be built, as when a key does not match its certificate.
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    /// The system refused a thread or a descriptor.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The receiver did not accept the request of [`check_endpoint`], for this reason.
    #[error("{0}")]
    NotAccepted(String),
    /// The sending thread panicked.
    #[error("the thread that sends OTLP failed")]
    Panicked,
}

/// A queue of requests of the signal `S`, and the thread that sends them. Dropping it abandons them.
pub struct Delivery<S = Traces> {
    queue: QueueHandle,
    finishing: oneshot::Sender<()>,
    sender: JoinHandle<Report>,
    /// Encodes spans, and sends them into the queue. It is built when the first ones come.
    span_exporter: Option<opentelemetry_otlp::SpanExporter>,
    protocol: Protocol,
    signal: PhantomData<fn(S)>,
}

impl<S: Signal> Delivery<S> {
    /// Starts the thread. It connects when there is something to send.
    ///
    /// If the program has not installed a default crypto provider for rustls, this installs ring.
    pub fn start(
        endpoint: Endpoint<S>,
        policy: Policy<impl Fn(String) + Send + 'static>,
    ) -> Result<Self, DeliveryError> {
        Self::start_sharing(endpoint, policy, ShutdownWait::default())
    }

    /// Starts one of several deliveries that share one deadline after a live run.
    pub fn start_sharing(
        endpoint: Endpoint<S>,
        policy: Policy<impl Fn(String) + Send + 'static>,
        wait: ShutdownWait,
    ) -> Result<Self, DeliveryError> {
        let Policy { live, deadline, keep_unsent, say } = policy;
        let policy: BoxedPolicy = Policy { live, deadline, keep_unsent, say: Box::new(say) };
        let [queue, far_end] = Queue::new(live).handles();
        let protocol = endpoint.protocol;
        let transport = Transport::new(endpoint)?;
        let runtime = runtime::new()?;
        let (finishing, finished) = oneshot::channel();
        let thread = std::thread::Builder::new().name(format!("otlp-{}", S::NAME));
        let sender = thread.spawn(move || {
            let sender = Sender::new(transport, far_end, &policy);
            let report = runtime.block_on(sender.run(finished, wait));
            runtime.shutdown_background(); // a name look-up may hang past the deadline
            report
        })?;
        Ok(Self { queue, finishing, sender, span_exporter: None, protocol, signal: PhantomData })
    }

    /// A view of the queue that any thread may keep.
    pub fn backlog(&self) -> Backlog {
        self.queue.backlog.clone()
    }

    /// Queues a request. Unless the policy is `live`, it waits while the queue is full.
    pub fn send(&self, request: EncodedRequest) {
        self.queue.push(request);
    }

    /// Waits until all is delivered or the deadline has passed, and says what became of it.
    pub fn finish(self) -> Result<Report, DeliveryError> {
        drop(self.queue);
        let _ = self.finishing.send(()); // the sender may be done already
        self.sender.join().map_err(|_| DeliveryError::Panicked)
    }
}

/// Sends one empty request, to see whether the receiver would accept others.
pub fn check_endpoint<S: Signal>(endpoint: Endpoint<S>) -> Result<(), DeliveryError> {
    let transport = Transport::new(endpoint)?;
    let runtime = runtime::new()?;
    let outcome = runtime.block_on(transport.attempt(&EncodedRequest::of(&S::default())));
    runtime.shutdown_background();
    match outcome {
        Outcome::Accepted { .. } => Ok(()),
        Outcome::Retry { why, .. } | Outcome::TooLarge(why) | Outcome::Refused(why) => {
            Err(DeliveryError::NotAccepted(transport.endpoint.printable(&why)))
        }
    }
}
