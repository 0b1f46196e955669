//! What a whole file says of its sections, so that a reader need not go through all of them.
//!
//! A section is a run of chunks with a packet sequence of its own. The index is the packet before
//! the file's last, in fields that Perfetto and rocspan 0.1.0 do not know and so pass over. A file
//! is complete without it.

use std::io::{self, Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use prost::Message;
use rocspan_collector::record::{Interval, Nanos};

use super::schema::signature::Bracket;
use super::wire::key;
use crate::import::content::Content;
use crate::import::limits::MAX_RECORD_BYTES;

/// The most shares and ends that an index has. Each takes under 64 bytes.
pub const MAX_ENTRIES: usize = 2 * MAX_RECORD_BYTES / 64;

#[derive(Message)]
pub struct Index {
    #[prost(message, repeated, tag = 1)]
    pub sections: Vec<Section>,
    #[prost(message, repeated, tag = 2)]
    pub families: Vec<Family>,
}

#[derive(Message)]
pub struct Section {
    /// Where it starts in the file. It ends where the next starts.
    #[prost(uint64, tag = 1)]
    pub offset: u64,
    /// It describes tracks, or has records that are not on the timeline.
    #[prost(bool, tag = 2)]
    pub describes: bool,
    #[prost(bool, tag = 3)]
    pub has_collectives: bool,
    #[prost(bool, tag = 4)]
    pub has_memory: bool,
    #[prost(message, repeated, tag = 5)]
    pub shares: Vec<Share>,
    /// Of the ranges that it leaves open, in the order of the file.
    #[prost(message, repeated, tag = 6)]
    pub later_ends: Vec<End>,
}

/// One process's records in a section.
#[derive(Message)]
pub struct Share {
    /// Its track.
    #[prost(uint64, tag = 1)]
    pub process: u64,
    /// As an account counts them.
    #[prost(uint64, tag = 2)]
    pub records: u64,
    /// Of all but the work.
    #[prost(message, optional, tag = 3)]
    pub host: Option<Hull>,
    /// From the first launch of its work to the last end.
    #[prost(message, optional, tag = 4)]
    pub work: Option<Hull>,
}

impl Share {
    pub fn work(&self) -> Option<Interval> {
        self.work.map(Hull::interval)
    }

    pub fn times(&self) -> impl Iterator<Item = Interval> + use<> {
        [self.host, self.work].into_iter().flatten().map(Hull::interval)
    }

    pub fn start(&self) -> Nanos {
        self.times().map(|time| time.start).min().unwrap_or(Nanos::MAX)
    }
}

#[derive(Clone, Copy, Message)]
pub struct Hull {
    #[prost(uint64, tag = 1)]
    start: Nanos,
    #[prost(uint64, tag = 2)]
    end: Nanos,
}

impl Hull {
    #[inline]
    pub fn widen(hull: &mut Option<Self>, time: Interval) {
        let time = time.forward();
        let Interval { start, end } = hull.map_or(time, |hull| hull.interval().hull(time));
        *hull = Some(Self { start, end });
    }

    fn interval(self) -> Interval {
        Interval::new(self.start, self.end)
    }
}

/// The end of a track's innermost open slice, as it was recorded.
#[derive(Message)]
pub struct End {
    #[prost(uint64, tag = 1)]
    pub track: u64,
    #[prost(uint64, tag = 2)]
    pub time: Nanos,
    #[prost(bool, tag = 3)]
    pub unfinished: bool,
}

/// Annotations that might have been steps. A part of a trace cannot tell whether they were.
#[derive(Message)]
pub struct Family {
    #[prost(uint64, tag = 1)]
    pub process: u64,
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(bool, tag = 3)]
    pub is_step: bool,
}

/// A `TracePacket`.
#[derive(Message)]
struct Packet {
    /// The index, through zlib, whose checksum shows damage.
    #[prost(bytes = "vec", tag = 70001)]
    packed: Vec<u8>,
    /// Where the packet starts in the file. These are its last bytes, by which it is found.
    #[prost(fixed64, required, tag = 70002)]
    offset: u64,
}

impl Index {
    /// Its bytes, for this place in a file.
    pub fn packet(&self, offset: u64) -> io::Result<Vec<u8>> {
        let mut packer = ZlibEncoder::new(Vec::new(), Compression::default());
        packer.write_all(&self.encode_to_vec())?;
        let packet = Packet { packed: packer.finish()?, offset };
        Ok([vec![key::PACKET as u8], packet.encode_length_delimited_to_vec()].concat())
    }

    /// `None` unless the file of `len` bytes is just as it was written with an index.
    pub fn of(path: &Path, len: u64) -> Option<Self> {
        const MAX_BYTES: u64 = 4 * MAX_RECORD_BYTES as u64;
        let from = |start| Content::open_part(path, &(start..len)).ok()?.head(MAX_BYTES).ok();
        let last = Bracket::End(None).packet().encode_to_vec();
        let tail = from(len.checked_sub((size_of::<u64>() + last.len()) as u64)?)?;
        let offset = u64::from_le_bytes(tail.strip_suffix(&*last)?.try_into().ok()?);
        let tail = from(offset)?;
        let mut rest = tail.strip_prefix(&[key::PACKET as u8])?;
        let packet = Packet::decode_length_delimited(&mut rest).ok().filter(|_| rest == last)?;
        let mut bytes = Vec::new();
        ZlibDecoder::new(&*packet.packed).take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
        Self::decode(&*bytes).ok()
    }
}
