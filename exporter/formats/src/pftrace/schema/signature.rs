//! How a file says that it is rocspan's, and of which version. The marks are tracks without
//! events, which Perfetto does not show.

use rocspan_protos::{Trace, TracePacket, TrackDescriptor};

use crate::pftrace::encoder::RESERVED_TRACK;

/// The version of the names and arguments in rocspan's Perfetto files. It rises when a reader of
/// the version before would misread a file.
pub const FORMAT_VERSION: u32 = 1;

/// The ID of the track that a file's [`signature`] describes.
pub const SIGNATURE_TRACK: u64 = RESERVED_TRACK;

/// That track's name, which the format's version follows.
pub const SIGNATURE_NAME: &str = "rocspan format ";

/// The name of the second track of an export, which the export's generation follows: 1 for an
/// export of recordings, 2 if one of its inputs was such an export, and so on.
pub const EXPORT_NAME: &str = "rocspan export ";

/// What each of rocspan's Perfetto files starts with, uncompressed, to tell it from other tools'.
pub fn signature() -> Trace {
    empty_track(SIGNATURE_TRACK, format!("{SIGNATURE_NAME}{FORMAT_VERSION}"))
}

/// What follows the [`signature`] in an export, so that a folder's recordings can be told from
/// the files that were made of them.
pub fn export_mark(generation: u32) -> Trace {
    empty_track(u64::MAX, format!("{EXPORT_NAME}{generation}"))
}

fn empty_track(id: u64, name: String) -> Trace {
    let track = TrackDescriptor { uuid: Some(id), name: Some(name), ..Default::default() };
    Trace { packet: vec![TracePacket { track_descriptor: Some(track), ..Default::default() }] }
}
