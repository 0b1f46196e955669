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
