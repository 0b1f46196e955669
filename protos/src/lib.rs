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

/// What each of rocspan's files starts with, uncompressed, so that it can be told from others.
pub fn signature() -> Trace {
    let name = Some(format!("{SIGNATURE_NAME}{FORMAT_VERSION}"));
    let track = TrackDescriptor { uuid: Some(SIGNATURE_TRACK), name, ..Default::default() };
    Trace { packet: vec![TracePacket { track_descriptor: Some(track), ..Default::default() }] }
}
