//! Reads our own Perfetto files, also when they are cut off.
//!
//! It takes back what a source gave. Flows, projections, memory in use and unreported work are
//! left to the correlator, which finds them again.

mod callstacks;
mod events;
mod info;
mod packet;
mod packets;
pub mod rocprofv3;
mod sections;
mod sequence;
mod signature;
mod slices;
mod trace;
mod tracks;

use packets::Packets;
pub use packets::leading_packets;
pub use sections::Sections;
pub use signature::{Signature, is_cut_off_in_signature};
use trace::Reader;

use crate::import::InputError;
use crate::import::content::Content;
use crate::import::importer::{Importer, InputFile};

pub fn read(file: &InputFile, importer: &mut Importer<'_>) -> Result<(), InputError> {
    let mut read = || {
        let (mut packets, mut reader) =
            (Packets::new(Content::open(&file.path)?), Reader::default());
        reader.read(&mut packets, true, file, importer)?;
        reader.finish(packets.cut_off, file, importer)
    };
    read().map_err(|error| InputError::io(&file.path, &error))
}
