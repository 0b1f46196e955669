//! What a trace says about itself, in instants on each process's `Trace info` track.

use rocspan_collector::record::{
    Agent, AgentKind, Anchor, AnchorOrigin, Gap, Loss, Nanos, Process, ProcessEnd, RecordCounts,
};

use super::argument::{Argument, Arguments, arguments};
use super::tracks::TrackKey;
use crate::pftrace::decoded::DecodedEvent;
use crate::pftrace::encoder::{Draft, Value};

pub const CATEGORY: &str = "rocspan";
pub const TRACK: TrackKey = TrackKey::Named("Trace info");

// The names of the instants. That of an agent is its label, such as `GPU 0`.
pub const PROCESS: &str = "Process";
const CLOCK: &str = "Clock";
const LOSS: &str = "Lost records";
const GAP: &str = "Missing records";
const END: &str = "Account";

/// What one of the instants holds.
pub enum Info {
    Process(Process),
    Agent(Agent),
    Clock(Anchor),
    Loss(Loss),
    Gap(Gap),
    /// With only those counts that cannot be made again from the file's records.
    End(ProcessEnd),
}

/// `None` for an instant of this category that holds no record.
pub fn read(event: &DecodedEvent) -> Option<Info> {
    Some(match &*event.name {
        PROCESS => Info::Process(read_process(event)),
        CLOCK => Info::Clock(read_clock(event)?),
        LOSS => Info::Loss(Loss::from_args(&event.args, event.time)),
        GAP => Info::Gap(Gap::from_args(&event.args, event.time)),
        END => Info::End(read_end(event)),
        _ => Info::Agent(read_agent(event)?),
    })
}

const SOURCE: &str = "rocspan.source";
const PID: &str = "pid";
const PROGRAM: &str = "program";
const HOST: &str = "host";
const PROPERTIES: &str = "properties";

pub fn write_process<'a>(event: Draft<'a>, process: &Process, version: u32) -> Draft<'a> {
    // `start` is the instant's time, and `published` lists `job` and `properties`.
    let Process { pid, name, host, source, start: _, job: _, properties: _ } = process;
    let mut event = event.named(CATEGORY, &PROCESS.into());
    SOURCE.write(source, &mut event);
    event.int("rocspan.format_version", Some(version));
    event.text("rocspan.version", Some(env!("CARGO_PKG_VERSION")));
    PID.write(pid, &mut event);
    PROGRAM.write(name, &mut event);
    HOST.write(host, &mut event);
    PROPERTIES.write(&process.published(), &mut event);
    event
}

fn read_process(DecodedEvent { args, time, .. }: &DecodedEvent) -> Process {
    let mut process = Process {
        pid: PID.read(args),
        name: PROGRAM.read(args),
        host: HOST.read(args),
        source: SOURCE.read(args),
        start: *time,
        ..Process::default()
    };
    process.set_published(&PROPERTIES.read(args));
    process
}

const AGENT_ID: &str = "agent_id";

arguments! {
    Agent except (kind: AgentKind, ordinal: u32) {
        id: AGENT_ID,
        name: "name",
        product: "product",
        pci_address: "pci_address",
        uuid: "uuid",
        properties: PROPERTIES,
    }
}

pub fn write_agent<'a>(event: Draft<'a>, agent: &Agent) -> Draft<'a> {
    let mut event = event.named(CATEGORY, &agent.label().as_str().into());
    agent.write_args(&mut event);
    event
}

fn read_agent(DecodedEvent { name, args, .. }: &DecodedEvent) -> Option<Agent> {
    if !args.has(AGENT_ID) {
        return None;
    }
    let ordinal = name.split_once(' ')?.1.parse().unwrap_or(0);
    let of_kind = |kind| Agent::from_args(args, (kind, ordinal));
    let mut known = [AgentKind::Gpu, AgentKind::Cpu].into_iter().map(of_kind);
    Some(known.find(|agent| agent.label() == **name).unwrap_or_else(|| of_kind(AgentKind::Other)))
}

const TIME: &str = "time";
const UNIX_NS: &str = "unix_ns";
const ORIGIN: &str = "origin";

pub fn write_clock(event: Draft<'_>, Anchor { time, unix_ns, origin }: Anchor) -> Draft<'_> {
    let mut event = event.named(CATEGORY, &CLOCK.into());
    TIME.write(&time, &mut event);
    UNIX_NS.write(&unix_ns, &mut event);
    event.text(ORIGIN, Some(origin.as_str()));
    event
}

fn read_clock(DecodedEvent { args, .. }: &DecodedEvent) -> Option<Anchor> {
    let word = args.text(ORIGIN)?;
    let origins = [AnchorOrigin::Given, AnchorOrigin::Recorded, AnchorOrigin::Estimated];
    let origin = origins.into_iter().find(|origin| origin.as_str() == &**word)?;
    Some(Anchor { time: args.int(TIME)?, unix_ns: args.int(UNIX_NS)?, origin })
}

arguments! {
    Loss except (time: Nanos) {
        cause: "cause",
        count: "count",
    }
}

pub fn write_loss<'a>(event: Draft<'a>, loss: &Loss) -> Draft<'a> {
    let mut event = event.named(CATEGORY, &LOSS.into());
    loss.write_args(&mut event);
    event
}

arguments! {
    Gap except (time: Nanos) {
        cause: "cause",
    }
}

pub fn write_gap<'a>(event: Draft<'a>, gap: &Gap) -> Draft<'a> {
    let mut event = event.named(CATEGORY, &GAP.into());
    gap.write_args(&mut event);
    event
}

/// The arguments have the names that [`RecordCounts::counts`] gives them in every output.
pub fn write_end<'a>(event: Draft<'a>, end: &ProcessEnd) -> Draft<'a> {
    let ProcessEnd { time: _, account } = end;
    let mut event = event.named(CATEGORY, &END.into());
    for (name, count) in account.counts() {
        name.write(&count, &mut event);
    }
    event.dict("lost", account.lost.iter().map(|(cause, count)| (&**cause, Value::Int(*count))));
    event
}

fn read_end(DecodedEvent { args, time, .. }: &DecodedEvent) -> ProcessEnd {
    let (evicted, filtered) = ("evicted".read(args), "records_filtered".read(args));
    ProcessEnd { time: *time, account: RecordCounts { evicted, filtered, ..Default::default() } }
}
