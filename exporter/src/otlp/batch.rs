//! Groups spans into requests by their encoded size.

use opentelemetry_sdk::trace::SpanData;

/// Far below gRPC's 4 MiB and the 1 MiB of many proxies, and small enough to stay in a CPU's cache.
const USUAL_REQUEST_BYTES: usize = 256 << 10;
/// Only a single span that is larger than this makes a larger request.
const MAX_REQUEST_BYTES: usize = 2 * USUAL_REQUEST_BYTES;

/// The spans of one request.
#[derive(Default)]
pub struct Chunk {
    pub spans: Vec<SpanData>,
    /// How many records with an interval are in the spans and their events.
    pub records: u64,
    bytes: usize,
}

/// The finished spans of one process that have not been exported yet.
#[derive(Default)]
pub struct Batch {
    chunks: Vec<Chunk>,
    bytes: usize,
}

impl Batch {
    /// `bytes` is an upper bound on the span's encoded size.
    pub fn push(&mut self, span: SpanData, bytes: usize, records: u64) {
        self.bytes += bytes;
        match self.chunks.last_mut() {
            Some(chunk) if chunk.bytes + bytes <= MAX_REQUEST_BYTES => {
                chunk.spans.push(span);
                chunk.records += records;
                chunk.bytes += bytes;
            }
            _ => self.chunks.push(Chunk { spans: vec![span], records, bytes }),
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= USUAL_REQUEST_BYTES
    }

    /// Empties the batch.
    pub fn take(&mut self) -> Vec<Chunk> {
        std::mem::take(self).chunks
    }
}
