//! What is worked out from the records for the viewer's sake. None of it is read back: the
//! correlator, the merging of ranks and the writer work it out again.

use std::time::Duration;

use rocspan_collector::record::{
    Collective, Extent, GraphNode, Interval, Launch, Owner, RangeKind, RangeSummary, StepTime,
    Text, Unreported,
};
use rocspan_collector::stalls::Breakdown;

use super::gpu::FULL_NAME;
use super::info;
use super::names::Names;
use super::tracks::TrackKey;
use crate::pftrace::encoder::{Draft, Value};

const UNREPORTED_WORK: &str = "Unreported work";
pub const UNREPORTED_TRACK: TrackKey = TrackKey::Named(UNREPORTED_WORK);
/// For the samples that lie in no kernel.
pub const SAMPLES_TRACK: TrackKey = TrackKey::Named("PC samples");
pub const KERNEL_STALLS_TRACK: TrackKey = TrackKey::Named("Stalls by kernel");
/// The name of a track that stands above all ranks.
pub const COLLECTIVE_WAITS: &str = "Last to each collective";

/// A range or a replay, drawn over the work that it launched on one stream.
pub fn write_projection<'a>(event: Draft<'a>, range: &Owner, extent: &Extent) -> Draft<'a> {
    let is_replay = range.kind == RangeKind::Replay;
    let mut event = event.named(if is_replay { "graph_replay" } else { "gpu_range" }, &range.text);
    for name in [GraphNode::ID, GraphNode::NODES].into_iter().filter(|_| is_replay) {
        event.int(name, range.args.get(name).and_then(|it| it.parse::<u32>().ok()));
    }
    event.int("operations", Some(extent.operations));
    event
}

/// A step, with its duration in its name, and with where its time went.
pub fn write_step<'a>(event: Draft<'a>, step: &RangeSummary, time: &StepTime) -> Draft<'a> {
    let title = format!("{}: {:.1?}", step.owner.name, Duration::from_nanos(time.time.duration()));
    let mut event = event.named("step", &title.as_str().into());
    event.int("gpu_ns", step.is_known.then(|| step.totals.ns()));
    for (part, ns) in time.split.parts() {
        event.int(part, Some(ns).filter(|ns| *ns > 0));
    }
    event
}

/// The same on its thread's time.
pub fn write_host_step<'a>(event: Draft<'a>, step: &RangeSummary) -> Draft<'a> {
    event.named("host_step", &format!("{} on the host", step.owner.name).as_str().into())
}

/// Operations that ran close together, with the share of `time` that they cover: `Compute 93%`.
pub fn write_stretch<'a>(
    event: Draft<'a>,
    title: &str,
    time: Interval,
    busy_ns: u64,
    operations: u64,
) -> Draft<'a> {
    let percent = (u128::from(busy_ns) * 100 / u128::from(time.duration().max(1))).min(100);
    let mut event = event.named("gpu_activity", &format!("{title} {percent}%").as_str().into());
    event.int("operations", Some(operations));
    event
}

/// An end of the flow from the work before an event to the work that waited for it.
pub fn write_event_wait<'a>(event: Draft<'a>, is_start: bool, names: &mut Names) -> Draft<'a> {
    event.named(
        "event_wait",
        names.fixed(if is_start { "Event reached" } else { "Waited for event" }),
    )
}

/// An instant inside a call, from which a flow starts that the call itself does not carry.
pub fn write_flow_start<'a>(event: Draft<'a>, names: &mut Names) -> Draft<'a> {
    event.named(info::CATEGORY, names.fixed("Launch"))
}

/// Its flow and its correlation ID are still to be added.
pub fn write_unreported<'a>(
    event: Draft<'a>,
    missing: &Unreported,
    launch: Option<&Launch>,
    names: &mut Names,
) -> Draft<'a> {
    let Unreported { correlation: _, count, until } = *missing;
    let mut event = event.named("unreported", names.fixed(UNREPORTED_WORK));
    event.text("launch", launch.map(|launch| &*launch.name));
    event.int("count", Some(count));
    event.int("awaited_until", Some(until));
    event
}

/// Adds to a kernel's arguments the collective that it is part of.
pub fn write_collective(event: &mut Draft<'_>, collective: &Collective) {
    let Collective { number, members, last, came_last: _, arrivals, late_ns: _ } = collective;
    event.int("collective_number", Some(*number));
    event.int("collective_ranks", Some(*members));
    event.text("came_last", Some(last));
    event.int("late_by_ns", Some(arrivals.duration()));
}

/// The wait for the last rank to start a collective, under that rank's name.
pub fn write_collective_wait<'a>(event: Draft<'a>, collective: &Collective) -> Draft<'a> {
    let mut event = event.named("collective", &collective.last);
    write_collective(&mut event, collective);
    event
}

/// The slice around the samples of a dispatch whose kernel is not in the file.
pub fn write_sampled_dispatch(event: Draft<'_>, dispatch_id: u64) -> Draft<'_> {
    event.named("dispatch", &format!("Dispatch {dispatch_id}").as_str().into())
}

/// The sum of one dispatch's samples. `kernel` is its name as it was recorded.
pub fn write_dispatch_stalls<'a>(
    event: Draft<'a>,
    dispatch_id: u64,
    kernel: Option<&Text>,
    breakdown: &Breakdown,
    names: &mut Names,
) -> Draft<'a> {
    let mut event = event.named("stalls", &stalls_title(breakdown));
    event.int("dispatch_id", Some(dispatch_id));
    event.text("kernel", kernel.map(|name| &*names.kernels.get(name).short));
    write_breakdown(&mut event, breakdown);
    event
}

/// The sum of the samples of all of one kernel's dispatches.
pub fn write_kernel_stalls<'a>(
    event: Draft<'a>,
    kernel: &Text,
    breakdown: &Breakdown,
    names: &mut Names,
) -> Draft<'a> {
    let name = names.kernels.get(kernel);
    let mut event = event.named("kernel_stalls", &name.short);
    event.text(FULL_NAME, Some(&name.full));
    write_breakdown(&mut event, breakdown);
    event
}

/// The most common reason to stall, else the most common instruction, with its share.
fn stalls_title(breakdown: &Breakdown) -> Text {
    let stall = breakdown.stalls().into_iter().map(|(reason, count)| (count, reason)).max();
    let issued = (breakdown.issued > 0).then_some((breakdown.issued, "Issued"));
    let hottest = breakdown.hottest().map(|(count, instruction, _)| (count, instruction));
    let (count, what) = stall.or(issued).or(hottest).unwrap_or((breakdown.samples, "Unknown"));
    format!("{what} {:.0}%", 100.0 * count as f64 / breakdown.samples as f64).as_str().into()
}

fn write_breakdown(event: &mut Draft<'_>, breakdown: &Breakdown) {
    let stalls = breakdown.stalls();
    // Only stochastic sampling says whether a wave issued.
    let is_stochastic = breakdown.issued > 0 || !stalls.is_empty();
    event.int("samples", Some(breakdown.samples));
    event.int("issued", is_stochastic.then_some(breakdown.issued));
    event.dict("stalls", stalls.into_iter().map(|(reason, count)| (reason, Value::Int(count))));
    if let Some((count, instruction, line)) = breakdown.hottest() {
        event.text("hottest_instruction", Some(instruction));
        event.text("hottest_source_line", line);
        event.int("hottest_samples", Some(count));
    }
}
