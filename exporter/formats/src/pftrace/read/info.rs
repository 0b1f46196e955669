//! Collects what a trace says about its processes.

use rocspan_collector::record::{Event, ProcessEnd};

use crate::import::importer::Traced;
use crate::pftrace::decoded::DecodedEvent;
use crate::pftrace::schema::info::{self, Info};

/// Adds what the instant holds to its process. Returns whether it ends the process.
pub fn take(instant: &DecodedEvent, traced: &mut Traced) -> bool {
    match info::read(instant) {
        Some(Info::Process(process)) => traced.process = process,
        Some(Info::Agent(agent)) => {
            // Each piece of a rotated trace repeats the agents.
            let agent = Event::Agent(Box::new(agent));
            if !traced.preamble.contains(&agent) {
                traced.preamble.push(agent);
            }
        }
        Some(Info::Clock(anchor)) => {
            // Pieces repeat anchors too, and may be read in any order.
            let anchors = &mut traced.later_anchors;
            if let Some(first) = traced.anchor {
                anchors.push_front(first);
            }
            if let Err(place) = anchors.binary_search_by_key(&anchor.time, |known| known.time) {
                anchors.insert(place, anchor);
            }
            traced.anchor = anchors.pop_front();
        }
        Some(Info::Loss(loss)) => traced.preamble.push(Event::Loss(loss)),
        Some(Info::Gap(gap)) => traced.add_gap(gap),
        Some(Info::End(end)) => {
            let ProcessEnd { time, account } = &mut traced.end;
            *time = end.time.max(*time);
            account.evicted = account.evicted.saturating_add(end.account.evicted);
            account.filtered = account.filtered.saturating_add(end.account.filtered);
            return true;
        }
        None => {}
    }
    false
}
