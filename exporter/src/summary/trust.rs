//! Whether a trace is whole.

use std::collections::BTreeMap;

use foldhash::HashMap;
use indicatif::HumanCount;
use rocspan_collector::record::{
    Call, Correlation, Domain, Event, Interval, Links, Operation, Placement, Process, RecordCounts,
    Role, Work,
};

use super::model::{Source, Trust};

/// The sources that know what each call launched, and report the work that never came.
const LIVE_SOURCES: [&str; 2] = ["runtime", "sdk"];

/// A kernel that covers so many later launches of its stream is taken to have a wrong end. A GPU may
/// start the next kernel or two before one has drained.
const COVERED: u32 = 3;

/// What a process's records say of their own wholeness, beyond their counts.
#[derive(Default)]
pub struct Evidence {
    any_hip_call: bool,
    any_kernel_launch: bool,
    /// The streams that are being captured into graphs, where a launch runs nothing.
    captures: u32,
    /// Launches that no work belongs to. Another tool's recording does not say which calls launched
    /// something, so their names have to.
    without_work: u64,
    /// The lowest ID of a HIP call; and the number and the highest ID of the operations without a
    /// launch whose ID was lower than that when they came.
    first_call: Option<Correlation>,
    earlier: (u64, Correlation),
    /// For each stream: the kernel that ends last, with its ID, and how many it covers.
    streams: HashMap<Placement, (Interval, Correlation, u32)>,
    stretched: u64,
}

impl Evidence {
    #[inline]
    pub fn take(&mut self, event: &Event, links: &Links) {
        match event {
            Event::Call(call) if links.caller.is_none() => self.call(call, links),
            Event::Work(work) => self.work(work, links),
            _ => {}
        }
    }

    /// False for a trace that has copies or calls, and cannot show that no kernel ran.
    pub fn has_kernels_traced(&self, account: &RecordCounts) -> bool {
        account.kernels > 0 || self.any_hip_call && !self.any_kernel_launch
    }

    fn work(&mut self, work: &Work, links: &Links) {
        let id = work.correlation;
        if links.launch.is_none() && (1..self.first_call.unwrap_or(u64::MAX)).contains(&id) {
            self.earlier = (self.earlier.0 + 1, self.earlier.1.max(id));
        }
        let is_kernel = matches!(work.operation, Operation::Kernel(_));
        if !is_kernel || work.placement.stream.is_none() || links.damage.is_some() {
            return;
        }
        let (last, launch, covered) = self.streams.entry(work.placement).or_default();
        if work.time.end >= last.end {
            (*last, *launch, *covered) = (work.time, id, 0);
        } else if work.time.start > last.start && id > *launch {
            // The kernels of one launch, a graph's, may well run side by side.
            (*launch, *covered) = (id, *covered + 1);
            self.stretched += u64::from(*covered == COVERED);
        }
    }

    fn call(&mut self, call: &Call, links: &Links) {
        if !call.domain.is_hip() {
            return;
        }
        self.any_hip_call |= call.domain == Domain::Hip;
        if call.correlation != 0 {
            self.first_call = Some(self.first_call.unwrap_or(u64::MAX).min(call.correlation));
        }
        self.any_kernel_launch = self.any_kernel_launch || call.role().launches_kernels();
        if links.expected_work > 0
            || call.launched > 0
            || call.result.is_some_and(|status| status != 0)
        {
            return;
        }
        match call.role() {
            Role::BeginCapture => self.captures += 1,
            Role::EndCapture => self.captures = self.captures.saturating_sub(1),
            role => self.without_work += u64::from(self.captures == 0 && role.launches_kernels()),
        }
    }
}

impl Trust {
    /// Counts a process that has ended. Returns whether some of its work may be missing.
    pub(super) fn add(
        &mut self,
        process: &Process,
        account: &RecordCounts,
        seen: &Evidence,
    ) -> bool {
        let filter = process.properties.get(Process::FILTER);
        let filtered = filter.is_some() || account.filtered > 0;
        self.filters.extend(filter.map(Into::into));
        self.filtered = self.filtered.saturating_add(account.filtered);
        let is_live = LIVE_SOURCES.contains(&&*process.source);
        // PyTorch records calls and kernels together, or neither.
        let has_kernels = account.kernels > 0 || &*process.source == Process::PYTORCH;
        let by_name = has_kernels && !filtered && !is_live;
        self.stretched += if is_live { 0 } else { seen.stretched };
        let without_work = account.unreported + if by_name { seen.without_work } else { 0 };
        self.launches_without_work += without_work;
        if seen.any_hip_call && !filtered {
            let (count, highest) = seen.earlier;
            let earlier = if Some(highest) < seen.first_call { count } else { 0 };
            self.launched_earlier += earlier;
            self.work_without_launch += account.operations() - account.linked - earlier;
        }
        self.records += account.records_out();
        self.operations += account.operations();
        self.linked += account.linked;
        self.damaged += account.damaged;
        self.evicted += account.evicted;
        for (cause, count) in &account.lost {
            let lost = self.lost.entry(cause.clone()).or_default();
            *lost = lost.saturating_add(*count);
        }
        self.missing.extend(account.gaps.iter().cloned());
        self.add_source(process);
        filtered || without_work > 0 || account.records_lost() > 0 || !account.gaps.is_empty()
    }

    fn add_source(&mut self, process: &Process) {
        let versions = process.versions().map(|(of, version)| (of.into(), version.into()));
        let (name, versions) = (process.source.to_string(), versions.collect::<BTreeMap<_, _>>());
        match self.sources.iter_mut().find(|it| it.name == name && it.versions == versions) {
            Some(source) => source.processes += 1,
            None => self.sources.push(Source { name, versions, processes: 1 }),
        }
    }

    /// Puts the counts that should be zero into words.
    pub(super) fn list_doubts(&mut self) {
        let lost = self.lost.iter().map(|(cause, count)| (format!("lost ({cause})"), *count));
        let counts = [
            ("launches without work", self.launches_without_work),
            ("work without a launch", self.work_without_launch),
            ("kernels stretched over later ones of their stream", self.stretched),
            ("damaged times", self.damaged),
            ("not waited for", self.evicted),
        ];
        let counts = counts.into_iter().map(|(what, count)| (what.to_owned(), count)).chain(lost);
        let doubts = counts.filter(|(_, count)| *count > 0);
        self.doubts = doubts.map(|(what, n)| format!("{what}: {}", HumanCount(n))).collect();
        self.doubts.extend(self.missing.iter().cloned());
        if self.records == 0 {
            self.doubts.push("it has no records".into());
        }
    }
}
