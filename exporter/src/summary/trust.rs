//! Whether a trace is whole.

use std::collections::BTreeMap;

use indicatif::HumanCount;
use rocspan_collector::record::{Call, Domain, Links, Process, RecordCounts, Role};

use super::model::{Source, Trust};

/// The sources that know what each call launched, and report the work that never came.
const LIVE_SOURCES: [&str; 2] = ["runtime", "sdk"];

/// Watches a process's outermost calls for launches that no work belongs to. Another tool's
/// recording does not say which calls launched something, so their names have to.
#[derive(Default)]
pub struct Launches {
    any_hip_call: bool,
    /// The streams that are being captured into graphs, where a launch runs nothing.
    captures: u32,
    without_work: u64,
}

impl Launches {
    pub fn call(&mut self, call: &Call, links: &Links) {
        if !call.domain.is_hip() {
            return;
        }
        self.any_hip_call |= call.domain == Domain::Hip;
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
        seen: &Launches,
    ) -> bool {
        let filter = process.properties.get(Process::FILTER);
        let filtered = filter.is_some() || account.filtered > 0;
        self.filters.extend(filter.map(Into::into));
        self.filtered = self.filtered.saturating_add(account.filtered);
        let by_name = account.kernels > 0 && !filtered && !LIVE_SOURCES.contains(&&*process.source);
        let without_work = account.unreported + if by_name { seen.without_work } else { 0 };
        self.launches_without_work += without_work;
        if seen.any_hip_call && !filtered {
            self.work_without_launch += account.operations() - account.linked;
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
