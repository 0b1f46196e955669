//! The processes of a trace, and what its header says of them.

use std::collections::{BTreeMap, BTreeSet};

use rocspan_collector::record::{Agent, AgentId, Anchor, AnchorOrigin, Event, Process, ProcessKey};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::event::{TraceEvent, signed};
use crate::import::importer::{Importer, InputFile};
use crate::import::json::{BROKEN, Read, Time, Walker, Whole};

/// Old versions have no base, and count from 1970. No host has been up for so long.
const SURELY_UNIX_NS: u64 = 1_000_000_000_000_000_000;

/// It may stand before or after the events.
#[derive(Default)]
pub struct Header {
    base_ns: Option<u64>,
    host: Option<String>,
    job: Job,
    devices: Vec<Device>,
}

#[derive(Default, Deserialize)]
struct Job {
    rank: Option<Whole>,
    world_size: Option<Whole>,
}

#[derive(Deserialize)]
struct Device {
    id: Whole<u32>,
    #[serde(default)]
    name: String,
}

impl Header {
    pub fn read(&mut self, key: &str, json: &mut Walker) -> Read {
        match key {
            "basetimenanoseconds" => self.base_ns = Some(json.value::<Time>()?.0),
            "host_name" => self.host = json.value()?,
            "distributedinfo" => {
                let job: Option<_> = json.item(|item| item.parse_mended())?;
                self.job = job.unwrap_or_default();
            }
            "deviceproperties" => self.devices = json.value::<Option<_>>()?.unwrap_or_default(),
            _ => json.skip()?,
        }
        Ok(())
    }

    /// Events often number a GPU by its node, and the header does not, but most hosts have one model.
    fn product(&self, device: AgentId) -> &str {
        let alike = self.devices.windows(2).all(|pair| pair[0].name == pair[1].name);
        let found = self.devices.iter().find(|known| alike || known.id.0 == device.0);
        found.map_or("", |device| &device.name)
    }
}

/// Only a file that was merged from several gives its events a rank.
pub type Rank = Option<Coordinates>;

/// SGLang's ranks of pipeline, tensor and data parallelism. A plain rank is the second.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Coordinates {
    pipeline: u64,
    tensor: u64,
    /// Each replica is a job of its own, or else its ranks differ in `tensor` too.
    replica: u64,
}

/// The rank and the process ID. TraceLens moves those into the arguments, and SGLang writes
/// `[TP01-DP00-PP02] 4711` for an ID.
#[inline]
pub fn of_event(event: &TraceEvent<'_>) -> (Rank, Option<u32>) {
    let small = |pid: &RawValue| u32::try_from(signed(pid)?).ok();
    if let Some(pid) = event.args.get("pid_raw") {
        let rank = event.args.whole("rank");
        return (rank.map(|tensor| Coordinates { tensor, ..Coordinates::default() }), small(pid));
    }
    let labelled = event.pid.and_then(|pid| {
        let (label, pid) = pid.get().strip_prefix("\"[")?.strip_suffix('"')?.split_once("] ")?;
        let part = |kind| label.split('-').find_map(|part| part.strip_prefix(kind)?.parse().ok());
        let [pipeline, replica] = ["PP", "DP"].map(|kind| part(kind).unwrap_or(0));
        Some((Some(Coordinates { pipeline, tensor: part("TP")?, replica }), pid.parse().ok()))
    });
    labelled.unwrap_or_else(|| (None, event.pid.and_then(small)))
}

#[derive(Default)]
pub struct Ranks {
    /// The process ID is 0 until the host has told it.
    processes: BTreeMap<(Rank, u32), ProcessKey>,
    /// The names that stand in place of process IDs, each with a number that no process has.
    labels: BTreeMap<String, u32>,
    /// The process of the last call, or else of the first event.
    pub latest: BTreeMap<Rank, ProcessKey>,
    pub devices: BTreeSet<(ProcessKey, AgentId)>,
    /// The largest group that took part in a collective.
    pub largest_group: u64,
    /// How many events were passed over.
    pub broken: u64,
}

impl Ranks {
    pub fn of_host(
        &mut self,
        (rank, pid): (Rank, u32),
        file: &InputFile,
        importer: &mut Importer<'_>,
    ) -> ProcessKey {
        let key = self.processes.get(&(rank, pid)).copied().unwrap_or_else(|| {
            let new = || Process { source: Process::PYTORCH.into(), ..Process::default() };
            let unnamed = self.processes.remove(&(rank, 0));
            let key = unnamed.unwrap_or_else(|| importer.add_process(new(), file));
            importer.traced(key).process.pid = pid;
            self.processes.insert((rank, pid), key);
            key
        });
        self.latest.entry(rank).or_insert(key);
        key
    }

    /// What serves as the ID of a process that has only a name.
    pub fn stand_in(&mut self, label: &str) -> u32 {
        let next = u32::MAX - self.labels.len() as u32;
        *self.labels.entry(label.into()).or_insert(next)
    }

    /// A GPU's event names no process. Kineto writes it after its call.
    pub fn of_gpu(
        &mut self,
        rank: Rank,
        file: &InputFile,
        importer: &mut Importer<'_>,
    ) -> ProcessKey {
        self.latest.get(&rank).copied().unwrap_or_else(|| self.of_host((rank, 0), file, importer))
    }

    pub fn named(&self, rank: Rank, pid: u32) -> Option<ProcessKey> {
        self.processes.get(&(rank, pid)).copied()
    }

    pub fn describe(mut self, header: &Header, file: &InputFile, importer: &mut Importer<'_>) {
        if self.broken > 0 {
            let any = self.processes.values().next().copied();
            let key = any.unwrap_or_else(|| self.of_host((None, 0), file, importer));
            importer.lose(key, BROKEN, self.broken);
        }
        let ranks = || self.latest.keys().flatten();
        let per_stage = ranks().map(|it| it.tensor.saturating_add(1)).max().unwrap_or(1);
        let numbered =
            |it: &Coordinates| it.pipeline.saturating_mul(per_stage).saturating_add(it.tensor);
        let merged = ranks().map(numbered).max().map(|last| last.saturating_add(1));
        let counted = merged.map(|ranks| ranks.max(self.largest_group));
        let world_size = header.job.world_size.map(|size| size.0).or(counted);
        let labels: BTreeMap<_, _> = self.labels.iter().map(|(label, pid)| (*pid, label)).collect();
        for ((rank, pid), key) in self.processes {
            let time = importer.span(key).unwrap_or_default().start;
            let base_ns = header.base_ns.or((time > SURELY_UNIX_NS).then_some(0));
            let traced = importer.traced(key);
            if let Some(label) = labels.get(&pid) {
                (traced.process.pid, traced.process.name) = (0, Some(label.as_str().into()));
            }
            traced.anchor = base_ns.map(|base_ns| Anchor {
                time,
                unix_ns: base_ns + time,
                origin: AnchorOrigin::Recorded,
            });
            let number = |number: Option<u64>| number?.try_into().ok();
            traced.process.job.rank =
                number(rank.as_ref().map(numbered).or(header.job.rank.map(|it| it.0)));
            traced.process.job.world_size = number(world_size);
            traced.process.host = header.host.as_deref().filter(|_| rank.is_none()).map(Into::into);
        }
        for (key, id) in self.devices {
            let agent =
                Agent { id, ordinal: id.0, product: header.product(id).into(), ..Agent::default() };
            importer.traced(key).preamble.push(Event::Agent(Box::new(agent)));
        }
    }
}
