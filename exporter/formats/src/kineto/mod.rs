//! Reads the traces of PyTorch's profiler, Kineto. Operators, annotations and Python frames become
//! ranges.

mod collectives;
mod event;
mod micros;
mod ranks;

use event::{TraceEvent, signed};
use ranks::{Header, Rank, Ranks};
use rocspan_collector::record::{
    AgentId, Call, Counter, CounterValue, Direction, Event, Fields, FieldsBuilder, Gradient,
    Interner, Kernel, Mark, Operation, Placement, ProcessKey, Range, RangeKind, Thread, Transfer,
    Work,
};

use crate::import::importer::{Importer, InputFile};
use crate::import::json::{Args, Read, Walker, Whole};
use crate::import::requests::Requests;
use crate::import::{InputError, activity, conventions, json, requests};

/// Arguments that only tie the file's events together, or that a record has a field for.
const BOOKKEEPING: [&str; 14] = [
    "External id",
    "Ev Idx",
    "Record function id",
    "Python id",
    "Python parent id",
    "Python module id",
    "Sequence number",
    "Fwd thread id",
    "cid",
    "correlation",
    "correlation_raw",
    "pid_raw",
    "rank",
    "kernel",
];

/// What an RCCL kernel says of its collective.
const COLLECTIVE: [&str; 9] = [
    "Collective name",
    "In msg nelems",
    "Out msg nelems",
    "Group size",
    "dtype",
    "Process Group Name",
    "Process Group Description",
    "Process Group Ranks",
    "Seq",
];

pub fn read(file: &InputFile, importer: &mut Importer<'_>) -> Result<(), InputError> {
    json::documents(file, |json| {
        let (ranks, requests, texts, fields, name) = Default::default();
        let mut reader = Reader { file, importer, ranks, requests, texts, fields, name };
        let mut header = Header::default();
        if json.peek()? == Some(b'[') {
            reader.events(json)?;
        } else {
            json.object(|json, key| match key {
                "traceevents" => reader.events(json),
                _ => header.read(key, json),
            })?;
        }
        reader.requests.finish(reader.importer)?;
        reader.ranks.describe(&header, file, reader.importer);
        Ok(())
    })
}

struct Reader<'a, 'b> {
    file: &'a InputFile,
    importer: &'a mut Importer<'b>,
    ranks: Ranks,
    requests: Requests,
    texts: Interner,
    fields: FieldsBuilder,
    /// Of the latest field.
    name: String,
}

impl Reader<'_, '_> {
    fn events(&mut self, json: &mut Walker) -> Read {
        json.array(|json| {
            self.importer.count_read(self.file, || json.share_read());
            json.item(|item| match item.parse_event()? {
                Some(event) => self.take(&event),
                None => {
                    self.ranks.broken += 1;
                    Ok(())
                }
            })
        })
    }

    fn take(&mut self, event: &TraceEvent<'_>) -> Read {
        let (rank, pid) = ranks::of_event(event);
        let category = match event.cat.bytes().any(|it| it.is_ascii_uppercase()) {
            true => &event.cat.to_ascii_lowercase(),
            false => &*event.cat,
        };
        // Scripts that merge or tidy traces give processes names. Kineto does so for its own rows.
        let label = event.pid.filter(|_| !matches!(category, "" | "trace"));
        let host = pid.or_else(|| Some(self.ranks.stand_in(label?.get().trim_matches('"'))));
        match (&*event.ph, category, host) {
            ("X", "kernel" | "gpu_memcpy" | "gpu_memset" | "memcpy" | "memset", _) => {
                self.work(event, category, rank, pid)
            }
            ("s" | "f", "fwdbwd", Some(pid)) => {
                let key = self.ranks.of_host((rank, pid), self.file, self.importer);
                self.gradient(event, key)
            }
            // Projections and launches' flows are made afresh, and the rest is the profiler's own.
            (_, "gpu_user_annotation" | "overhead", _) | ("s" | "t" | "f", ..) | (.., None) => {
                Ok(())
            }
            ("M", _, Some(pid)) => self.name(event, rank, pid),
            (phase, _, Some(pid)) => {
                let key = self.ranks.of_host((rank, pid), self.file, self.importer);
                match (phase, category) {
                    ("X", "cuda_runtime" | "cuda_driver" | "runtime") => {
                        self.ranks.latest.insert(rank, key);
                        self.call(event, key)
                    }
                    ("X", "cpu_op" | "operator") => self.range(event, key, RangeKind::Operator),
                    ("X", "python_function") => self.range(event, key, RangeKind::Frame),
                    ("X", _) => self.range(event, key, RangeKind::Annotation),
                    ("i" | "I", _) => self.instant(event, key),
                    _ => {
                        self.importer.lose(key, "events of a kind that Kineto does not write", 1);
                        Ok(())
                    }
                }
            }
        }
    }

