//! What the drain does to the chunks of a process that is not trusted.

use rocspan_wire::records::MAX_TAIL;
use rocspan_wire::ring;
use rocspan_wire::segment::Chunk;

use super::ProcessId;

/// No record of the probe's is longer.
const MAX_CONTENT: usize = 4 * MAX_TAIL;

/// Credits the chunks to the one process of their session, whatever their slots say. Removes those
/// that no probe has written, and says whether there was none.
pub fn admit(chunks: &mut Vec<Chunk>, (pid, start): ProcessId) -> bool {
    let before = chunks.len();
    chunks.retain_mut(|chunk| {
        (chunk.owner.pid, chunk.owner.process_start) = (pid, start);
        is_records(&chunk.bytes)
    });
    chunks.len() == before
}

/// Pages that were never written read as records of kind 0 without content, which the probe never
/// sends. Reading them takes memory of ours, and costs the writer nothing.
fn is_records(bytes: &[u8]) -> bool {
    let is_sound = |(kind, content): &(u32, &[u8])| {
        content.len() <= MAX_CONTENT && (*kind != 0 || !content.is_empty())
    };
    let sizes = ring::split(bytes).take_while(is_sound).map(|it| ring::record_bytes(it.1.len()));
    sizes.sum::<usize>() == bytes.len()
}
