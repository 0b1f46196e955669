//! One process's CSV files. As in rocprofv3, text is quoted and a table without rows has no file.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use rocspan_collector::record::{AgentId, Interval, Memory, MemoryAction, Pool, Sample};
use serde_json::Value;

use super::columns;
use crate::rocprofv3::cells::{needs_guard, scientific};
use crate::rocprofv3::files::{Files, with_ending};
use crate::rocprofv3::rows::{Dispatch, Head, Row};
use crate::rocprofv3::spool::Spooled;
use crate::rocprofv3::tables::{TABLES, Table};
use crate::rocprofv3::{Style, agents, doubts, vocabulary};

/// LDS is handed out in blocks of this size, and rocprofv3 rounds up to it.
const LDS_BLOCK: u64 = 512;

pub struct Tables {
    pid: u32,
    style: Style,
    labels: HashMap<AgentId, (&'static str, u32)>,
    paths: [PathBuf; TABLES],
    texts: [Option<Spooled>; TABLES],
    /// For each table, how many records with an interval are in its text and not yet in its file.
    unwritten: [u64; TABLES],
}

/// Writes a row from cells of any type.
macro_rules! row {
    ($tables:ident, $table:expr, $($cell:expr),+) => {
        $tables.row($table, &[$(&$cell),+])
    };
}

impl Tables {
    pub fn new(prefix: &Path, pid: u32, style: Style) -> Self {
        let (labels, texts) = Default::default();
        Self { pid, style, labels, paths: Self::paths(prefix), texts, unwritten: [0; TABLES] }
    }

    pub fn paths(prefix: &Path) -> [PathBuf; TABLES] {
        Table::ALL.map(|table| with_ending(prefix, table.csv_ending()))
    }

    pub fn unwritten(&self) -> u64 {
        self.unwritten.iter().sum()
    }

    pub fn add(&mut self, row: &Row<'_>, is_timed: bool) -> io::Result<()> {
        if let Some(table) = row.table() {
            self.unwritten[table as usize] += u64::from(is_timed);
        }
        match row {
            Row::Agent(agent) => {
                self.labels.insert(agent.id, self.style.agent(agent));
                let facts: Vec<_> = agents::facts(agent).map(|(_, value)| value).collect();
                self.row(Table::Agents, &facts.iter().map(|it| it as _).collect::<Vec<_>>())
            }
            Row::Call { head, table, kind, call } => self.call(*table, kind, &call.name, head),
            Row::Marker { head, message, .. } => {
                self.call(Table::Markers, vocabulary::MARKER, message, head)
            }
            Row::Dispatch(dispatch) => self.dispatch(dispatch),
            Row::Copy { head: Head { time, correlation, .. }, stream, copy } => {
                let (direction, ends) = (
                    vocabulary::direction(copy.direction),
                    [copy.source, copy.destination].map(|it| self.label(it)),
                );
                row!(
                    self,
                    Table::Copies,
                    vocabulary::COPY,
                    direction,
                    *stream,
                    ends,
                    *correlation,
                    *time
                )
            }
            Row::Memory { memory, .. } => self.memory(memory),
            Row::Sample(sample) => self.sample(sample),
            Row::Loss { cause, count: Some(count), time } => {
                row!(self, Table::Losses, *cause, *count, *time)
            }
            Row::Loss { cause, count: None, time } => row!(self, Table::Losses, *cause, "", *time),
            Row::CodeObject(_) | Row::SideFile(_) => Ok(()),
        }
    }

    /// Hands on the tables that have gathered at least `bytes`.
    pub fn unload(&mut self, bytes: usize, files: &mut Files) -> io::Result<()> {
        for (index, text) in self.texts.iter_mut().enumerate() {
            if let Some(text) = text.as_mut().filter(|text| text.tail.len() >= bytes) {
                files.append(&self.paths[index], text)?;
                self.unwritten[index] = 0;
            }
        }
        Ok(())
    }

    pub fn close(&mut self, files: &mut Files) -> io::Result<()> {
        self.unload(1, files)?;
        let mut tables = self.paths.iter().zip(&mut self.texts);
        tables
            .try_for_each(|(path, text)| text.take().map_or(Ok(()), |text| files.close(path, text)))
    }

    /// An agent that was never introduced has only its ID.
    fn label(&self, agent: Option<AgentId>) -> Label {
        agent.map(|id| self.labels.get(&id).copied().unwrap_or(("Agent", id.0)))
    }

    fn call(&mut self, table: Table, kind: &str, name: &str, head: &Head) -> io::Result<()> {
        let pid = self.pid;
        row!(self, table, kind, name, pid, head.thread, head.correlation, head.time)
    }

