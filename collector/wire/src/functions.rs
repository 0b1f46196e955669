//! The functions of HSA, HIP and RCCL. Records name one by its line in the tables here, in that order.
//!
//! `hsa_functions.txt` lists HSA's core table and then AMD's, in their order, and marks the
//! functions that return a status. `hip_functions.txt` gives each HIP function's arguments as
//! `name:kind@offset` in `hip_api_data_t::args`, and is printed from HIP's headers by
//! `integration/harness/hip_headers.py`. The tests hold both against the installed headers.
//! `hip_functions_newer.txt` has the functions of releases whose headers no registry has.
//! `rccl_functions.txt` has offsets in rocprofiler-sdk's `rocprofiler_rccl_api_args_t`.
//! `rccl_exports.txt` has the functions of RCCL that the probe takes the place of. Its offsets count
//! eight bytes for each of the six registers that hold arguments, and go on into the stack.

use crate::layout::Fingerprint;
use crate::roles::Role;

const HSA: &str = include_str!("hsa_functions.txt");
const HIP: &str =
    concat!(include_str!("hip_functions.txt"), include_str!("hip_functions_newer.txt"));
const RCCL: &str = include_str!("rccl_exports.txt");

pub(crate) const LAYOUT: Fingerprint = Fingerprint::NEW.text(HSA).text(HIP).text(RCCL);

/// The size of `hip_api_data_t`, in every release that has only the functions of [`hip`].
pub const HIP_DATA_BYTES: usize = 1520;
/// The number of functions in HSA's core table.
pub const HSA_CORE: usize = hsa_index("hsa_amd_coherency_get_type");
/// The number of HSA functions, and so the number of HIP's first.
pub const HSA_ALL: usize = hsa_index("");

/// An HSA function's number. An unknown name fails the build; the empty name counts them all.
pub const fn hsa_index(name: &str) -> usize {
    line_of(HSA, name)
}

/// The same for a function's place among [`rccl_exports`].
pub const fn rccl_index(name: &str) -> usize {
    line_of(RCCL, name)
}

const fn line_of(table: &str, name: &str) -> usize {
    let (table, name) = (table.as_bytes(), name.as_bytes());
    let (mut at, mut line) = (0, 0);
    while at < table.len() {
        let mut same = 0;
        while same < name.len() && table[at + same] == name[same] {
            same += 1;
        }
        if same == name.len() && table[at + same].is_ascii_whitespace() {
            return line;
        }
        while table[at] != b'\n' {
            at += 1;
        }
        (at, line) = (at + 1, line + 1);
    }
    assert!(name.is_empty(), "not in the table");
    line
}

/// Each HSA function's name, and whether it returns a status.
pub fn hsa() -> impl Iterator<Item = (&'static str, bool)> {
    HSA.lines().map(|line| line.strip_suffix(" status").map_or((line, false), |name| (name, true)))
}

/// Each HIP function.
pub fn hip() -> impl Iterator<Item = HipFunction> {
    (HSA_ALL as u32..).zip(HIP.lines()).map(|(number, line)| HipFunction::from_line(number, line))
}

/// Each function of RCCL that the probe takes the place of.
pub fn rccl_exports() -> impl Iterator<Item = HipFunction> {
    let first = (HSA_ALL + HIP.lines().count()) as u32;
    (first..).zip(RCCL.lines()).map(|(number, line)| HipFunction::from_line(number, line))
}

/// The line of each function that RCCL shows to tracers, in the form of HIP's table.
pub fn rccl() -> impl Iterator<Item = &'static str> {
    include_str!("rccl_functions.txt").lines()
}

/// A number for a function that is in no table. It is the same in every process.
pub fn number_of_line(line: &str) -> u32 {
    let fnv = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    line.bytes().fold(0x811c_9dc5, fnv) | 1 << 31
}

/// A function of HIP, or one that is described in the same way.
#[derive(Clone, Copy, Debug)]
pub struct HipFunction<Text = &'static str> {
    /// Its number in records.
    pub number: u32,
    /// Its name.
    pub name: Text,
    arguments: Text,
}

