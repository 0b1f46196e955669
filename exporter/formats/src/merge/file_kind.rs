//! Tells what a file is from its content.

use std::io;
use std::path::Path;

use crate::att::RawName;
use crate::import::activity::FROM_NVIDIA;
use crate::import::content::{Content, HEAD_BYTES};
use crate::pftrace::read::{self as pftrace, Signature, leading_packets};
use crate::rocprofv3::csv::read::{Header, Kind, Recognised};
use crate::rocprofv3::json::read as rocprofv3_json;
use crate::{att, roctracer};

/// How files that we do not read start.
const MAGIC: [(&[u8], &str); 5] = [
    (b"\xfd7zXZ\0", "compressed with xz, and must be unpacked first"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd, and must be unpacked first"),
    (b"BZh91AY&SY", "compressed with bzip2, and must be unpacked first"),
    (b"\x1f\x8b", "gzipped twice, and must be unpacked first"),
    (b"\x03\x42OTF2", "an OTF2 archive"),
];

/// The same for those that Perfetto opens.
const VIEWABLE: [(&[u8], &str); 5] = [
    (b"PK\x03\x04", "a zip archive or a spreadsheet's workbook"),
    (b"PERFILE2", "a recording of Linux perf"),
    (b"# tracer:", "a trace of ftrace"),
    (b"# ninja log", "a log of Ninja"),
    (b"\x10\x00\x04\x46\x78\x54\x16\x00", "a Fuchsia trace"),
];

/// Files that only their names tell from other protobuf or MessagePack.
const ENDINGS: [(&str, &str); 2] = [
    (".xplane.pb", "an XPlane file of JAX's or TensorFlow's profiler"),
    (".hatchet_msgpack", PROTON_PROFILE),
];
const PROTON_PROFILE: &str = "a profile of Triton's Proton, which has sums and no times";

pub enum FileKind {
    /// A SQLite database, which only its tables can tell more of.
    Database,
    /// One of our own Perfetto files.
    Pftrace(Signature),
    Rocprofv3Pftrace,
    Rocprofv3Json,
    RocprofJson,
    Roctracer,
    /// A trace of PyTorch's profiler.
    Kineto,
    /// One of rocprofv3's CSV tables.
    Csv(Kind, Header),
    RocprofTable(Header),
    /// The index of a decoded thread trace.
    ThreadTrace,
    /// A thread trace that is not decoded, or a code object. Only its name tells.
    Raw(RawName),
    /// Made by a profiler, and not read by us. It has a name: "a Perfetto file".
    Foreign(&'static str),
    /// The same, but Perfetto opens it.
    Viewable(&'static str),
    /// Holds nothing that the files beside it do not.
    Derived(&'static str),
    /// OTLP/JSON with spans.
    Spans,
    Empty,
    Unknown,
}

impl FileKind {
    pub fn of(path: &Path) -> io::Result<Self> {
        if let Some(name) = RawName::of(path) {
            return Ok(Self::Raw(name));
        }
        let head = Content::open_text(path)?.head(HEAD_BYTES)?;
        if head.trim_ascii().is_empty() {
            return Ok(Self::Empty);
        }
        if let Some(signature) = Signature::of(path) {
            return Ok(Self::Pftrace(signature));
        }
        let name = path.to_string_lossy();
        if let Some((_, kind)) = ENDINGS.iter().find(|(ending, _)| name.ends_with(ending)) {
            return Ok(Self::Foreign(kind));
        }
        Ok(match binary(path, &head).or_else(|| json(&head)).unwrap_or_else(|| text(&head)) {
            Self::Unknown if att::is_beside_an_index(path) => {
                Self::Derived("part of a thread trace")
            }
            format => format,
        })
    }
}

fn binary(path: &Path, head: &[u8]) -> Option<FileKind> {
    if head.starts_with(b"SQLite format 3\0") {
        return Some(FileKind::Database);
    }
    if head.starts_with(b"PAR1") {
        return Some(FileKind::Derived("a Parquet table"));
    }
    if head.get(257..262) == Some(b"ustar") {
        return Some(FileKind::Viewable("a tar archive, and must be unpacked first"));
    }
    if let Some((_, name)) = VIEWABLE.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Some(FileKind::Viewable(name));
    }
    if let Some((_, name)) = MAGIC.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Some(FileKind::Foreign(name));
    }
    // A packet's key is a line break, so text may start alike.
    leading_packets(head).next().filter(|_| head.iter().any(|byte| *byte < b'\t'))?;
    if pftrace::rocprofv3::recognise(path) {
        return Some(FileKind::Rocprofv3Pftrace);
    }
    Some(FileKind::Viewable("a Perfetto file that another tool wrote"))
}

fn json(head: &[u8]) -> Option<FileKind> {
    head.trim_ascii_start().first().filter(|first| matches!(first, b'{' | b'['))?;
    let text = String::from_utf8_lossy(head).to_ascii_lowercase();
    let has = |names: &[&str]| names.iter().any(|name| text.contains(&format!("\"{name}\"")));
    let has_events = has(&["traceevents", "ph"]);
    let has_header = has(&["deviceproperties", "basetimenanoseconds"]);
    let of_kineto = ["cpu_op", "cuda_runtime", "python_function", "external id", "correlation"];
    Some(if has(&[rocprofv3_json::ROOT]) {
        FileKind::Rocprofv3Json
    } else if !has_header && has_events && has(&["highres-ticks", "/host:cpu", "hlo_op"]) {
        FileKind::Viewable("a trace of JAX's or TensorFlow's profiler")
    } else if !has_header && has_events && has(&["call_stack"]) {
        FileKind::Viewable("a trace of Triton's Proton")
    } else if has_header || has_events && has(&of_kineto) {
        let of_nvidia = has(&["cupti_version", "cudalaunchkernel"]);
        if of_nvidia { FileKind::Viewable(FROM_NVIDIA) } else { FileKind::Kineto }
    } else if has_events && has(&["beginns"]) {
        FileKind::RocprofJson
    } else if has_events && has(&["cpu hip api", "cpu hsa api"]) {
        FileKind::Viewable("a JSON file of rocprof v2, or one of v1 without records")
    } else if has_events {
        FileKind::Viewable("a Chrome trace that neither PyTorch nor rocprof wrote")
    } else if has(&["frame"]) && has(&["metrics"]) && has(&["children"]) {
        FileKind::Foreign(PROTON_PROFILE)
    } else if has(&["preprocessedprofileversion", "stackwalk"]) {
        FileKind::Viewable("a profile for the Firefox Profiler")
    } else if has(&["wave_filenames"]) {
        let of_v2 = FileKind::Foreign("a thread trace that rocprof v2 decoded");
        if has(&["version"]) { FileKind::ThreadTrace } else { of_v2 }
    } else if has(&["resourcespans"]) {
        FileKind::Spans
    } else if has(&["resourcemetrics"]) {
        FileKind::Derived("OTLP output")
    } else {
        return None;
    })
}

fn text(head: &[u8]) -> FileKind {
    let starts = |start: &[u8]| head.trim_ascii_start().starts_with(start);
    if starts(b"dispatch[") || starts(b"Dispatch_ID(") || starts(b"Record_ID(") {
        return FileKind::Foreign("text of rocprof v1 or v2, and not its table");
    }
    match Header::recognise(head) {
        Some(Recognised::Table(kind, header)) => FileKind::Csv(kind, header),
        Some(Recognised::Rocprof(header)) => FileKind::RocprofTable(header),
        Some(Recognised::Derived(name)) => FileKind::Derived(name),
        Some(Recognised::Unread(name)) => FileKind::Foreign(name),
        None if roctracer::recognise(head) => FileKind::Roctracer,
        None => FileKind::Unknown,
    }
}
