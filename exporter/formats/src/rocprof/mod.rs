//! Reads the files of rocprof v1, which a script makes of roctracer's text.
//!
//! Its database, its JSON and its table of kernels have the same rows, under the same names.

mod arguments;
pub mod database;
mod flows;
pub mod json;
mod row;
pub mod table;

use std::collections::BTreeMap;
use std::io;

use foldhash::HashMap;
use rocspan_collector::record::{
    AgentId, Call, Correlation, Event, Fields, FieldsBuilder, Interner, Interval, Operation,
    Placement, Process, ProcessKey, Work,
};
use row::{Read, Row};

use crate::import::importer::{Importer, InputFile};
use crate::import::requests::Requests;
use crate::import::{activity, conventions};
use crate::roctracer::line::CallLine;

/// The script adds this call where a kernel of its table was dispatched.
const DISPATCH: &str = "hsa_dispatch";
const HSA_COPY: &str = "hsa_amd_memory_async_copy";
/// Barriers are drawn so many rows below their GPU.
const BARRIER_SECTION: u64 = 512;

/// A row that JSON gives no ID.
enum Linked {
    /// With what it asks for.
    Call(Call, Option<Operation>),
    /// HSA's copies do not say their GPU.
    Work { work: Work, has_gpu: bool },
}

/// The calls of HSA's copies in a database. Old releases number HSA's calls apart from HIP's, so
/// each of these gets its start for an ID.
#[derive(Default)]
struct HsaCopies {
    by_index: HashMap<Correlation, Correlation>,
    in_order: Vec<Correlation>,
    /// Old releases also number the copies by themselves, from 0.
    are_counted: bool,
}

impl HsaCopies {
    fn add_call(&mut self, index: Correlation, start: Correlation) -> Correlation {
        self.by_index.insert(index, start);
        self.in_order.push(start);
        start
    }

    fn call_of(&mut self, index: Correlation) -> Option<Correlation> {
        self.are_counted |= index == 0;
        match self.are_counted {
            true => self.in_order.get(index as usize).copied(),
            false => self.by_index.get(&index).copied(),
        }
    }
}

struct Reader<'a, 'b> {
    file: &'a InputFile,
    importer: &'a mut Importer<'b>,
    processes: BTreeMap<u32, ProcessKey>,
    /// The GPU of each process's work, while it has only one.
    gpus: BTreeMap<ProcessKey, Option<AgentId>>,
    hsa_copies: BTreeMap<ProcessKey, HsaCopies>,
    requests: Requests,
    texts: Interner,
    fields: FieldsBuilder,
}

impl<'a, 'b> Reader<'a, 'b> {
    fn new(file: &'a InputFile, importer: &'a mut Importer<'b>) -> Self {
        let (processes, gpus, hsa_copies, requests, texts, fields) = Default::default();
        Self { file, importer, processes, gpus, hsa_copies, requests, texts, fields }
    }

    /// Takes a row of any table. Calls and work are returned, and go to [`link`](Self::link).
    fn take(&mut self, row: &Row<'_>) -> Read<Option<(ProcessKey, Linked)>> {
        let pid = row.maybe("pid")?.unwrap_or(0);
        let process = || Process { pid, source: "rocprof".into(), ..Process::default() };
        let add = || self.importer.add_process(process(), self.file);
        let key = *self.processes.entry(pid).or_insert_with(add);
        if row.has(row::KERNEL_NAME) {
            let work = Box::new(row.kernel(&mut self.texts)?);
            self.runs_on(key, work.placement.agent);
            match work.time == Interval::default() {
                true => self.importer.push_counted(key, work)?,
                false => self.importer.push(key, Event::Work(work))?,
            }
            return Ok(None);
        }
        let (mut time, name) = (row.interval()?, row.name("Name"));
        // A copy whose call was not traced has the thread -1.
        let thread = row.maybe("tid").ok().flatten().unwrap_or(0);
        let copies = self.hsa_copies.entry(key).or_default();
        let id = match row.maybe("Index")? {
            _ if name == DISPATCH => time.start,
            Some(index) if name.starts_with(HSA_COPY) => copies.add_call(index, time.start),
            Some(index) if name == "async-copy" => copies.call_of(index).unwrap_or(0),
            index => index.unwrap_or(0),
        };
        if row.has("args") {
            let written = row.text("args");
            let (args, kernel, result) = arguments::as_roctracer_wrote(&written);
            let line = CallLine { time, pid, thread, name: &name, args: &args, result, kernel, id };
            let (call, request) = line.to_call(&mut self.fields, &mut self.texts)?;
            return Ok(Some((key, Linked::Call(call, request))));
        }
        if !row.has("dev-id") && (name != "async-copy" || row.maybe("__section")? == Some(0_u64)) {
            // A mark lasts 1 ns, and the ranges that do not nest have the lane 0.
            time.end -= u64::from(time.duration() == 1);
            let function = if row.maybe("__lane")? == Some(0_u64) { "roctxRangeStart" } else { "" };
            let marker = conventions::marker(function, self.texts.intern(&name), thread, time, 0);
            self.importer.push(key, marker)?;
            return Ok(None);
        }
        let is_barrier = name == "<barrier packet>"
            || row.maybe("__section")?.is_some_and(|section: u64| section >= BARRIER_SECTION);
        let operation = activity::operation(&name, &name, &mut self.texts);
        let Some(operation) = operation.filter(|_| !is_barrier) else {
            self.importer.lose(key, activity::BARRIERS, 1);
            return Ok(None);
        };
        let gpu = row.maybe("dev-id")?.map(AgentId);
        gpu.into_iter().for_each(|gpu| self.runs_on(key, gpu));
        let (stream, queue) = (row.maybe("stream-id")?, row.maybe("queue-id")?);
        let placement = Placement { agent: gpu.unwrap_or_default(), stream, queue };
        let work = Work::new(time, id, thread, placement, operation);
        Ok(Some((key, Linked::Work { work, has_gpu: gpu.is_some() })))
    }

    fn runs_on(&mut self, key: ProcessKey, gpu: AgentId) {
        self.gpus.entry(key).or_insert(Some(gpu)).take_if(|only| *only != gpu);
    }

    /// Takes a call or work that has its ID. HSA's copies come after the other work.
    fn link(&mut self, key: ProcessKey, linked: Linked) -> io::Result<()> {
        match linked {
            Linked::Call(call, Some(request)) => self.requests.call(key, call, request),
            Linked::Call(call, None) => self.importer.push(key, Event::Call(call)),
            Linked::Work { work, has_gpu: true } => {
                self.requests.work(key, work, Fields::default())
            }
            Linked::Work { mut work, has_gpu: false } => {
                work.placement.agent = self.gpus.get(&key).copied().flatten().unwrap_or_default();
                self.importer.push(key, Event::Work(Box::new(work)))
            }
        }
    }

    fn finish(self) -> io::Result<()> {
        self.requests.finish(self.importer)
    }
}
