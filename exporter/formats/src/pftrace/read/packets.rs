//! Takes the packets out of a file and out of its compressed chunks, as far as they are whole.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::ZlibDecoder;
use prost::Message;
use rocspan_protos::TracePacket;

use super::packet::Packet;
use crate::import::content::Content;
use crate::import::limits;
use crate::import::limits::MAX_RECORD_BYTES;
use crate::pftrace::wire::{Field, key, take_field};

/// A chunk holds under a megabyte, and the record that took it past that.
const MAX_CHUNK_BYTES: u64 = 4 * MAX_RECORD_BYTES as u64;
/// Each packet is field 1 of the trace.
const PACKET_KEY: u8 = key::PACKET as u8;
/// How a packet starts that is a chunk.
const CHUNK_KEY: [u8; 2] = [0x92, 0x03];

pub struct Packets {
    content: BufReader<Content>,
    frame: Vec<u8>,
    chunk: io::Cursor<Vec<u8>>,
    packed: u64,
    unpacked: u64,
    /// The file ends within a packet.
    pub cut_off: bool,
}

impl Packets {
    pub fn new(content: Content) -> Self {
        let (frame, chunk, packed, unpacked, cut_off) = Default::default();
        Self { content: BufReader::new(content), frame, chunk, packed, unpacked, cut_off }
    }

    pub fn share_read(&self) -> f64 {
        self.content.get_ref().share_read()
    }

    #[inline]
    pub fn next(&mut self) -> io::Result<Option<Packet<'_>>> {
        self.next_frame()?.map(|frame| Packet::decode(frame).ok_or_else(damaged)).transpose()
    }

    /// The next packet's bytes.
    #[inline]
    pub fn next_frame(&mut self) -> io::Result<Option<&[u8]>> {
        let mut rest = self.chunk.fill_buf()?;
        let ahead = rest.len();
        let Some(Field { key: key::PACKET, bytes, .. }) = take_field(&mut rest) else {
            return self.next_copied();
        };
        let (len, passed) = (bytes.len(), ahead - rest.len());
        self.chunk.consume(passed);
        let end = self.chunk.position() as usize;
        Ok(Some(&self.chunk.get_ref()[end - len..end]))
    }

    /// The same, for one that does not lie whole in the current chunk.
    #[cold]
    fn next_copied(&mut self) -> io::Result<Option<&[u8]>> {
        loop {
            if frame(&mut self.chunk, &mut self.frame)? == Frame::Whole {
                return Ok(Some(&self.frame));
            }
            if self.cut_off {
                return Ok(None);
            }
            let found = frame(&mut self.content, &mut self.frame)?;
            self.cut_off = found == Frame::Part;
            match self.frame.strip_prefix(&CHUNK_KEY) {
                _ if found == Frame::None => return Ok(None),
                Some(mut chunk) => {
                    _ = prost::decode_length_delimiter(&mut chunk);
                    self.chunk.set_position(0);
                    let unpacked = self.chunk.get_mut();
                    unpack(chunk, self.cut_off, unpacked)?;
                    self.packed += chunk.len() as u64;
                    self.unpacked += unpacked.len() as u64;
                    limits::check_unpacked(self.packed, self.unpacked)?;
                }
                None if self.cut_off => return Ok(None),
                None => return Ok(Some(&self.frame)),
            }
        }
    }
}

/// The whole packets at the start of any Perfetto file.
pub fn leading_packets(mut head: &[u8]) -> impl Iterator<Item = TracePacket> {
    std::iter::from_fn(move || {
        head = head.strip_prefix(&[PACKET_KEY])?;
        TracePacket::decode_length_delimited(&mut head).ok()
    })
}

#[derive(PartialEq)]
enum Frame {
    Whole,
    Part,
    None,
}

fn frame(from: &mut impl BufRead, bytes: &mut Vec<u8>) -> io::Result<Frame> {
    bytes.clear();
    let mut read = || {
        let mut header = from.by_ref().bytes();
        match header.next().transpose()? {
            None => return Ok(Frame::None),
            Some(PACKET_KEY) => {}
            // A host that went down may leave zeros in place of what it had not written.
            Some(0) if header.all(|byte| byte.is_ok_and(|byte| byte == 0)) => {
                return Ok(Frame::Part);
            }
            Some(_) => return Err(damaged()),
        }
        let mut len = 0;
        for shift in (0..35).step_by(7) {
            let Some(byte) = header.next().transpose()? else { return Ok(Frame::Part) };
            len |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 && len <= MAX_CHUNK_BYTES {
                let whole = from.by_ref().take(len).read_to_end(bytes)? as u64 == len;
                return Ok(if whole { Frame::Whole } else { Frame::Part });
            }
        }
        Err(damaged())
    };
    read().or_else(|error| if is_cut(&error) { Ok(Frame::Part) } else { Err(error) })
}

fn unpack(chunk: &[u8], cut_off: bool, unpacked: &mut Vec<u8>) -> io::Result<()> {
    unpacked.clear();
    match ZlibDecoder::new(chunk).take(MAX_CHUNK_BYTES).read_to_end(unpacked) {
        Ok(len) if len as u64 == MAX_CHUNK_BYTES => {
            let limit = MAX_CHUNK_BYTES >> 20;
            Err(io::Error::other(format!("a chunk unpacks to more than the limit of {limit} MB")))
        }
        Err(error) if !(cut_off && is_cut(&error)) => Err(damaged()),
        _ => Ok(()),
    }
}

fn is_cut(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::UnexpectedEof
}

pub fn damaged() -> io::Error {
    io::Error::other("the file is damaged")
}
