//! Calls, ranges and marks. A call's category is its library: `hip`, `hsa`, `rccl` and so on.

use rocspan_collector::record::{
    Call, Correlation, Damage, Domain, Folded, Gradient, Interval, Mark, Nanos, Range, RangeKind,
    RangeScope, Text, Tid,
};

use super::argument::{Argument, Arguments, Flag, Flatten, NonZero, arguments};
use super::common::{read_correlation, write_correlation, write_damage};
use crate::pftrace::decoded::{Args, DecodedEvent};
use crate::pftrace::encoder::Draft;

/// The category of ranges, which are slices, and of marks, which are instants.
pub const ROCTX: &str = "roctx";

/// The call or range was still open when its process or the tracing ended.
pub const UNFINISHED: &str = "rocspan.unfinished";
/// The range was made by start and stop, and was written before its end was known.
pub const BEGUN_OPEN: &str = "rocspan.begun_open";
const LAUNCHED: &str = "rocspan.launched";
/// On a call whose category does not tell.
pub const LIBRARY: &str = "rocspan.library";
const API_TABLE: &str = "api_table";
/// Files of rocspan 0.1.0 do not have it.
pub const KIND: &str = "kind";
const SCOPE: &str = "scope";

arguments! {
    Call except (
        thread: Tid, time: Interval, domain: Domain, name: Text, correlation: Correlation,
        launched: u32
    ) {
        args: "args",
        result: "result",
        unfinished: Flag(UNFINISHED),
        folded: Flatten,
    }
}

arguments! {
    Folded {
        calls: NonZero("calls"),
        ns: NonZero("calls_ns"),
    }
}

/// Starts a call's slice, from which the flows with these IDs start.
#[inline]
pub fn write_call<'a>(
    event: Draft<'a>,
    call: &Call,
    damage: Option<Damage>,
    flows: std::ops::Range<u64>,
    to_callback: Option<u64>,
) -> Draft<'a> {
    let mut event = event.named(call.domain.library(), &call.name);
    event.text(API_TABLE, api_table(&call.domain));
    call.write_args(&mut event);
    write_damage(&mut event, damage, call.time);
    // Most calls have one flow for each operation, and need not repeat their number.
    if flows.end - flows.start != u64::from(call.launched) || to_callback.is_some() {
        LAUNCHED.write(&call.launched, &mut event);
    }
    flows.chain(to_callback).for_each(|id| event.flow(id));
    write_correlation(&mut event, call.correlation);
    event
}

pub fn names_its_library(begin: &DecodedEvent) -> bool {
    begin.args.has(LIBRARY)
}

pub fn read_call(begin: &DecodedEvent, time: Interval, thread: Tid) -> Call {
    let DecodedEvent { category, name, args, flows, .. } = begin;
    let library = args.text(LIBRARY).unwrap_or(category);
    let domain = domain(library, args.text(API_TABLE).map(Text::as_str));
    let launched = args.int(LAUNCHED).unwrap_or(*flows as u32);
    Call::from_args(args, (thread, time, domain, name.clone(), read_correlation(args), launched))
}

/// Which of its library's tables a function is in, unless that is the main one.
#[inline]
fn api_table(domain: &Domain) -> Option<&'static str> {
    match domain {
        Domain::HipCompiler => Some("compiler"),
        Domain::HsaAmd => Some("amd"),
        Domain::HsaImage => Some("image"),
        Domain::HsaFinalize => Some("finalize"),
        Domain::Hip | Domain::Hsa | Domain::Rccl | Domain::Other(_) => None,
    }
}

pub fn domain(library: &Text, table: Option<&str>) -> Domain {
    use Domain::{Hip, HipCompiler, Hsa, HsaAmd, HsaFinalize, HsaImage, Rccl};
    static KNOWN: [Domain; 7] = [Hip, Hsa, Rccl, HipCompiler, HsaAmd, HsaImage, HsaFinalize];
    let find = |table| KNOWN.iter().find(|it| it.library() == &**library && api_table(it) == table);
    find(table).or_else(|| find(None)).cloned().unwrap_or_else(|| Domain::Other(library.clone()))
}

arguments! {
    Range except (
        thread: Tid, name: Text, start: Nanos, end: Option<Nanos>, scope: RangeScope,
        correlation: Correlation
    ) {
        kind: KIND,
        args: "args",
        gradient: Flatten,
        launched: NonZero(LAUNCHED),
    }
}

arguments! {
    Gradient {
        forward: NonZero("forward_of"),
        backward: NonZero("backward_of"),
    }
}

impl Argument<RangeKind> for &'static str {
    #[inline]
    fn write(self, kind: &RangeKind, event: &mut Draft<'_>) {
        event.text(self, Some(kind.as_str()));
    }

    fn read(self, args: &Args) -> RangeKind {
        let is_named = |kind: &RangeKind| args.text(self).is_some_and(|it| &**it == kind.as_str());
        RangeKind::ALL.into_iter().find(is_named).unwrap_or_default()
    }
}

/// Starts a range's slice.
#[inline]
pub fn write_range<'a>(event: Draft<'a>, range: &Range, damage: Option<Damage>) -> Draft<'a> {
    let mut event = event.named(ROCTX, &range.name);
    match range.scope {
        RangeScope::Thread => {}
        RangeScope::Process => {
            event.text(SCOPE, Some("process"));
            Flag(BEGUN_OPEN).write(&range.end.is_none(), &mut event);
        }
    }
    range.write_args(&mut event);
    write_damage(&mut event, damage, Interval::new(range.start, range.end.unwrap_or(range.start)));
    write_correlation(&mut event, range.correlation);
    event
}

/// Describes the end of a range that was begun open.
pub fn write_range_end(end: &mut Draft<'_>, unfinished: bool) {
    Flag(UNFINISHED).write(&unfinished, end);
}

/// The range that this event begins, as yet without an end.
pub fn read_range(DecodedEvent { name, args, time, .. }: &DecodedEvent, thread: Tid) -> Range {
    let scope = if args.has(SCOPE) { RangeScope::Process } else { RangeScope::Thread };
    Range::from_args(args, (thread, name.clone(), *time, None, scope, read_correlation(args)))
}

pub fn write_mark<'a>(event: Draft<'a>, mark: &Mark, damage: Option<Damage>) -> Draft<'a> {
    let Mark { thread: _, name, time, correlation } = mark;
    let mut event = event.named(ROCTX, name);
    write_damage(&mut event, damage, Interval::at(*time));
    write_correlation(&mut event, *correlation);
    event
}

pub fn read_mark(DecodedEvent { name, args, time, .. }: &DecodedEvent, thread: Tid) -> Mark {
    Mark { thread, name: name.clone(), time: *time, correlation: read_correlation(args) }
}
