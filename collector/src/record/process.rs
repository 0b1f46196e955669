//! Who is traced: processes, their threads, and the CPUs and GPUs that they see.

use super::{Fields, JobIdentity, Nanos, RecordCounts, Text};

/// Tells processes apart within one stream of records, which process IDs cannot do across hosts,
/// containers and runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessKey(pub u32);

/// The system's ID of a thread, or 0 where it is not known.
pub type Tid = u32;

/// A traced process.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process {
    /// The system's ID for it, or 0 where it is not known.
    pub pid: u32,
    /// The program's name or title, without its folder or arguments. See [`rename`](Self::rename).
    pub name: Option<Text>,
    /// The host's name.
    pub host: Option<Text>,
    /// What the records were taken from, such as `rocpd`.
    pub source: Text,
    /// No later than its first record, unless a filter has left out its beginning. With `pid` and
    /// `host`, this identifies the run.
    pub start: Nanos,
    /// Who it is within its job.
    pub job: JobIdentity,
    /// Further facts that are safe to publish, under the names that they get in outputs.
    pub properties: Fields,
}

impl Process {
    /// The `source` of PyTorch's traces.
    pub const PYTORCH: &str = "kineto";
    /// A property of a program that took the place of an earlier one of the trace through `exec`.
    /// The two share their `pid` and nothing else.
    pub const AFTER_EXEC: &str = "rocspan.after_exec";
    /// A property that says which records were asked for, where that was not all of them.
    pub const FILTER: &str = "rocspan.filter";
    /// A property that an agent adds: the number of the process's user, as the kernel knows it.
    pub const USER: &str = "process.user.id";
    /// The first words of the filter that a flight dump adds to that property.
    pub const DUMP_FILTER: &str = "the last";
    /// The properties of a process in one piece of a rotated trace: the piece's number, from 1.
    pub const PIECE: &str = "rocspan.piece";
    /// And the `start` of the whole process, by which its pieces know each other.
    pub const PIECE_OF: &str = "rocspan.piece_of";

    /// The process with one more [`FILTER`](Self::FILTER). It starts no earlier than `start`, where
    /// the records that the filter keeps begin, so that a viewer opens there.
    pub fn filtered(&self, filter: &str, start: Nanos) -> Self {
        let earlier = self.properties.get(Self::FILTER).map(|earlier| format!("{earlier}; "));
        let properties = self.properties.with(Self::FILTER, earlier.unwrap_or_default() + filter);
        Self { properties, start: self.start.max(start), ..self.clone() }
    }

    /// Its `job` and its `properties` in one list, as outputs have them.
    pub fn published(&self) -> Fields {
        let job: Fields = self.job.fields().collect();
        job.iter().chain(self.properties.iter()).collect()
    }

    /// Takes back what was [`published`](Self::published).
    pub fn set_published(&mut self, fields: &Fields) {
        self.job = JobIdentity::default();
        self.properties = fields.iter().filter(|(name, it)| !self.job.set(name, it)).collect();
    }

    /// The versions of its runtimes that were recorded, each after what it is a version of.
    pub fn versions(&self) -> impl Iterator<Item = (&str, &str)> {
        self.properties.iter().filter_map(|(name, it)| Some((name.strip_suffix("_version")?, it)))
    }

    /// Takes a thread's name, and says whether that has given the process a new title. In a live
    /// trace, that of the main thread is the process's own, as it is in Linux.
    pub fn rename(&mut self, Thread { tid, name }: &Thread) -> bool {
        let is_live = matches!(self.source.as_str(), "runtime" | "sdk");
        let is_new =
            is_live && *tid == self.pid && !name.is_empty() && self.name.as_ref() != Some(name);
        if is_new {
            self.name = Some(name.clone());
        }
        is_new
    }

    /// The machine that it ran on. In a pod, that is not what the host is called.
    pub fn node(&self) -> Option<&str> {
        self.job.node.as_deref().or(self.host.as_deref())
    }
}

/// The end of a process, or of its tracing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProcessEnd {
    /// When. The correlator raises it to the end of the process's last record.
    pub time: Nanos,
    /// What became of its records. The correlator fills it in.
    pub account: RecordCounts,
}

/// A thread's name.
#[derive(Clone, Debug, PartialEq)]
pub struct Thread {
    /// The thread.
    pub tid: Tid,
    /// Its name.
    pub name: Text,
}

/// A CPU or GPU within one process: its node number, which counts CPUs first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AgentId(pub u32);

/// What an agent is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AgentKind {
    /// A CPU socket, and the host memory beside it.
    Cpu,
    /// A GPU.
    #[default]
    Gpu,
    /// Something else, such as a network card.
    Other,
}

/// A CPU or GPU.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agent {
    /// How records refer to it.
    pub id: AgentId,
    /// What it is.
    pub kind: AgentKind,
    /// Its number among the agents of its kind: HIP's ordinal where the source knows that.
    pub ordinal: u32,
    /// The architecture of a GPU, such as `gfx942`, or the model of a CPU.
    pub name: Text,
    /// The product's name, which may be as vague as `AMD Radeon Graphics`.
    pub product: Text,
    /// The PCI address, such as `0000:c1:00.0`.
    pub pci_address: Option<Text>,
    /// The UUID, such as `GPU-3f1c0a5e8d7b2c64`.
    pub uuid: Option<Text>,
    /// Further facts, named as rocprofv3's agent columns are, in lower case: `simd_count`.
    pub properties: Fields,
}

impl Agent {
    /// From properties that are named as rocprofv3's CSV columns are.
    pub fn from_properties(id: AgentId, kind: AgentKind, ordinal: u32, properties: Fields) -> Self {
        let text = |name| properties.get(name).unwrap_or_default().into();
        let number = |name| properties.get(name)?.parse::<u32>().ok();
        let pci_address =
            number("location_id").filter(|_| kind == AgentKind::Gpu).map(|location| {
                let (bus, device, function) = (location >> 8, (location >> 3) & 31, location & 7);
                let domain = number("domain").unwrap_or(0);
                format!("{domain:04x}:{bus:02x}:{device:02x}.{function}").as_str().into()
            });
        let (name, product) = (text("name"), text("product_name"));
        Self { id, kind, ordinal, name, product, pci_address, uuid: None, properties }
    }

    /// What people call it: `GPU 0`.
    pub fn label(&self) -> String {
        let kind = match self.kind {
            AgentKind::Cpu => "CPU",
            AgentKind::Gpu => "GPU",
            AgentKind::Other => "Device",
        };
        format!("{kind} {}", self.ordinal)
    }
}
