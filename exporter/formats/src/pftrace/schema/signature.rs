//! How a file says that it is rocspan's, of which version, and that it is whole. The marks are
//! tracks without events, which Perfetto does not show.

use rocspan_protos::{Trace, TracePacket, TrackDescriptor};

use crate::import::pieces::PieceEnd;
use crate::pftrace::encoder::RESERVED_TRACK;

/// The version of the names and arguments in rocspan's Perfetto files. It rises when a reader of
/// the version before would misread a file.
pub const FORMAT_VERSION: u32 = 1;

/// The version of a file that has format 1 under rocprofv3's names, which rocspan 0.1.0 would
/// misread. The next [`FORMAT_VERSION`] comes after it.
pub const ROCPROFV3_VERSION: u32 = 2;

/// The highest version that is read.
pub const NEWEST_VERSION: u32 = ROCPROFV3_VERSION;

/// The ID of the track that a file's [`signature`] describes.
pub const SIGNATURE_TRACK: u64 = RESERVED_TRACK;

/// That track's name, which the format's version follows.
pub const SIGNATURE_NAME: &str = "rocspan format ";

/// The name of the second track of an export, which the export's generation follows: 1 for an
/// export of recordings, 2 if one of its inputs was such an export, and so on.
pub const EXPORT_NAME: &str = "rocspan export ";

/// What each of rocspan's Perfetto files starts with, uncompressed, to tell it from other tools'.
pub fn signature() -> Trace {
    signature_of(FORMAT_VERSION)
}

pub fn signature_of(version: u32) -> Trace {
    empty_track(SIGNATURE_TRACK, format!("{SIGNATURE_NAME}{version}"))
}

/// What follows the [`signature`] in an export, so that a folder's recordings can be told from
/// the files that were made of them.
pub fn export_mark(generation: u32) -> Trace {
    empty_track(u64::MAX, format!("{EXPORT_NAME}{generation}"))
}

const BEGIN_NAME: &str = "rocspan begin";
const END_NAME: &str = "rocspan end";

/// The marks around a file's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bracket {
    /// The file is whole only if it has an `End`. rocspan 0.1.0 wrote neither.
    Begin,
    End(Option<PieceEnd>),
}

impl Bracket {
    pub fn packet(self) -> Trace {
        match self {
            Self::Begin => empty_track(u64::MAX - 1, BEGIN_NAME.into()),
            Self::End(None) => empty_track(u64::MAX - 2, END_NAME.into()),
            Self::End(Some(PieceEnd { trace, number, is_last })) => {
                let which = if is_last { "last" } else { "piece" };
                empty_track(u64::MAX - 2, format!("{END_NAME} {which} {number} of {trace}"))
            }
        }
    }

    pub fn of(track: &TrackDescriptor) -> Option<Self> {
        if track.uuid() == u64::MAX - 1 && track.name() == BEGIN_NAME {
            return Some(Self::Begin);
        }
        let rest = track.name().strip_prefix(END_NAME).filter(|_| track.uuid() == u64::MAX - 2)?;
        Some(Self::End(match rest.split_whitespace().collect::<Vec<_>>()[..] {
            [which, number, "of", trace] => Some(PieceEnd {
                trace: trace.parse().ok()?,
                number: number.parse().ok()?,
                is_last: which == "last",
            }),
            _ => None,
        }))
    }
}

fn empty_track(id: u64, name: String) -> Trace {
    let track = TrackDescriptor { uuid: Some(id), name: Some(name), ..Default::default() };
    Trace { packet: vec![TracePacket { track_descriptor: Some(track), ..Default::default() }] }
}