    fn name(&mut self, event: &TraceEvent<'_>, rank: Rank, pid: u32) -> Read {
        let (Some(key), Some(name)) =
            (self.ranks.named(rank, pid), event.args.parse::<String>("name"))
        else {
            return Ok(());
        };
        // A thread is called `thread 4711 (python3)`.
        let thread = name.split_once(" (").and_then(|(_, name)| name.strip_suffix(')'));
        match (&*event.name, thread) {
            ("process_name", _) if event.args.get("pid_raw").is_none() && pid != 0 => {
                self.importer.traced(key).process.name = Some(name.as_str().into());
            }
            ("thread_name", Some(name)) => {
                let thread = Thread { tid: event.thread(), name: name.into() };
                self.importer.push(key, Event::Thread(thread))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn gradient(&mut self, event: &TraceEvent<'_>, key: ProcessKey) -> Read {
        let Some(id) = event.id.and_then(signed) else { return Ok(()) };
        // It counts from 1 in each trace.
        let id = id as u32;
        let (forward, backward) = if &*event.ph == "s" { (id, 0) } else { (0, id) };
        let at = (event.thread(), event.time()?.start);
        Ok(self.importer.push_gradient(key, at, Gradient { forward, backward })?)
    }

    fn range(&mut self, event: &TraceEvent<'_>, key: ProcessKey, kind: RangeKind) -> Read {
        // A profiler step is one, whatever category a file gives it.
        let kind =
            if event.name.starts_with("ProfilerStep#") { RangeKind::Annotation } else { kind };
        let range = Range::new(event.thread(), event.time()?, self.texts.intern(&event.name), 0);
        let args = self.fields(&event.args, |name| !is_among(&BOOKKEEPING, name));
        Ok(self.importer.push(key, Event::Range(Range { args, kind, ..range }))?)
    }

    fn instant(&mut self, event: &TraceEvent<'_>, key: ProcessKey) -> Read {
        let time = event.time()?.start;
        let Some(bytes) = event.args.whole::<u64>("Total Allocated") else {
            let (thread, name) = (event.thread(), self.texts.intern(&event.name));
            return Ok(self
                .importer
                .push(key, Event::Mark(Mark { thread, name, time, correlation: 0 }))?);
        };
        let name = match event.args.whole::<u32>("Device Id") {
            Some(device) => self.texts.intern(&format!("PyTorch bytes on cuda:{device}")),
            None => self.texts.intern("PyTorch bytes on the host"),
        };
        let reading = CounterValue { name, value: bytes as f64 };
        Ok(self
            .importer
            .push(key, Event::Counter(Box::new(Counter { time, agent: None, reading })))?)
    }

    fn call(&mut self, event: &TraceEvent<'_>, key: ProcessKey) -> Read {
        let (args, domain) = (&event.args, activity::domain_of(&event.name, "hip")?);
        let name = self.texts.intern(&event.name);
        let mut call = Call::new(event.thread(), event.time()?, domain, name, correlation(args));
        call.args = self.fields(args, |name| !is_among(&BOOKKEEPING, name));
        let request = if call.role().launches_kernels() {
            let lds_bytes = args.whole("shared memory");
            Operation::Kernel(Kernel { lds_bytes, ..launch(&event.name, args) })
        } else if let Some(bytes) = args.whole("bytes").or_else(|| args.whole("size")) {
            Operation::Transfer(Transfer {
                bytes: Some(bytes),
                source_address: args.whole("src"),
                destination_address: args.whole("dst"),
                ..Transfer::default()
            })
        } else {
            return Ok(self.importer.push(key, Event::Call(call))?);
        };
        Ok(self.requests.call(key, call, request)?)
    }

    fn work(&mut self, event: &TraceEvent<'_>, kind: &str, rank: Rank, pid: Option<u32>) -> Read {
        let args = &event.args;
        let key = self.ranks.of_gpu(rank, self.file, self.importer);
        let agent = AgentId(args.whole("device").or(pid).unwrap_or(0));
        self.ranks.devices.insert((key, agent));
        self.ranks.largest_group =
            self.ranks.largest_group.max(args.whole("Group size").unwrap_or(0));
        let operation = if kind == "kernel" {
            let name = self.texts.intern(conventions::kernel_name(&event.name));
            Operation::Kernel(Kernel { name, ..launch("", args) })
        } else {
            let direction =
                if kind.ends_with("set") { Direction::Fill } else { direction(&event.name) };
            Operation::Transfer(Transfer {
                direction,
                bytes: args.whole("bytes"),
                ..Transfer::default()
            })
        };
        let stream = args.whole("stream").or(Some(event.thread().into()));
        let placement = Placement { agent, stream, queue: None };
        let (time, correlation) = (event.time()?, correlation(args));
        let collective = self.fields(args, |name| is_among(&COLLECTIVE, name));
        let mut work = Work::new(time, correlation, 0, placement, operation);
        if kind == "kernel" && !collective.is_empty() {
            work.context.collectives = collectives::of_kernel(args, &mut self.texts);
        }
        Ok(self.requests.work(key, work, collective)?)
    }

    /// Under names that a query can spell: `input_dims` for `Input Dims`.
    fn fields(&mut self, args: &Args<'_>, keep: fn(&str) -> bool) -> Fields {
        for (name, value) in args.texts(keep) {
            self.name.clear();
            self.name.extend(name.chars().map(|it| if it == ' ' { '_' } else { it }));
            self.name.make_ascii_lowercase();
            self.fields.push(&self.name, value);
        }
        self.fields.take(&mut self.texts)
    }
}

fn is_among(names: &[&str], name: &str) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// A file that was merged from several has the recorded ID under another name.
fn correlation(args: &Args<'_>) -> u64 {
    args.whole("correlation_raw").or_else(|| args.whole("correlation")).unwrap_or(0)
}

fn launch(function: &str, args: &Args<'_>) -> Kernel {
    let grid = args.parse::<[Whole; 3]>("grid").map(|grid| grid.map(|size| size.0));
    let block = args.parse::<[Whole<u32>; 3]>("block").map(|block| block.map(|size| size.0));
    requests::launch(function, grid, block)
}

/// From `Memcpy HtoD (Host -> Device)`, or from roctracer's name for it.
fn direction(name: &str) -> Direction {
    match name.split(' ').nth(1) {
        Some("HtoH") => Direction::HostToHost,
        Some("HtoD") => Direction::HostToDevice,
        Some("DtoH") => Direction::DeviceToHost,
        Some("DtoD" | "PtoP") => Direction::DeviceToDevice,
        _ => activity::transfer(name).unwrap_or_default(),
    }
}
