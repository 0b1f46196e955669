//! Joins the parts of a copy or fill.
//!
//! HIP does one `hipMemcpy` or `hipMemset` with any number of engine copies and kernels of its own.
//! These parts are put together again here, as one operation with the call's size and direction.
//! On request they stay apart, as under rocprofv3, and only get its direction.

use std::mem::take;

use super::{Gpus, direction};
use crate::live::decode::Out;
use crate::live::decode::agents::agent;
use crate::live::decode::graphs::Part;
use crate::live::decode::transfers::{Side, TransferRequest};
use crate::record::{
    Context, Correlation, Direction, Event, Interval, Operation, Placement, Tid, Transfer, Work,
};

/// A transfer, or some of its parts.
pub struct TimedTransfer {
    pub time: Interval,
    pub thread: Tid,
    pub placement: Placement,
    pub transfer: Transfer,
    pub context: Context,
}

impl TimedTransfer {
    fn into_work(self, correlation: Correlation) -> Box<Work> {
        let Self { time, thread, placement, transfer, context } = self;
        let operation = Operation::Transfer(transfer);
        Box::new(Work { time, correlation, thread, placement, operation, context })
    }
}

/// A copy or fill whose call or parts have not all come yet.
#[derive(Default)]
pub struct Assembly {
    request: Option<TransferRequest>,
    parts: u32,
    timed: Option<TimedTransfer>,
    /// The further parts, if they stay apart.
    more: Vec<TimedTransfer>,
    /// Why one of its parts was not timed.
    untimed: Option<&'static str>,
}

impl Gpus {
    /// The call has returned, so the number of its parts is known.
    pub fn expect(&mut self, request: TransferRequest, out: &mut Out) {
        let correlation = request.correlation;
        self.unfinished.entry(correlation).or_default().request = Some(request);
        self.send_if_whole(correlation, out);
    }

    /// Sends the parts of calls that never returned. A copy that lacks some stays unreported.
    pub fn flush_unfinished(&mut self, out: &mut Out) {
        self.parts_apart = 0;
        for (correlation, assembly) in take(&mut self.unfinished) {
            if let Assembly { request: None, timed, more, untimed: None, .. } = assembly {
                let all = timed.into_iter().chain(more);
                all.for_each(|timed| out.push(Event::Work(timed.into_work(correlation))));
            }
        }
    }

    pub(super) fn add(
        &mut self,
        correlation: Correlation,
        is_part: bool,
        place: [u32; 2],
        part: TimedTransfer,
        out: &mut Out,
    ) {
        if !is_part {
            return self.place(place, Part::Timed(part.into_work(correlation)), out);
        }
        let assembly = self.unfinished.entry(correlation).or_default();
        assembly.parts = assembly.parts.saturating_add(1);
        match &mut assembly.timed {
            None => assembly.timed = Some(part),
            Some(_) if self.keeps_parts => {
                self.parts_apart += 1;
                assembly.more.push(part);
            }
            Some(TimedTransfer { time, transfer, .. }) => {
                *time = time.hull(part.time);
                let both = transfer.bytes.zip(part.transfer.bytes);
                transfer.bytes = both.map(|(these, more)| these.saturating_add(more));
            }
        }
        self.send_if_whole(correlation, out);
    }

    pub(super) fn add_untimed(
        &mut self,
        correlation: Correlation,
        cause: &'static str,
        out: &mut Out,
    ) {
        let assembly = self.unfinished.entry(correlation).or_default();
        assembly.parts = assembly.parts.saturating_add(1);
        assembly.untimed = Some(cause);
        self.send_if_whole(correlation, out);
    }

    fn send_if_whole(&mut self, correlation: Correlation, out: &mut Out) {
        let is_whole = |it: &Assembly| it.request.as_ref().is_some_and(|a| a.parts == it.parts);
        if self.unfinished.get(&correlation).is_some_and(is_whole)
            && let Some(Assembly { request: Some(request), timed, more, untimed, parts }) =
                self.unfinished.remove(&correlation)
        {
            self.parts_apart -= more.len();
            if let Some(cause) = untimed {
                for _ in 0..if self.keeps_parts { parts } else { 1 } {
                    self.place([0; 2], Part::Untimed(correlation, cause), out);
                }
                return;
            }
            for mut timed in timed.into_iter().chain(more) {
                let whole = self.merge_request(&request, &timed.transfer);
                let Transfer { direction, source, destination, .. } = whole;
                timed.transfer = match self.keeps_parts && parts > 1 {
                    true => Transfer { direction, source, destination, ..timed.transfer },
                    false => whole,
                };
                out.push(Event::Work(timed.into_work(correlation)));
            }
        } else if self.unfinished.len() + self.parts_apart > self.most_unfinished {
            self.flush_unfinished(out);
        }
    }

    /// Prefers what the call asked for to what its parts did, since they may go through staging
    /// buffers.
    fn merge_request(&self, request: &TransferRequest, seen: &Transfer) -> Transfer {
        let [source, destination] = &request.sides;
        let on_device = |side: &Side| match side.declared_on_device {
            _ if agent(side.owner).is_some() => Some(self.nodes.contains(&side.owner)),
            None => side.address.map(|_| false),
            declared => declared,
        };
        let direction = match on_device(source).zip(on_device(destination)) {
            _ if request.fills => Direction::Fill,
            Some(ends) => direction(ends.into()),
            None => seen.direction,
        };
        Transfer {
            direction,
            bytes: request.bytes.or(seen.bytes),
            source: agent(source.owner).or(seen.source),
            destination: agent(destination.owner).or(seen.destination),
            source_address: source.address,
            destination_address: destination.address,
            kernel: seen.kernel.clone().filter(|_| request.fills),
        }
    }
}
