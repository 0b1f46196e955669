//! A row's cells by their names, wherever it was stored.

use std::borrow::Cow;

use rocspan_collector::record::{
    AgentId, CounterValue, Interner, Interval, Kernel, Nanos, Operation, Placement, Registers, Work,
};

use crate::import::importer::LATEST;
pub use crate::import::json::Read;
use crate::import::{conventions, number};

pub const KERNEL_NAME: &str = "KernelName";

/// The columns of a kernel that are no counters.
#[rustfmt::skip]
pub const KERNEL_COLUMNS: [&str; 27] = [
    "Index", KERNEL_NAME, "gpu-id", "queue-id", "queue-index", "pid", "tid", "grd", "wgr", "lds",
    "scr", "vgpr", "arch_vgpr", "accum_vgpr", "sgpr", "fbar", "wave_size", "sig", "obj",
    "DispatchNs", "BeginNs", "EndNs", "CompleteNs", "DurationNs", "__section", "__lane", "",
];

pub enum Cell<'a> {
    Whole(i64),
    Real(f64),
    Text(Cow<'a, str>),
}

pub struct Row<'a> {
    pub cells: Vec<(Cow<'a, str>, Cell<'a>)>,
    /// That of the file, which tells its decimal mark.
    pub delimiter: u8,
}

impl Row<'_> {
    fn get(&self, name: &str) -> Option<&Cell<'_>> {
        self.cells.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, cell)| cell)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn text(&self, name: &str) -> Cow<'_, str> {
        match self.get(name) {
            Some(Cell::Text(text)) => Cow::Borrowed(text),
            Some(Cell::Whole(number)) => number.to_string().into(),
            Some(Cell::Real(number)) => number.to_string().into(),
            None => "".into(),
        }
    }

    /// The database keeps the quotes that some names were to have in a table.
    pub fn name(&self, column: &str) -> String {
        let name = self.text(column);
        name.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(&name).into()
    }

    pub fn maybe<T: TryFrom<u64>>(&self, name: &str) -> Read<Option<T>> {
        let value = match self.get(name).filter(|cell| !cell.is_empty()) {
            None => return Ok(None),
            Some(Cell::Whole(value)) => Ok(value.cast_unsigned()),
            Some(_) => number::whole(self.text(name).as_bytes(), self.delimiter),
        };
        let value = value.and_then(|value| T::try_from(value).map_err(|_| "is out of range"));
        Ok(Some(value.map_err(|cause| format!("{name} \"{:.60}\" {cause}", self.text(name)))?))
    }

    fn time(&self, name: &str) -> Read<Nanos> {
        let time = self.maybe(name)?.ok_or_else(|| format!("{name} is missing"))?;
        Ok(if time > LATEST { Err(format!("{name} is out of range"))? } else { time })
    }

    pub fn interval(&self) -> Read<Interval> {
        Ok(Interval::new(self.time("BeginNs")?, self.time("EndNs")?))
    }

    /// A row of the table of kernels, which has times only where they were asked for. Its ID is the
    /// time of its dispatch, which the call that stands for that has too.
    pub fn kernel(&self, texts: &mut Interner) -> Read<Work> {
        let mut counters = Vec::new();
        for (name, cell) in self.cells.iter().filter(|(_, cell)| !cell.is_empty()) {
            if KERNEL_COLUMNS.iter().any(|known| known.eq_ignore_ascii_case(name)) {
                continue;
            }
            let value = match cell {
                Cell::Whole(value) => *value as f64,
                Cell::Real(value) => *value,
                // Someone's remark.
                Cell::Text(text) if !text.contains(|it: char| it.is_ascii_digit()) => continue,
                Cell::Text(text) => number::real(text.as_bytes(), self.delimiter)
                    .map_err(|cause| format!("{name:.60} \"{text:.60}\" {cause}"))?,
            };
            counters.push(CounterValue { name: texts.intern(name), value });
        }
        let kernel = Kernel {
            name: texts.intern(conventions::kernel_name(&self.name(KERNEL_NAME))),
            dispatch_id: self.maybe("Index")?,
            grid: self.maybe("grd")?.map(|all| [all, 1, 1]),
            workgroup: self.maybe("wgr")?.map(|all| [all, 1, 1]),
            lds_bytes: self.maybe("lds")?,
            scratch_bytes: self.maybe("scr")?,
            registers: Registers {
                vgpr: self.maybe("arch_vgpr")?.or(self.maybe("vgpr")?),
                accum_vgpr: self.maybe("accum_vgpr")?,
                sgpr: self.maybe("sgpr")?,
            },
            counters,
            ..Kernel::default()
        };
        let is_timed = self.get("BeginNs").is_some_and(|cell| !cell.is_empty());
        let time = if is_timed { self.interval()? } else { Interval::default() };
        let agent = AgentId(self.maybe("gpu-id")?.unwrap_or(0));
        let placement = Placement { agent, stream: None, queue: self.maybe("queue-id")? };
        let (id, thread) =
            (self.maybe("DispatchNs")?.unwrap_or(0), self.maybe("tid")?.unwrap_or(0));
        Ok(Work::new(time, id, thread, placement, Operation::Kernel(kernel)))
    }
}

impl Cell<'_> {
    /// The script writes `None` for a counter that a pass did not give.
    fn is_empty(&self) -> bool {
        matches!(self, Self::Text(text) if ["", "none"].iter().any(|it| it.eq_ignore_ascii_case(text.trim())))
    }
}