impl<'a> HipFunction<&'a str> {
    /// From a line of a table.
    pub fn from_line(number: u32, line: &'a str) -> Self {
        let (name, arguments) = line.split_once(' ').unwrap_or((line, ""));
        Self { number, name, arguments }
    }

    /// The arguments that are recorded.
    pub fn arguments(self) -> impl Iterator<Item = Argument<&'a str>> {
        self.arguments.split(' ').filter_map(|argument| {
            let (name, rest) = argument.split_once(':')?;
            let (kind, offset) = rest.split_once('@')?;
            Some(Argument { name, kind: Kind::named(kind)?, offset: offset.parse().ok()? })
        })
    }

    /// Where the last of its recorded arguments ends.
    pub fn argument_bytes(self) -> usize {
        self.arguments().map(|it| it.offset + it.kind.bytes()).max().unwrap_or(0)
    }

    /// What it does.
    pub fn role(self) -> Role {
        Role::of(self.name)
    }

    /// The offsets of the addresses that a transfer reads and writes, where it has plain ones.
    pub fn addresses(self) -> [Option<usize>; 2] {
        let plain = |a: &Argument<&str>| a.kind == Kind::Pointer && !a.name.contains("Array");
        let offset = |start, array: bool| {
            let found = self.arguments().filter(plain).find(|a| a.name.starts_with(start));
            found.filter(|_| !array).map(|argument| argument.offset)
        };
        let both = self.name.contains("ArrayToArray");
        [
            offset("src", both || self.name.contains("FromArray")),
            offset("d", both || self.name.contains("ToArray")),
        ]
    }
}

/// An argument of a HIP function.
#[derive(Clone, Copy, Debug)]
pub struct Argument<Text = &'static str> {
    /// Its name in HIP's header.
    pub name: Text,
    /// Its type.
    pub kind: Kind,
    /// Where it is.
    pub offset: usize,
}

/// The types of argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A signed 32-bit integer, or an enumeration.
    I32,
    /// An unsigned 32-bit integer.
    U32,
    /// A 64-bit integer.
    U64,
    /// An address or a handle.
    Pointer,
    /// `hipStream_t`.
    Stream,
    /// `hipMemcpyKind`.
    CopyKind,
    /// Three unsigned 32-bit integers.
    Dim3,
    /// A string that HIP has copied for the tracer to free.
    Text,
    /// Where the call puts the address or stream that it makes.
    Out,
    /// Points to a launch's configuration, which has the stream at offset 32.
    Config,
    /// `ncclDataType_t`.
    DataType,
    /// `ncclRedOp_t`.
    Reduction,
}

impl Kind {
    const WORDS: [(Self, &str); 12] = [
        (Self::I32, "i32"),
        (Self::U32, "u32"),
        (Self::U64, "u64"),
        (Self::Pointer, "pointer"),
        (Self::Stream, "stream"),
        (Self::CopyKind, "kind"),
        (Self::Dim3, "dim3"),
        (Self::Text, "text"),
        (Self::Out, "out"),
        (Self::Config, "config"),
        (Self::DataType, "datatype"),
        (Self::Reduction, "reduction"),
    ];

    fn named(name: &str) -> Option<Self> {
        Self::WORDS.iter().find(|(_, word)| *word == name).map(|(kind, _)| *kind)
    }

    /// What the tables call it.
    pub fn word(self) -> &'static str {
        Self::WORDS.iter().find(|(kind, _)| *kind == self).map_or("", |(_, word)| word)
    }

    /// The room that it takes.
    pub fn bytes(self) -> usize {
        match self {
            Self::I32 | Self::U32 | Self::CopyKind | Self::DataType | Self::Reduction => 4,
            Self::Dim3 => 12,
            _ => 8,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_argument_in_the_table_is_understood() {
        for function in hip().chain(rccl_exports()) {
            let listed = function.arguments.split_whitespace().count();
            assert_eq!(function.arguments().count(), listed, "{}", function.name);
        }
    }

    #[test]
    fn an_hsa_function_is_found_by_its_whole_name() {
        for (index, (name, _)) in hsa().enumerate() {
            assert_eq!(hsa_index(name), index);
        }
        assert_eq!(hsa().count(), HSA_ALL);
    }
}
