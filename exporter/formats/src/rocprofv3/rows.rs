//! Turns records into what rocprofv3 would have had, for both formats to spell out.

use std::borrow::Cow;

use foldhash::HashMap;
use rocspan_collector::kernel_name::{KernelName, KernelNames};
use rocspan_collector::record::{
    Agent, AgentId, AgentKind, Call, CodeObject, Correlation, Direction, Event, Gap, Interval,
    Kernel, Links, Loss, Memory, Nanos, Operation, Placement, Pool, Range, RangeScope, Record,
    RecordId, Sample, SideFile, Text, Tid, Transfer, Work,
};

use super::tables::Table;
use super::{Names, Shown, Style, doubts};
use crate::rocprofv3::vocabulary;

/// What most rows have.
#[derive(Clone, Copy)]
pub struct Head {
    pub time: Interval,
    pub thread: Tid,
    pub correlation: Correlation,
    /// The ID of the call or range that it was made inside, or 0.
    pub ancestor: Correlation,
}

pub enum Row<'a> {
    Agent(&'a Agent),
    Call {
        head: Head,
        table: Table,
        kind: Cow<'static, str>,
        call: &'a Call,
    },
    Marker {
        head: Head,
        operation: &'static str,
        message: Text,
    },
    Dispatch(Dispatch<'a>),
    Copy {
        head: Head,
        stream: u64,
        copy: Transfer,
    },
    Memory {
        head: Head,
        memory: &'a Memory,
    },
    Sample(&'a Sample),
    CodeObject(&'a CodeObject),
    SideFile(&'a SideFile),
    /// A gap has no count.
    Loss {
        cause: &'a str,
        count: Option<u64>,
        time: Nanos,
    },
}

impl Row<'_> {
    /// The table that has one row for it.
    pub fn table(&self) -> Option<Table> {
        Some(match self {
            Self::Agent(_) => Table::Agents,
            Self::Call { table, .. } => *table,
            Self::Marker { .. } => Table::Markers,
            Self::Dispatch(dispatch) if dispatch.is_traced() => Table::Kernels,
            Self::Copy { .. } => Table::Copies,
            Self::Memory { memory, .. } if memory.pool == Pool::Scratch => Table::Scratch,
            Self::Memory { .. } => Table::Allocations,
            Self::Sample(Sample { wave: None, .. }) => Table::HostTrapSamples,
            Self::Sample(_) => Table::StochasticSamples,
            Self::Loss { .. } => Table::Losses,
            Self::Dispatch(_) | Self::CodeObject(_) | Self::SideFile(_) => return None,
        })
    }
}

pub struct Dispatch<'a> {
    pub head: Head,
    pub timed: bool,
    pub placement: Placement,
    pub kernel: &'a Kernel,
    pub name: &'a KernelName,
    /// Its name in the [`Style`] that was asked for.
    pub shown: Shown,
    pub kernel_id: u64,
    pub dispatch_id: u64,
}

impl Dispatch<'_> {
    /// Whether it has a row among the kernels. Of one that was only counted there are just the
    /// counters. One that its process did not live to time has a row, with times of 0.
    pub fn is_traced(&self) -> bool {
        self.timed || self.kernel.counters.is_empty()
    }
}

#[derive(Default)]
pub struct Rows {
    shown: Names,
    first_cpu: Option<AgentId>,
    /// The ranges whose ends are still to come, each with its ancestor.
    endless: HashMap<RecordId, (Range, Correlation)>,
    /// The IDs of the ranges that records may still belong to.
    ranges: HashMap<RecordId, Correlation>,
    /// Each thread's last call, after those that it was made inside.
    calls: HashMap<Tid, Vec<(RecordId, Correlation)>>,
    /// For recordings that number neither kernels nor dispatches.
    kernel_ids: HashMap<Text, u64>,
    dispatches: u64,
}

impl Rows {
    pub fn new(style: Style) -> Self {
        Self { shown: Names::new(style), ..Self::default() }
    }

    pub fn of<'a>(&mut self, record: &'a Record, names: &'a mut KernelNames) -> Option<Row<'a>> {
        self.shown.note(record);
        let links = &record.links;
        let ancestor = links.range.and_then(|id| self.ranges.get(&id).copied()).unwrap_or(0);
        let head = |time, thread, correlation| Head { time, thread, correlation, ancestor };
        Some(match &record.event {
            Event::Agent(agent) => {
                self.first_cpu =
                    self.first_cpu.or((agent.kind == AgentKind::Cpu).then_some(agent.id));
                Row::Agent(agent)
            }
            Event::Call(call) => {
                let (table, kind) = vocabulary::api(call);
                let ancestor = self.caller(call, links).unwrap_or(ancestor);
                let head = Head { ancestor, ..head(call.time, call.thread, call.correlation) };
                Row::Call { head, table, kind, call }
            }
            Event::Range(_) if record.event.is_replay() => {
                self.ranges.insert(links.id, ancestor);
                return None;
            }
            Event::Range(range) => {
                self.ranges.insert(links.id, range.correlation);
                let Some(end) = range.end else {
                    self.endless.insert(links.id, (range.clone(), ancestor));
                    return None;
                };
                marker(range, end, ancestor)
            }
            Event::RangeEnd(end) => {
                let (range, ancestor) = self.endless.remove(&links.range?)?;
                marker(&range, end.time, ancestor)
            }
            Event::RangeSummary(_) => {
                self.ranges.remove(&links.range?);
                return None;
            }
            Event::Mark(mark) => {
                let head = head(Interval::at(mark.time), mark.thread, mark.correlation);
                Row::Marker { head, operation: vocabulary::MARK, message: mark.name.clone() }
            }
            Event::Work(work) | Event::UntimedKernel(work) => {
                let launcher = links.launch.as_ref().map_or(0, |launch| launch.thread);
                let thread = if work.thread == 0 { launcher } else { work.thread };
                let head = head(work.time, thread, work.correlation);
                self.work(work, links, head, !record.event.is_untimed(), names)
            }
            Event::Memory(memory) => {
                Row::Memory { head: head(memory.time, memory.thread, memory.correlation), memory }
            }
            Event::Sample(sample) => Row::Sample(sample),
            Event::CodeObject(code) => Row::CodeObject(code),
            Event::SideFile(file) => Row::SideFile(file),
            Event::Loss(Loss { cause, count, time }) => {
                Row::Loss { cause, count: Some(*count), time: *time }
            }
            Event::Gap(Gap { cause, time }) => Row::Loss { cause, count: None, time: *time },
            Event::Unreported(it) => Row::Loss {
                cause: doubts::UNREPORTED,
                count: Some(it.count.into()),
                time: it.until,
            },
            // The sink deals with these, or counts them as left out.
            Event::Process(_)
            | Event::Thread(_)
            | Event::Clock(_)
            | Event::Counter(_)
            | Event::ThreadTrace(_)
            | Event::Pause(_)
            | Event::Wait(_)
            | Event::Pending(_)
            | Event::ThreadEnd(_)
            | Event::HostCallback(_)
            | Event::Barrier(_)
            | Event::ProcessEnd(_) => return None,
        })
    }

    fn caller(&mut self, call: &Call, links: &Links) -> Option<Correlation> {
        let stack = self.calls.entry(call.thread).or_default();
        while stack.pop_if(|(id, _)| Some(*id) != links.caller).is_some() {}
        let caller = stack.last().map(|(_, correlation)| *correlation);
        stack.push((links.id, call.correlation));
        caller
    }

    fn work<'a>(
        &mut self,
        work: &'a Work,
        links: &Links,
        head: Head,
        timed: bool,
        names: &'a mut KernelNames,
    ) -> Row<'a> {
        let placement = work.placement;
        match as_rocprofv3_has_it(&work.operation) {
            Ok(kernel) => {
                self.dispatches += 1;
                let next = self.kernel_ids.len() as u64 + 1;
                let by_name = || *self.kernel_ids.entry(kernel.name.clone()).or_insert(next);
                let kernel_id = kernel.kernel_id.unwrap_or_else(by_name);
                let dispatch_id = kernel.dispatch_id.unwrap_or(self.dispatches);
                let name = names.get(&kernel.name);
                Row::Dispatch(Dispatch {
                    head,
                    timed,
                    placement,
                    kernel,
                    name,
                    shown: self.shown.of(work, links, kernel, name),
                    kernel_id,
                    dispatch_id,
                })
            }
            Err(copy) => {
                // A source may know no more of a copy's ends than its direction and its GPU.
                let (host, gpu) = (self.first_cpu, Some(placement.agent));
                let (source, destination) = match copy.direction {
                    Direction::HostToHost => (host, host),
                    Direction::HostToDevice => (host, gpu),
                    Direction::DeviceToHost => (gpu, host),
                    _ => (gpu, gpu),
                };
                let (source, destination) =
                    (copy.source.or(source), copy.destination.or(destination));
                let copy = Transfer { source, destination, ..copy.clone() };
                Row::Copy { head, stream: placement.stream.unwrap_or(0), copy }
            }
        }
    }
}

/// A range gets its row when it ends.
pub fn gives_a_timed_row(event: &Event) -> bool {
    match event {
        Event::Range(range) => range.end.is_some() && !event.is_replay(),
        _ => matches!(event, Event::RangeEnd(_)) || event.interval().is_some(),
    }
}

/// A kernel, or else a copy. rocprofv3 knows a fill only as the kernel that does it.
pub fn as_rocprofv3_has_it(operation: &Operation) -> Result<&Kernel, &Transfer> {
    match operation {
        Operation::Kernel(kernel) => Ok(kernel),
        Operation::Transfer(transfer) => transfer.kernel.as_deref().ok_or(transfer),
    }
}

fn marker(range: &Range, end: u64, ancestor: Correlation) -> Row<'static> {
    let (time, thread) = (Interval::new(range.start, end), range.thread);
    let operation = match range.scope {
        RangeScope::Thread => vocabulary::THREAD_RANGE,
        RangeScope::Process => vocabulary::PROCESS_RANGE,
    };
    let head = Head { time, thread, correlation: range.correlation, ancestor };
    Row::Marker { head, operation, message: range.name.clone() }
}