    fn dispatch(&mut self, dispatch: &Dispatch<'_>) -> io::Result<()> {
        let Dispatch { head, placement, kernel, kernel_id, dispatch_id, .. } = *dispatch;
        let Head { time, thread, correlation, .. } = head;
        let (name, agent, pid) =
            (dispatch.shown.text.as_str(), self.label(Some(placement.agent)), self.pid);
        let [queue, stream] = [placement.queue, placement.stream].map(Option::unwrap_or_default);
        let (grid, registers) = (kernel.grid.unwrap_or_default(), kernel.registers);
        let workgroup = kernel.workgroup.unwrap_or_default().map(u64::from);
        let mut sizes = [
            kernel.lds_bytes,
            kernel.scratch_bytes,
            registers.vgpr,
            registers.accum_vgpr,
            registers.sgpr,
        ]
        .map(|size| u64::from(size.unwrap_or(0)));
        sizes[0] = sizes[0].next_multiple_of(LDS_BLOCK);
        if dispatch.is_traced() {
            let ids = [queue, stream, thread.into(), dispatch_id, kernel_id];
            let (table, kind) = (Table::Kernels, vocabulary::KERNEL);
            row!(self, table, kind, agent, ids, name, correlation, time, sizes, workgroup, grid)?;
        }
        let [grid, workgroup] =
            [grid, workgroup].map(|it| it.into_iter().fold(1, u64::saturating_mul));
        let (ids, table) = ([queue, pid.into(), thread.into(), grid, kernel_id], Table::Counters);
        for counter in &kernel.counters {
            let (first, counter, value) =
                ([correlation, dispatch_id], &*counter.name, counter.value);
            row!(self, table, first, agent, ids, name, workgroup, sizes, counter, value, time)?;
        }
        Ok(())
    }

    fn memory(&mut self, memory: &Memory) -> io::Result<()> {
        let Memory { time, thread, correlation, .. } = *memory;
        let (kind, operation) = vocabulary::memory(memory);
        let (words, bytes) = ([kind, operation], memory.bytes.unwrap_or(0));
        if memory.pool == Pool::Scratch {
            let agent = self.label(memory.agent.or(memory.usage.map(|usage| usage.agent)));
            let (queue, flags) = (memory.queue.unwrap_or(0), memory.flags.unwrap_or(0));
            return row!(self, Table::Scratch, words, agent, queue, thread, flags, time, bytes);
        }
        let agent = self.label(memory.agent.filter(|_| memory.action == MemoryAction::Allocate));
        let address = format!("{:#018x}", memory.address.unwrap_or(0));
        row!(self, Table::Allocations, words, agent, bytes, address.as_str(), correlation, time)
    }

    fn sample(&mut self, sample: &Sample) -> io::Result<()> {
        let first = [sample.time, sample.exec_mask, sample.dispatch_id];
        let texts =
            [&sample.instruction, &sample.source_line].map(|it| it.as_deref().unwrap_or(""));
        let Some(wave) = &sample.wave else {
            return row!(self, Table::HostTrapSamples, first, texts, sample.correlation);
        };
        let (state, issued) = (vocabulary::wave_state(wave), u64::from(wave.issued));
        let (state, table) = (state.each_ref().map(String::as_str), Table::StochasticSamples);
        row!(self, table, first, texts, sample.correlation, issued, state, wave.wave_count)
    }

    fn row(&mut self, table: Table, cells: &[&dyn Cell]) -> io::Result<()> {
        let text =
            self.texts[table as usize].get_or_insert_with(|| header(table).into_bytes().into());
        cells.iter().try_for_each(|cell| cell.write(&mut text.tail))?;
        text.tail.pop();
        text.tail.write_all(b"\n")
    }
}

fn header(table: Table) -> String {
    format!("\"{}\"\n", columns::of(table).join("\",\""))
}

/// All of [`Table::Unfinished`].
pub fn unfinished_table() -> String {
    format!("{}\"{}\",\"\",0\n", header(Table::Unfinished), doubts::UNFINISHED)
}

/// What fills one cell or several, each with a comma after it.
pub trait Cell {
    fn write(&self, out: &mut Vec<u8>) -> io::Result<()>;
}

impl Cell for u64 {
    fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        write!(out, "{self},")
    }
}

impl Cell for u32 {
    fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        u64::from(*self).write(out)
    }
}

/// As C++ prints it for rocprofv3: fixed from 1 up, and else with an exponent of two digits.
impl Cell for f64 {
    fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        match *self < 1.0 {
            true => write!(out, "{},", scientific(*self, 8)),
            false => write!(out, "{self:.6},"),
        }
    }
}

impl Cell for &str {
    fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        let guard = if needs_guard(self) { "'" } else { "" };
        match self.contains('"') {
            true => write!(out, "\"{guard}{}\",", self.replace('"', "\"\"")),
            false => write!(out, "\"{guard}{self}\","),
        }
    }
}

/// The word and the number that stand for an agent.
type Label = Option<(&'static str, u32)>;

impl Cell for Label {
    fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Some((word, number)) => write!(out, "\"{word} {number}\","),
            None => "".write(out),
        }
    }
}

impl Cell for Interval {
    fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        [self.start, self.end].write(out)
    }
}

impl Cell for Value {
    fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        match self.as_str() {
            Some(text) => text.write(out),
            None => self.as_u64().unwrap_or(0).write(out),
        }
    }
}

impl<T: Cell, const N: usize> Cell for [T; N] {
    fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        self.iter().try_for_each(|cell| cell.write(out))
    }
}
