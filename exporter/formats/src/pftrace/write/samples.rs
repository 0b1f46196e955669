//! Program-counter samples, inside the kernels that they are of, and what they add up to.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rocspan_collector::record::{Correlation, Interval, Placement, Sample, Text};
use rocspan_collector::stalls::Breakdown;
use rocspan_protos::track_event::Type;

use super::details;
use super::packets::{Draft, Slot, Value};
use super::process::{ProcessWriter, Shared};
use super::tracks::Topic;

/// How many of the latest dispatches can be found by their samples.
const RECENT: u64 = 1 << 15;
/// They are kept in pages of so many, which take half the room of a table with an entry for each.
const PAGE: u64 = 32;
/// How many samples may wait for their kernel, which a live source reports only when it ends.
const MAX_WAITING: usize = 1 << 16;
/// How many dispatches are summed up at a time.
const MAX_SUMMED: usize = 1 << 12;

/// A kernel that is written.
#[derive(Clone)]
pub struct Drawn {
    pub dispatch_id: u64,
    pub correlation: Correlation,
    pub name: Text,
    pub time: Interval,
    pub line: Placement,
    pub slot: Slot,
}

#[derive(Default)]
pub struct Samples {
    /// By the remainder of the dispatch's ID: see [`place_of`].
    recent: HashMap<u64, Box<[Option<Drawn>; PAGE as usize]>>,
    waiting: Vec<Sample>,
    by_dispatch: BTreeMap<u64, (Breakdown, Option<Drawn>)>,
    /// By the kernel's name as it was recorded.
    by_kernel: HashMap<Text, Breakdown>,
}

/// A recent dispatch's page, and its place there.
fn place_of(dispatch_id: u64) -> (u64, usize) {
    (dispatch_id % RECENT / PAGE, (dispatch_id % PAGE) as usize)
}

impl Samples {
    pub fn remember(&mut self, kernel: Drawn) {
        let (page, index) = place_of(kernel.dispatch_id);
        self.recent.entry(page).or_default()[index] = Some(kernel);
    }

    fn kernel_of(&self, sample: &Sample) -> Option<Drawn> {
        let (page, index) = place_of(sample.dispatch_id);
        let kernel = self.recent.get(&page)?[index].as_ref()?;
        let ids = [kernel.correlation, sample.correlation];
        let agrees =
            kernel.dispatch_id == sample.dispatch_id && (ids[0] == ids[1] || ids.contains(&0));
        agrees.then(|| kernel.clone())
    }
}

impl ProcessWriter {
    pub fn sample(&mut self, sample: &Sample, shared: &mut Shared) {
        if !self.nest(sample, shared) {
            self.samples.waiting.push(sample.clone());
        }
        if self.samples.waiting.len() >= MAX_WAITING {
            self.write_waiting_samples(shared);
        }
    }

    /// Those that lie in no kernel go under a slice that stands for their dispatch.
    pub fn write_waiting_samples(&mut self, shared: &mut Shared) {
        let mut waiting = std::mem::take(&mut self.samples.waiting);
        waiting.retain(|sample| !self.nest(sample, shared));
        waiting.sort_by_key(|sample| (sample.dispatch_id, sample.time));
        for samples in waiting.chunk_by(|one, next| one.dispatch_id == next.dispatch_id) {
            let time = Interval::new(samples[0].time, samples[samples.len() - 1].time);
            let name = format!("Dispatch {}", samples[0].dispatch_id).as_str().into();
            let slot = self.tracks.for_slice(&Topic::Samples, time, &mut shared.packets);
            shared.packets.event(Type::SliceBegin, slot).named("dispatch", &name).at(time.start);
            for sample in samples {
                self.write_sample(sample, slot, self.samples.kernel_of(sample), shared);
            }
            shared.packets.event(Type::SliceEnd, slot).at(time.end);
        }
    }

    /// Returns whether the sample's kernel is written and has its time.
    fn nest(&mut self, sample: &Sample, shared: &mut Shared) -> bool {
        let holds = |kernel: &Drawn| (kernel.time.start..kernel.time.end).contains(&sample.time);
        let Some(kernel) = self.samples.kernel_of(sample).filter(holds) else { return false };
        self.write_sample(sample, kernel.slot, Some(kernel), shared);
        true
    }

