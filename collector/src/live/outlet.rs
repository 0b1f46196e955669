//! The session's end of its outlet, through which `rocspan attach` gets a copy of the trace.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rocspan_wire::mailbox::State;
use rocspan_wire::outlet::{self, PIECE_BYTES};
use rocspan_wire::segment::Segment;

use super::{Capture, Settings};
use crate::record::Record;
use crate::sink::{Report, Sink, SinkError};

/// A caller that keeps the session waiting for so long loses its copy, so that the session's own trace
/// goes on. Each piece that it takes is forgiven [`TIME_FOR_PIECE`].
const STALL_TIMEOUT: Duration = Duration::from_secs(5);
const TIME_FOR_PIECE: Duration = Duration::from_millis(20);

/// Makes the sink that serves the callers of an outlet.
pub type MakeRelay = fn(Outlet) -> Box<dyn Sink>;

/// Where callers ask for a copy of a session's trace, one at a time.
pub struct Outlet {
    shared: Arc<outlet::Outlet>,
    session: Arc<Segment>,
    /// What the session records for itself.
    kinds: Capture,
    is_of_one_process: bool,
    pump: Option<JoinHandle<()>>,
}

impl Outlet {
    /// Answers a new caller, and returns the pipe to it. Closing that ends its copy.
    pub fn answer(&mut self) -> Option<PipeWriter> {
        if self.pump.as_ref().is_some_and(|pump| !pump.is_finished()) {
            return None;
        }
        if self.pump.take().is_some() {
            self.record(self.kinds);
        }
        let mailbox = self.shared.mailbox();
        if !mailbox.is(State::Asleep) && mailbox.peer_attached() != Some(true) {
            mailbox.reset();
        }
        if !mailbox.is(State::Called) {
            return None;
        }
        let (pipe, writer) = io::pipe().ok()?;
        let (asked, mut kinds) = (mailbox.request().1, self.kinds);
        // The session's own trace may gain detail for the while, and never loses any.
        if self.is_of_one_process && !asked.any(Capture::WHOLE_GRAPHS) {
            kinds = kinds.without(Capture::WHOLE_GRAPHS);
        }
        if self.is_of_one_process && asked.any(Capture::PYTHON_STACKS) {
            kinds = kinds | Capture::PYTHON_STACKS;
        }
        self.shared.offer(kinds);
        let shared = self.shared.clone();
        let thread = thread::Builder::new().name("rocspan-outlet".into());
        self.pump = Some(thread.spawn(move || pump(pipe, &shared)).ok()?);
        self.record(kinds);
        mailbox.advance(State::Called, State::Awake).then_some(writer)
    }

    /// Whether the caller wants the process with this ID.
    pub fn wants(&self, pid: u32) -> bool {
        self.is_of_one_process || self.shared.wants(pid)
    }

    /// Whether the caller has asked for the end of its copy, or has gone.
    pub fn is_dismissed(&self) -> bool {
        let mailbox = self.shared.mailbox();
        !mailbox.is(State::Awake) || mailbox.peer_attached() != Some(true)
    }

    fn record(&self, kinds: Capture) {
        if self.is_of_one_process && self.session.capture() != Capture::NOTHING {
            self.session.set_capture(kinds);
        }
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.pump.take().map(JoinHandle::join);
    }
}

fn pump(mut pipe: PipeReader, outlet: &outlet::Outlet) {
    let (mailbox, mut piece) = (outlet.mailbox(), vec![0; PIECE_BYTES]);
    let mut stalled = Duration::ZERO;
    'copying: while let Ok(length @ 1..) = pipe.read(&mut piece) {
        let began = Instant::now();
        while !outlet.send(&piece[..length], STALL_TIMEOUT / 100) {
            if stalled + began.elapsed() > STALL_TIMEOUT || mailbox.peer_attached() != Some(true) {
                break 'copying;
            }
        }
        stalled = (stalled + began.elapsed()).saturating_sub(TIME_FOR_PIECE);
    }
    _ = [State::Awake, State::Dismissed].map(|state| mailbox.advance(state, State::Drained));
}

/// A session's sink, and beside it the relay, whose failures are not the session's.
pub(super) struct WithRelay<'a> {
    sink: &'a mut dyn Sink,
    relay: Option<(Arc<outlet::Outlet>, Box<dyn Sink>)>,
}

impl<'a> WithRelay<'a> {
    pub fn new(
        sink: &'a mut dyn Sink,
        outlet: Option<outlet::Outlet>,
        session: &Arc<Segment>,
        settings: &Settings,
    ) -> Self {
        let relay = settings.relay.zip(outlet.map(Arc::new)).map(|(make, shared)| {
            let outlet = Outlet {
                shared: shared.clone(),
                session: session.clone(),
                kinds: settings.capture,
                is_of_one_process: settings.guest.is_some(),
                pump: None,
            };
            (shared, make(outlet))
        });
        Self { sink, relay }
    }

    /// Whether a caller is waiting for the next flush, at which its copy begins or ends.
    pub fn is_awaited(&self) -> bool {
        let mut mailboxes = self.relay.iter().map(|(outlet, _)| outlet.mailbox());
        mailboxes.any(|it| it.is(State::Called) || it.is(State::Dismissed))
    }
}

impl Sink for WithRelay<'_> {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        self.relay.iter_mut().for_each(|(_, relay)| _ = relay.write(records));
        self.sink.write(records)
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        self.relay.iter_mut().for_each(|(_, relay)| _ = relay.flush());
        self.sink.flush()
    }

    /// Ends only the relay.
    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        self.relay.map_or(Ok(Report::default()), |(_, relay)| relay.finish())
    }
}
