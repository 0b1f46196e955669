//! Tells our own files by their first packets.

use std::path::Path;

use prost::Message;
use rocspan_protos::TrackDescriptor;

use super::packets::leading_packets;
use crate::import::content::Content;
use crate::pftrace::schema::signature::{
    EXPORT_NAME, NEWEST_VERSION, SIGNATURE_NAME, SIGNATURE_TRACK, signature,
};

/// What the start of one of our files says.
#[derive(Clone, Copy)]
pub struct Signature {
    pub version: u32,
    /// 0 for a trace that was recorded, 1 for an export of recordings, 2 for an export of those.
    pub generation: u32,
}

impl Signature {
    pub fn of(path: &Path) -> Option<Self> {
        let head = Content::open(path).and_then(|content| content.head(256)).ok()?;
        let mut packets = leading_packets(&head);
        let mut number = |name| numbered(&packets.next()?.track_descriptor?, name);
        Some(Self {
            version: number(SIGNATURE_NAME)?,
            generation: number(EXPORT_NAME).unwrap_or(0),
        })
    }

    /// Why the file cannot be read.
    pub fn refusal(self) -> Option<String> {
        (self.version > NEWEST_VERSION).then(|| {
            format!(
                "it has rocspan's format {}, and this rocspan reads up to format {NEWEST_VERSION}: \
                use a newer one",
                self.version
            )
        })
    }
}

/// Whether the file ends before it has said that it is ours, as when a disk was full.
pub fn is_cut_off_in_signature(path: &Path) -> bool {
    let signature = signature().encode_to_vec();
    let head = Content::open(path).and_then(|content| content.head(signature.len() as u64));
    head.is_ok_and(|head| head.len() < signature.len() && signature.starts_with(&head))
}

/// The version that a track states, if it is the one that a file starts with.
pub fn version_in(track: &TrackDescriptor) -> Option<u32> {
    numbered(track, SIGNATURE_NAME).filter(|_| track.uuid() == SIGNATURE_TRACK)
}

fn numbered(track: &TrackDescriptor, name: &str) -> Option<u32> {
    track.name().strip_prefix(name)?.parse().ok()
}