    fn write_sample(
        &mut self,
        sample: &Sample,
        under: Slot,
        of: Option<Drawn>,
        shared: &mut Shared,
    ) {
        let name = sample.instruction.clone().unwrap_or_else(|| shared.label("Sample"));
        let slot = Slot { clock: under.clock + 32, ..under };
        // Not an instant: Perfetto stacks those of one time, and drops them past a depth of 255.
        let mut begin = shared.packets.event(Type::SliceBegin, slot).named("sample", &name);
        details::sample(&mut begin, sample);
        details::correlation(&mut begin, sample.correlation);
        begin.at(sample.time);
        shared.packets.event(Type::SliceEnd, slot).at(sample.time);

        if let Some(kernel) = &of {
            self.samples.by_kernel.entry(kernel.name.clone()).or_default().add(sample);
        }
        let (breakdown, kernel) = self.samples.by_dispatch.entry(sample.dispatch_id).or_default();
        breakdown.add(sample);
        *kernel = of.or(kernel.take());
        self.write_dispatch_breakdowns(MAX_SUMMED, shared);
    }

    /// At the end of the process.
    pub fn write_breakdowns(&mut self, shared: &mut Shared) {
        self.write_dispatch_breakdowns(0, shared);
        let mut kernels: Vec<_> = self.samples.by_kernel.drain().collect();
        kernels
            .sort_by(|one, other| (one.1.time.start, &*one.0).cmp(&(other.1.time.start, &other.0)));
        for (name, breakdown) in kernels {
            let (name, packets) = (shared.kernel_names.get(&name), &mut shared.packets);
            let slot = self.tracks.for_point(&Topic::KernelStalls, packets);
            let mut instant =
                packets.event(Type::Instant, slot).named("kernel_stalls", &name.short);
            instant.text("full_name", Some(&name.full));
            describe(&mut instant, &breakdown);
            instant.at(breakdown.time.start);
        }
    }

    fn write_dispatch_breakdowns(&mut self, keep: usize, shared: &mut Shared) {
        while self.samples.by_dispatch.len() > keep
            && let Some((dispatch_id, (breakdown, kernel))) = self.samples.by_dispatch.pop_first()
        {
            let (time, packets) =
                (kernel.as_ref().map_or(breakdown.time, |it| it.time), &mut shared.packets);
            let topic = Topic::Stalls(kernel.as_ref().map(|kernel| kernel.line));
            let slot = self.tracks.for_slice(&topic, time, packets);
            let mut begin =
                packets.event(Type::SliceBegin, slot).named("stalls", &title(&breakdown));
            begin.int("dispatch_id", Some(dispatch_id));
            begin.text("kernel", kernel.map(|it| &*shared.kernel_names.get(&it.name).short));
            describe(&mut begin, &breakdown);
            begin.at(time.start);
            packets.event(Type::SliceEnd, slot).at(time.end);
        }
    }
}

/// The most common reason to stall, else the most common instruction, with its share.
fn title(breakdown: &Breakdown) -> Text {
    let stall = breakdown.stalls().into_iter().map(|(reason, count)| (count, reason)).max();
    let issued = (breakdown.issued > 0).then_some((breakdown.issued, "Issued"));
    let hottest = breakdown.hottest().map(|(count, instruction, _)| (count, instruction));
    let (count, what) = stall.or(issued).or(hottest).unwrap_or((breakdown.samples, "Unknown"));
    format!("{what} {:.0}%", 100.0 * count as f64 / breakdown.samples as f64).as_str().into()
}

fn describe(event: &mut Draft<'_>, breakdown: &Breakdown) {
    let stalls = breakdown.stalls();
    event.int("samples", Some(breakdown.samples));
    event.int("issued", Some(breakdown.issued).filter(|issued| *issued > 0 || !stalls.is_empty()));
    event.dict("stalls", stalls.into_iter().map(|(reason, count)| (reason, Value::Int(count))));
    if let Some((count, instruction, line)) = breakdown.hottest() {
        event.text("hottest_instruction", Some(instruction));
        event.text("hottest_source_line", line);
        event.int("hottest_samples", Some(count));
    }
}
