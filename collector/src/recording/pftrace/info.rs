//! What a trace says about its processes, in instants of the category `rocspan`.

use super::sequence::Drawn;
use crate::record::{Agent, Anchor, AnchorOrigin, Event, Loss};
use crate::recording::agent;
use crate::recording::intake::Traced;

/// Returns whether this ends the process.
pub fn take(Drawn { name, args, time, .. }: &Drawn, traced: &mut Traced) -> bool {
    match &**name {
        "Process" => {
            let process = &mut traced.process;
            (process.pid, process.start) = (args.int("pid").unwrap_or(0), *time);
            (process.name, process.host) = (args.text("program"), args.text("host"));
            process.source = args.text("rocspan.source").unwrap_or_default();
            process.properties = args.fields("properties");
        }
        "Clock" => {
            let origins = [AnchorOrigin::Given, AnchorOrigin::Recorded, AnchorOrigin::Estimated];
            let named =
                |origin: &AnchorOrigin| args.text("origin").as_deref() == Some(origin.as_str());
            if let (Some(time), Some(unix_ns), Some(origin)) =
                (args.int("time"), args.int("unix_ns"), origins.into_iter().find(named))
            {
                match traced.anchor {
                    None => traced.anchor = Some(Anchor { time, unix_ns, origin }),
                    Some(_) => traced.later_anchors.push_back(Anchor { time, unix_ns, origin }),
                }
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
            traced.end.time = *time;
            traced.end.account.evicted = args.int("evicted").unwrap_or(0);
            traced.end.account.filtered = args.int("records_filtered").unwrap_or(0);
            return true;
        }
        label => {
            let (Some(id), Some((kind, ordinal))) = (args.agent("agent_id"), label.split_once(' '))
            else {
                return false;
            };
            traced.preamble.push(Event::Agent(Box::new(Agent {
                id,
                kind: agent::kind(kind),
                ordinal: ordinal.parse().unwrap_or(0),
                name: args.text("name").unwrap_or_default(),
                product: args.text("product").unwrap_or_default(),
                pci_address: args.text("pci_address"),
                uuid: args.text("uuid"),
                properties: args.fields("properties"),
            })));
        }
    }
    false
}
