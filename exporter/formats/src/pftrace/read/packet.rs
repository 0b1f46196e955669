//! One packet. Track events are most of a file, so they are left as bytes. All else goes through prost.

use prost::Message;
use rocspan_protos::track_event::Type;
use rocspan_protos::{InternedData, TracePacket, TrackDescriptor};

use crate::pftrace::wire::{Field, key, take_field};

#[derive(Default)]
pub struct Packet<'a> {
    pub sequence: u32,
    pub flags: u32,
    pub timestamp: Option<u64>,
    pub clock: Option<u32>,
    pub event: Option<&'a [u8]>,
    pub interned: Option<Box<InternedData>>,
    /// The whole packet, if it has further fields.
    pub more: Option<Box<TracePacket>>,
}

impl<'a> Packet<'a> {
    /// `None` if it is damaged.
    #[inline]
    pub fn decode(whole: &'a [u8]) -> Option<Self> {
        let (mut packet, mut rest) = (Self::default(), whole);
        while !rest.is_empty() {
            let Field { key, number, bytes } = take_field(&mut rest)?;
            match key {
                key::SEQUENCE_ID => packet.sequence = number as u32,
                key::SEQUENCE_FLAGS => packet.flags = number as u32,
                key::TIMESTAMP => packet.timestamp = Some(number),
                key::CLOCK_ID => packet.clock = Some(number as u32),
                key::TRACK_EVENT => packet.event = Some(bytes),
                key::INTERNED_DATA => packet.interned.get_or_insert_default().merge(bytes).ok()?,
                _ if packet.more.is_some() => {}
                _ => packet.more = Some(Message::decode(whole).ok()?),
            }
        }
        Some(packet)
    }

    pub fn track_descriptor(&self) -> Option<&TrackDescriptor> {
        self.more.as_ref()?.track_descriptor.as_ref()
    }

    /// The type of its event. `None` if it has none, or a damaged one.
    pub fn kind(&self) -> Option<Type> {
        let (mut rest, mut kind) = (self.event?, Type::Unspecified);
        while !rest.is_empty() {
            if let Field { key: key::TYPE, number, .. } = take_field(&mut rest)? {
                kind = kind_of(number);
            }
        }
        Some(kind)
    }
}

#[inline]
pub fn kind_of(number: u64) -> Type {
    Type::try_from(number as i32).unwrap_or_default()
}
