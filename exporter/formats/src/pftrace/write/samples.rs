//! Writes each PC sample inside its kernel's slice, and sums them by dispatch and by kernel.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rocspan_collector::record::{Correlation, Interval, Placement, Sample, Text};
use rocspan_collector::stalls::Breakdown;
use rocspan_protos::track_event::Type;

use super::process::{ProcessWriter, Shared};
use crate::pftrace::encoder::Slot;
use crate::pftrace::schema::tracks::TrackKey;
use crate::pftrace::schema::{derived, gpu};

/// How many of the latest dispatches can be found by their samples.
const RECENT: u64 = 1 << 15;
/// Dispatches are kept in pages of this many, which takes half the memory of one map entry each.
const PAGE: u64 = 32;
/// How many samples may wait for their kernel, which a live source reports only when it ends.
const MAX_WAITING: usize = 1 << 16;
/// How many dispatches are summed up at a time.
const MAX_SUMMED: usize = 1 << 12;

/// What a sample needs to know of a kernel that is already in the file.
#[derive(Clone)]
pub struct WrittenKernel {
    pub dispatch_id: u64,
    pub correlation: Correlation,
    pub name: Text,
    pub time: Interval,
    pub line: Placement,
    pub slot: Slot,
}

#[derive(Default)]
pub struct Samples {
    /// The pages of recent dispatches. A dispatch replaces the one [`RECENT`] IDs before it.
    recent: HashMap<u64, Box<[Option<WrittenKernel>; PAGE as usize]>>,
    waiting: Vec<Sample>,
    by_dispatch: BTreeMap<u64, (Breakdown, Option<WrittenKernel>)>,
    /// By the kernel's name as it was recorded.
    by_kernel: HashMap<Text, Breakdown>,
}

/// A recent dispatch's page, and its place there.
fn place_of(dispatch_id: u64) -> (u64, usize) {
    (dispatch_id % RECENT / PAGE, (dispatch_id % PAGE) as usize)
}

impl Samples {
    pub fn remember(&mut self, kernel: WrittenKernel) {
        let (page, index) = place_of(kernel.dispatch_id);
        self.recent.entry(page).or_default()[index] = Some(kernel);
    }

    fn kernel_of(&self, sample: &Sample) -> Option<WrittenKernel> {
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

    /// Writes the samples that waited. Those that still lie in no kernel go under a slice that
    /// stands for their dispatch.
    pub fn write_waiting_samples(&mut self, shared: &mut Shared) {
        let mut waiting = std::mem::take(&mut self.samples.waiting);
        waiting.retain(|sample| !self.nest(sample, shared));
        waiting.sort_by_key(|sample| (sample.dispatch_id, sample.time));
        for samples in waiting.chunk_by(|one, next| one.dispatch_id == next.dispatch_id) {
            let time = Interval::new(samples[0].time, samples[samples.len() - 1].time);
            let slot = self.tracks.for_slice(&derived::SAMPLES_TRACK, time, &mut shared.packets);
            let begin = shared.packets.event(Type::SliceBegin, slot);
            derived::write_sampled_dispatch(begin, samples[0].dispatch_id).at(time.start);
            for sample in samples {
                self.write_sample(sample, slot, self.samples.kernel_of(sample), shared);
            }
            shared.packets.event(Type::SliceEnd, slot).at(time.end);
        }
    }

    /// Writes the sample inside its kernel, if that is in the file and was running then. Returns
    /// whether it did.
    fn nest(&mut self, sample: &Sample, shared: &mut Shared) -> bool {
        let holds =
            |kernel: &WrittenKernel| (kernel.time.start..kernel.time.end).contains(&sample.time);
        let Some(kernel) = self.samples.kernel_of(sample).filter(holds) else { return false };
        self.write_sample(sample, kernel.slot, Some(kernel), shared);
        true
    }

    fn write_sample(
        &mut self,
        sample: &Sample,
        under: Slot,
        of: Option<WrittenKernel>,
        shared: &mut Shared,
    ) {
        let slot = under.for_points();
        // Not an instant: Perfetto stacks those of one time, and drops them past a depth of 255.
        let begin = shared.packets.event(Type::SliceBegin, slot);
        gpu::write_sample(begin, sample, &mut shared.names).at(sample.time);
        shared.packets.event(Type::SliceEnd, slot).at(sample.time);

        if let Some(kernel) = &of {
            self.samples.by_kernel.entry(kernel.name.clone()).or_default().add(sample);
        }
        let (breakdown, kernel) = self.samples.by_dispatch.entry(sample.dispatch_id).or_default();
        breakdown.add(sample);
        *kernel = of.or(kernel.take());
        self.write_dispatch_breakdowns(MAX_SUMMED, shared);
    }

    /// Writes the remaining sums, at the end of the process.
    pub fn write_breakdowns(&mut self, shared: &mut Shared) {
        self.write_dispatch_breakdowns(0, shared);
        let mut kernels: Vec<_> = self.samples.by_kernel.drain().collect();
        kernels
            .sort_by(|one, other| (one.1.time.start, &*one.0).cmp(&(other.1.time.start, &other.0)));
        for (name, breakdown) in kernels {
            let Shared { packets, names, .. } = shared;
            let slot = self.tracks.for_point(&derived::KERNEL_STALLS_TRACK, packets);
            let instant = packets.event(Type::Instant, slot);
            derived::write_kernel_stalls(instant, &name, &breakdown, names)
                .at(breakdown.time.start);
        }
    }

    fn write_dispatch_breakdowns(&mut self, keep: usize, shared: &mut Shared) {
        while self.samples.by_dispatch.len() > keep
            && let Some((dispatch_id, (breakdown, kernel))) = self.samples.by_dispatch.pop_first()
        {
            let Shared { packets, names, .. } = shared;
            let time = kernel.as_ref().map_or(breakdown.time, |kernel| kernel.time);
            let key = TrackKey::Stalls(kernel.as_ref().map(|kernel| kernel.line));
            let slot = self.tracks.for_slice(&key, time, packets);
            let begin = packets.event(Type::SliceBegin, slot);
            let name = kernel.as_ref().map(|kernel| &kernel.name);
            derived::write_dispatch_stalls(begin, dispatch_id, name, &breakdown, names)
                .at(time.start);
            packets.event(Type::SliceEnd, slot).at(time.end);
        }
    }
}
