//! What a trace says about its processes, in instants of the category `rocspan`.

use rocspan_collector::record::{Agent, Anchor, AnchorOrigin, Event, Loss, ProcessEnd};

use super::sequence::Drawn;
use crate::import::importer::Traced;
use crate::rocprofv3::agent;

/// Returns whether this ends the process.
pub fn take(Drawn { name, args, time, .. }: &Drawn, traced: &mut Traced) -> bool {
    match &**name {
        "Process" => {
            let process = &mut traced.process;
            (process.pid, process.start) = (args.int("pid").unwrap_or(0), *time);
            (process.name, process.host) = (args.text("program"), args.text("host"));
            process.source = args.text("rocspan.source").unwrap_or_default();
            process.set_published(&args.fields("properties"));
        }
        "Clock" => {
            let origins = [AnchorOrigin::Given, AnchorOrigin::Recorded, AnchorOrigin::Estimated];
            let named =
                |origin: &AnchorOrigin| args.text("origin").as_deref() == Some(origin.as_str());
            if let (Some(time), Some(unix_ns), Some(origin)) =
                (args.int("time"), args.int("unix_ns"), origins.into_iter().find(named))
            {
                // Pieces repeat their anchors, and may be read in any order.
                let anchors = &mut traced.later_anchors;
                traced.anchor.into_iter().for_each(|first| anchors.push_front(first));
                if let Err(place) = anchors.binary_search_by_key(&time, |known| known.time) {
                    anchors.insert(place, Anchor { time, unix_ns, origin });
                }
                traced.anchor = anchors.pop_front();
            }
        }
        "Lost records" => {
            let (cause, count) = (args.text("cause").unwrap_or_default(), args.int("count"));
            traced.preamble.push(Event::Loss(Loss {
                cause,
                count: count.unwrap_or(0),
                time: *time,
            }));
        }
        "Account" => {
            let ProcessEnd { time: end, account } = &mut traced.end;
            let add = |sum: u64, name| sum.saturating_add(args.int(name).unwrap_or(0));
            *end = (*end).max(*time);
            account.evicted = add(account.evicted, "evicted");
            account.filtered = add(account.filtered, "records_filtered");
            return true;
        }
        label => {
            let (Some(id), Some((kind, ordinal))) = (args.agent("agent_id"), label.split_once(' '))
            else {
                return false;
            };
            let agent = Event::Agent(Box::new(Agent {
                id,
                kind: agent::kind(kind),
                ordinal: ordinal.parse().unwrap_or(0),
                name: args.text("name").unwrap_or_default(),
                product: args.text("product").unwrap_or_default(),
                pci_address: args.text("pci_address"),
                uuid: args.text("uuid"),
                properties: args.fields("properties"),
            }));
            if !traced.preamble.contains(&agent) {
                traced.preamble.push(agent);
            }
        }
    }
    false
}
