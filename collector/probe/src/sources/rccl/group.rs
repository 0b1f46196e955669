//! What a thread has asked for since `ncclGroupStart`.

use rocspan_wire::collectives::{Asked, MAX_PER_KERNEL, UNKNOWN};

use super::communicators::{self, Channel};
use crate::base::collectives::Batch;

/// A collective, a send or a receive.
#[derive(Clone, Copy)]
pub struct Request {
    pub asked: Asked,
    /// RCCL's handle.
    pub communicator: u64,
    pub channel: Channel,
    pub stream: u64,
}

impl Request {
    pub fn alone(self) -> Batch {
        let (streams, all) = (vec![self.stream], vec![self.asked]);
        Batch { communicator: self.communicator, streams, all, is_in_doubt: false }
    }

    /// RCCL drops an empty collective, and does at once one that has a single rank.
    pub fn waits_for_group(&self) -> bool {
        self.channel != Channel::Collectives || self.asked.count != 0 && self.asked.ranks != 1
    }

    /// Takes back its number, so that a call which RCCL has refused puts no rank out of step.
    pub fn undo(&self) {
        if let Some(communicator) = communicators::all().get(self.communicator)
            && self.asked.sequence != UNKNOWN
        {
            communicator.return_number(self.channel, self.asked.sequence);
        }
    }
}

#[derive(Default)]
pub struct Group {
    pub depth: u32,
    pub batches: Vec<Batch>,
    /// Where the handles of its splits are to be stored.
    pub children: Vec<u64>,
    /// The first of each channel.
    firsts: Vec<Request>,
}

impl Group {
    pub const NONE: Self =
        Self { depth: 0, batches: Vec::new(), children: Vec::new(), firsts: Vec::new() };

    /// `was_watched` says that its own call is known to have launched nothing.
    pub fn add(&mut self, request: Request, was_watched: bool) {
        let Request { communicator, channel, stream, asked } = request;
        if !self.firsts.iter().any(|it| (it.communicator, it.channel) == (communicator, channel)) {
            self.firsts.push(request);
        }
        if !request.waits_for_group() {
            return;
        }
        let Some(batch) = self.batches.iter_mut().find(|it| it.communicator == communicator) else {
            return self.batches.push(Batch { is_in_doubt: !was_watched, ..request.alone() });
        };
        batch.is_in_doubt |= !was_watched;
        if !batch.streams.contains(&stream) {
            batch.streams.push(stream);
        }
        if batch.all.len() <= MAX_PER_KERNEL {
            batch.all.push(asked);
        }
    }

    pub fn undo(&self) {
        self.firsts.iter().for_each(Request::undo);
    }
}
