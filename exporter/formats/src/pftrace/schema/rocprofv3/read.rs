//! The records in the slices that rocprofv3 or `rocpd convert` wrote. A slice's begin holds all of
//! it, and its words have been turned into ours.

use rocspan_collector::record::{
    Agent, AgentId, AgentKind, Call, CounterValue, Domain, Event, Interval, Kernel, Operation,
    Placement, Text, Transfer, Work,
};

use super::{
    AGENT, ANCESTOR, BEGIN, COPY_BYTES, DURATION, END, ENDS, GRID_SIZE, KIND, LIBRARIES, OPERATION,
    QUEUE, WORKGROUP_SIZE,
};
use crate::import::conventions;
use crate::import::importer::LATEST;
use crate::pftrace::decoded::{Args, DecodedEvent, Value};
use crate::pftrace::schema::argument::Arguments;
use crate::pftrace::schema::common::{CORRELATION_ID, read_correlation};
use crate::pftrace::schema::{gpu, host};
use crate::rocprofv3::agent::{self, UNLISTED};
use crate::rocprofv3::category::Category;
use crate::rocprofv3::vocabulary::{self, KINDS};

/// What ROCm 6 called a kernel's LDS and scratch.
const SEGMENTS: [&str; 2] = ["group_segment_size", "private_segment_size"];
/// The kind of ROCm 6's markers, and its number for `roctxRangeStartA`.
const OLD_MARKERS: (&str, usize) = ("MARKER_CORE_API", 3);
/// The arguments of a call's slice that are not the function's own.
const OF_EVERY_CALL: [&str; 9] = [
    BEGIN,
    END,
    DURATION,
    KIND,
    OPERATION,
    ANCESTOR,
    CORRELATION_ID,
    gpu::THREAD_ID,
    gpu::STREAM_ID,
];

/// Whether its category is one that has records.
pub fn is_known(begin: &DecodedEvent) -> bool {
    let category = &*begin.category;
    LIBRARIES.contains(&category) || [host::ROCTX, gpu::KERNEL, gpu::COPY].contains(&category)
}

/// Whether rocprofv3 wrote it. Other tools have some of its categories, or some of its arguments.
pub fn is_theirs(begin: &DecodedEvent) -> bool {
    is_known(begin) && [BEGIN, END, CORRELATION_ID].iter().all(|name| begin.args.has(name))
}

/// The record of a slice that [is known](is_known), unless its arguments are damaged. `introduce`
/// is given the agents whose kinds and ordinals the slice tells.
pub fn record(begin: &DecodedEvent, mut introduce: impl FnMut(Agent)) -> Option<Event> {
    let DecodedEvent { category, name, args, .. } = begin;
    let [start, end] = [BEGIN, END].map(|name| args.int(name).filter(|time| *time <= LATEST));
    let (time, id) = (Interval::new(start?, end?), read_correlation(args));
    let (thread, stream) = (args.int(gpu::THREAD_ID).unwrap_or(0), args.int(gpu::STREAM_ID));
    let work = |placement, operation| {
        Event::Work(Box::new(Work::new(time, id, thread, placement, operation)))
    };
    let call = |domain| {
        let own = args.iter().filter(|(name, _)| !OF_EVERY_CALL.contains(&name.as_str()));
        let args = own.map(|(name, value)| (name.as_str(), value)).collect();
        Event::Call(Call { args, ..Call::new(thread, time, domain, name.clone(), id) })
    };
    Some(match &**category {
        gpu::KERNEL => {
            // The release that began to name the stream also began to count queues from 0.
            let shift = u64::from(stream.is_some() && !is_converted(args));
            let queue = args.int::<u64>(QUEUE).map(|queue| queue.saturating_add(shift));
            let agent = agent(args, AGENT, &mut introduce)?;
            work(Placement { agent, stream, queue }, Operation::Kernel(kernel(name, args)))
        }
        gpu::COPY => {
            let [source, destination] = ENDS.map(|end| agent(args, end, &mut introduce));
            let (direction, bytes) = (vocabulary::read_direction(name), args.int(COPY_BYTES));
            let copy = Transfer { direction, bytes, source, destination, ..Transfer::default() };
            let agent = conventions::copying_agent(&copy);
            work(Placement { agent, stream, queue: None }, Operation::Transfer(copy))
        }
        host::ROCTX => match Category::named(kind(args)) {
            Category::Call(domain) if domain.library() == vocabulary::ROCTX_CALLS => call(domain),
            _ => conventions::marker(marker_function(args), name.clone(), thread, time, id),
        },
        library => {
            let named = Domain::of(name).filter(|domain| domain.library() == library);
            call(named.unwrap_or_else(|| host::domain(category, None)))
        }
    })
}

/// Whether `rocpd convert` wrote it.
fn is_converted(args: &Args) -> bool {
    args.text(KIND).is_some()
}

/// The numbers up to those of markers are the same in every release.
fn kind(args: &Args) -> &str {
    let numbered = || KINDS.get(args.int::<usize>(KIND)?).map(|(kind, _)| *kind);
    args.text(KIND).map(Text::as_str).or_else(numbered).unwrap_or_default()
}

/// As far as it tells the ranges that were made by start and stop.
fn marker_function(args: &Args) -> &'static str {
    let start = match kind(args) == OLD_MARKERS.0 {
        true => Some(OLD_MARKERS.1 as u64),
        false => vocabulary::operation_number(vocabulary::MARKER, vocabulary::PROCESS_RANGE),
    };
    if args.int(OPERATION) == start { vocabulary::PROCESS_RANGE } else { "" }
}

fn kernel(name: &str, args: &Args) -> Kernel {
    let named = Kernel::from_args(args, conventions::kernel_name(name).into());
    let counter = |(name, value): &(Text, Value)| match *value {
        Value::Real(value) => Some(CounterValue { name: name.clone(), value }),
        _ => None,
    };
    // `rocpd convert` gives each kernel the sums over all of them.
    let counters = args.iter().filter_map(counter).filter(|_| !is_converted(args));
    Kernel {
        grid: axes(args, GRID_SIZE),
        workgroup: axes(args, WORKGROUP_SIZE),
        lds_bytes: named.lds_bytes.or(args.int(SEGMENTS[0])),
        scratch_bytes: named.scratch_bytes.or(args.int(SEGMENTS[1])),
        counters: counters.collect(),
        ..named
    }
}

/// From a product, or from `256 (x=64, y=4, z=1)`.
fn axes<T: TryFrom<u64> + From<u8>>(args: &Args, name: &str) -> Option<[T; 3]> {
    let Some(text) = args.text(name) else { return Some([args.int(name)?, 1.into(), 1.into()]) };
    let mut numbers =
        text.split(|it: char| !it.is_ascii_digit()).filter(|it| !it.is_empty()).skip(1);
    let mut next = || numbers.next()?.parse::<u64>().ok()?.try_into().ok();
    Some([next()?, next()?, next()?])
}

fn agent(args: &Args, name: &str, introduce: &mut impl FnMut(Agent)) -> Option<AgentId> {
    let Some(label) = args.text(name) else { return args.agent(name) };
    let (word, number) = label.rsplit_once('-')?;
    let (kind, number) = (agent::kind(word), number.parse::<u16>().ok()?.into());
    if kind == AgentKind::Other {
        return Some(AgentId(number));
    }
    let id = AgentId(UNLISTED + 2 * number + u32::from(kind == AgentKind::Gpu));
    introduce(Agent { id, kind, ordinal: number, ..Agent::default() });
    Some(id)
}
