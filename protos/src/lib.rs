//! The Perfetto messages that rocspan writes, generated from `proto/perfetto.proto`.
//!
//! ```
//! use prost::Message;
//! use rocspan_protos::{Trace, TracePacket};
//!
//! let trace = Trace { packet: vec![TracePacket { timestamp: Some(7), ..Default::default() }] };
//! assert_eq!(Trace::decode(&*trace.encode_to_vec())?, trace);
//! # Ok::<(), prost::DecodeError>(())
//! ```
#![expect(missing_docs, reason = "Perfetto's own reference documents the fields")]

include!(concat!(env!("OUT_DIR"), "/perfetto.rs"));

/// The version of the names and arguments in rocspan's files. It rises when a reader of the
/// version before would misread a file.
pub const FORMAT_VERSION: u32 = 1;

/// The track that a file's [`signature`] describes. It has no events, so Perfetto hides it.
pub const SIGNATURE_TRACK: u64 = 1;

/// What that track is called, before the format's version.
pub const SIGNATURE_NAME: &str = "rocspan format ";

/// What the track after it is called in an export, before the export's generation: 1 for an
/// export of recordings, 2 if one of its inputs was such an export, and so on.
pub const EXPORT_NAME: &str = "rocspan export ";

/// What each of rocspan's files starts with, uncompressed, so that it can be told from others.
pub fn signature() -> Trace {
    empty_track(SIGNATURE_TRACK, format!("{SIGNATURE_NAME}{FORMAT_VERSION}"))
}

/// What follows the [`signature`] in an export, so that a folder's recordings can be told from
/// what was made of them.
pub fn export_mark(generation: u32) -> Trace {
    empty_track(u64::MAX, format!("{EXPORT_NAME}{generation}"))
}

fn empty_track(id: u64, name: String) -> Trace {
    let track = TrackDescriptor { uuid: Some(id), name: Some(name), ..Default::default() };
    Trace { packet: vec![TracePacket { track_descriptor: Some(track), ..Default::default() }] }
}
