//! Gets requests of any signal to a receiver, from a thread of its own.

mod answer;
mod courier;
mod endpoint;
mod last_wait;
mod queue;
mod tls;
mod transport;
mod unsent;

use std::thread::JoinHandle;
use std::time::Duration;

use answer::Answer;
use courier::Courier;
pub use endpoint::Endpoint;
pub use last_wait::LastWait;
pub use queue::Backlog;
use queue::{End, Queue};
use rocspan_collector::sink::{Report, SinkError};
use tokio::sync::oneshot;
use transport::Transport;

use super::signal::{Outlet, Parcel, Signal};

/// What to do about a receiver that is slow or absent.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// The sender cannot wait, so what does not fit in memory goes to disk. Finishing then takes
    /// over the process's SIGINT and SIGTERM, which end the wait for the receiver.
    pub live: bool,
    /// How long to keep trying: if `live`, from the end of the run; otherwise, for each request.
    pub deadline: Duration,
    /// Whether what does not arrive is kept in a file for `rocspan send`.
    pub keep_unsent: bool,
    /// Tells the user what cannot wait for the report.
    pub say: fn(String),
}

/// A queue of requests, and the thread that sends them. Dropping it abandons them.
pub struct Delivery {
    queue: End,
    finishing: oneshot::Sender<()>,
    courier: JoinHandle<Report>,
}

impl Delivery {
    /// Starts the thread. It connects when there is something to send.
    pub fn start<S: Signal>(endpoint: Endpoint<S>, policy: Policy) -> Result<Self, SinkError> {
        Self::start_sharing(endpoint, policy, LastWait::default())
    }

    /// The same for one of several deliveries, which have one deadline after a live run.
    pub fn start_sharing<S: Signal>(
        endpoint: Endpoint<S>,
        policy: Policy,
        wait: LastWait,
    ) -> Result<Self, SinkError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let [queue, far_end] = Queue::new(policy.live).ends();
        let courier = Courier::new(Transport::new(endpoint)?, far_end, policy);
        let (finishing, finished) = oneshot::channel();
        let thread = std::thread::Builder::new().name(format!("otlp-{}", S::NAME));
        let courier = thread.spawn(move || {
            let report = runtime.block_on(courier.run(finished, wait));
            runtime.shutdown_background(); // a name look-up may hang past the deadline
            report
        })?;
        Ok(Self { queue, finishing, courier })
    }

    /// A view of the queue that any thread may keep.
    pub fn backlog(&self) -> Backlog {
        self.queue.backlog.clone()
    }
}

impl Outlet for Delivery {
    fn send(&mut self, parcel: Parcel) -> Result<(), SinkError> {
        self.queue.push(parcel);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        drop(self.queue);
        let _ = self.finishing.send(()); // the courier may be done already
        self.courier.join().map_err(|_| "the thread that sends OTLP failed".into())
    }
}

/// Sends one empty request, to see whether a receiver would take others. The error is fit to print.
pub fn knock<S: Signal>(endpoint: Endpoint<S>) -> Result<(), SinkError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut transport = Transport::new(endpoint)?;
    let answer = runtime.block_on(transport.attempt(&Parcel::of(&S::default())));
    runtime.shutdown_background();
    match answer {
        Answer::Taken { .. } => Ok(()),
        Answer::Later { why, .. } | Answer::TooLarge(why) | Answer::Refused(why) => {
            Err(transport.endpoint.printable(&why).into())
        }
    }
}
