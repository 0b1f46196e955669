//! Finds a table's header, and tells from its columns which table it is.

use crate::rocprofv3::csv::columns;

/// How many lines of title may stand above the header.
const TITLE_LINES: usize = 50;
const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// The tables, in the order in which a run's are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Agents,
    Calls,
    Counters,
    Kernels,
    Copies,
    Allocations,
    Scratch,
    Samples,
    Losses,
}

/// A table is the first of these that it has three of the columns of, so that one which lacks a
/// column is still known, and the column can be named.
const SIGNATURES: [(Kind, &[&str]); 9] = [
    (Kind::Agents, &["Node_Id", "Logical_Node_Id", "Agent_Type", "Simd_Count", "Product_Name"]),
    (
        Kind::Samples,
        &[
            columns::SAMPLE_TIMESTAMP,
            columns::EXEC_MASK,
            columns::INSTRUCTION,
            columns::INSTRUCTION_COMMENT,
        ],
    ),
    (
        Kind::Counters,
        &[
            columns::COUNTER_NAME,
            columns::COUNTER_VALUE,
            columns::GRID_SIZE,
            columns::WORKGROUP_SIZE,
        ],
    ),
    (
        Kind::Kernels,
        &[
            columns::KERNEL_NAME,
            columns::KERNEL_ID,
            columns::DISPATCH_ID,
            columns::GRID_SIZE_X,
            columns::QUEUE_ID,
        ],
    ),
    (
        Kind::Copies,
        &[
            columns::DIRECTION,
            columns::SOURCE_AGENT_ID,
            columns::DESTINATION_AGENT_ID,
            columns::START_TIMESTAMP,
        ],
    ),
    (
        Kind::Scratch,
        &[columns::OPERATION, columns::ALLOC_FLAGS, columns::QUEUE_ID, columns::THREAD_ID],
    ),
    (
        Kind::Allocations,
        &[columns::OPERATION, columns::ALLOCATION_SIZE, columns::ADDRESS, columns::AGENT_ID],
    ),
    (Kind::Calls, &[columns::DOMAIN, columns::FUNCTION, columns::PROCESS_ID, columns::THREAD_ID]),
    (Kind::Losses, &[columns::CAUSE, columns::COUNT, columns::TIMESTAMP]),
];

/// Later releases write these too, and some of them resemble the tables above.
const UNREAD: [(&[&str], &str); 3] = [
    (&["Event_Handle", "Source_Queue_Id"], "a table of HIP events"),
    (&["Graph_Exec_Id", "Kernel_Dispatch_Count"], "a table of graph launches"),
    (&["Counter_Name", "Dispatch_Id", "Timestamp"], "a table of streamed counters"),
];

#[derive(Clone, Debug)]
pub struct Header {
    pub delimiter: u8,
    /// How many bytes stand above it.
    pub offset: u64,
    /// The columns, as they are spelled.
    pub columns: Vec<String>,
}

/// What a header says that its file is.
pub enum Recognised {
    Table(Kind, Header),
    /// The kernels of rocprof v1, which has its own reader.
    Rocprof(Header),
    /// It holds nothing that the tables beside it do not.
    Derived(&'static str),
    /// A profiler's table that is not read.
    Unread(&'static str),
}

impl Header {
    pub fn recognise(head: &[u8]) -> Option<Recognised> {
        let mut offset = 0;
        for line in head.split(|byte| matches!(byte, b'\r' | b'\n')).take(2 * TITLE_LINES) {
            let text = String::from_utf8_lossy(line);
            for delimiter in DELIMITERS {
                let cell = |cell: &str| cell.trim().trim_matches('"').trim().to_owned();
                let columns: Vec<_> = text.split(char::from(delimiter)).map(cell).collect();
                if let Some(found) = identify(columns, delimiter, offset) {
                    return Some(found);
                }
            }
            offset += line.len() as u64 + 1;
        }
        None
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| same_name(column, name))
    }
}

fn identify(columns: Vec<String>, delimiter: u8, offset: u64) -> Option<Recognised> {
    let has = |name: &&str| columns.iter().any(|column| same_name(column, name));
    let has_all = |names: &[&str]| names.iter().all(has);
    if has_all(&["Name", "Calls", "TotalDurationNs"]) || has_all(&["Vaddr", "Hitcount"]) {
        return Some(Recognised::Derived("a table of statistics"));
    }
    if has_all(&["KernelName", "gpu-id", "grd"]) {
        return Some(Recognised::Rocprof(Header { delimiter, offset, columns }));
    }
    if has_all(&["KernelName", "gpu-id"]) {
        return Some(Recognised::Unread("a table of rocprof v2 or rocprof-compute"));
    }
    if columns.len() == 2 && has_all(&["Index", "KernelName"]) {
        return Some(Recognised::Derived("a table of rocprof v1 without kernels"));
    }
    if let Some((_, name)) = UNREAD.iter().find(|(names, _)| has_all(names)) {
        return Some(Recognised::Unread(name));
    }
    let mut signatures = SIGNATURES.into_iter();
    let (kind, _) = signatures.find(|(_, names)| names.iter().filter(|n| has(n)).count() >= 3)?;
    Some(Recognised::Table(kind, Header { delimiter, offset, columns }))
}

/// Letter case, spaces and punctuation do not count.
pub fn same_name(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}
