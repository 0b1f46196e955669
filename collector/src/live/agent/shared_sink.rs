//! One session's way into the sink that all share.

use std::panic::{self, AssertUnwindSafe};
use std::slice;
use std::sync::Arc;

use super::origin::Origin;
use super::{Shared, lock};
use crate::record::{Event, ProcessEnd, ProcessKey, Record};
use crate::sink::{Report, Sink, SinkError};

/// It does not pass flushes on: the agent makes one for all sessions.
pub struct SharedSink<S: Sink> {
    shared: Arc<Shared<S>>,
    origin: Origin,
    /// The process whose first record the sink has had, and not its last.
    open: Option<ProcessKey>,
    /// The log has said who it is.
    is_named: bool,
}

impl<S: Sink> SharedSink<S> {
    pub fn new(shared: Arc<Shared<S>>, origin: Origin) -> Self {
        Self { shared, origin, open: None, is_named: false }
    }
}

impl<S: Sink> Sink for SharedSink<S> {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        let Some(sink) = &mut *lock(&self.shared.sink) else { return Ok(()) };
        let is_process = |record: &Record| matches!(record.event, Event::Process(_));
        for run in records.chunk_by(|one, next| !is_process(one) && !is_process(next)) {
            if let Event::Process(said) = &run[0].event {
                let (key, mut process) = (run[0].process, said.clone());
                self.origin.amend(&mut process);
                if !std::mem::replace(&mut self.is_named, true) {
                    (self.shared.say)(self.origin.introduction(&process));
                }
                self.open = Some(key);
                let event = Event::Process(process);
                sink.write(slice::from_ref(&Record { event, ..run[0].clone() }))?;
            } else {
                sink.write(run)?;
                self.open.take_if(|_| matches!(run[run.len() - 1].event, Event::ProcessEnd(_)));
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        Ok(Report::default())
    }
}

/// After a failure of the session, the sink must still let go of the process.
impl<S: Sink> Drop for SharedSink<S> {
    fn drop(&mut self) {
        if let Some(key) = self.open {
            let end = ProcessEnd { time: rocspan_wire::now(), ..ProcessEnd::default() };
            let end = [Record::new(key, Event::ProcessEnd(Box::new(end)))];
            // This may run during a panic, and a second one must not get out of here.
            _ = panic::catch_unwind(AssertUnwindSafe(|| self.write(&end)));
        }
    }
}
