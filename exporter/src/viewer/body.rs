//! A file as the body of a response.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

const CHUNK_BYTES: u64 = 1 << 18;

/// The bytes that the file had when it was asked for: a live trace may still be growing.
pub struct FileBody {
    file: Option<Arc<File>>,
    sent: u64,
    length: u64,
}

impl FileBody {
    /// Without a file, the body is empty.
    pub fn new(file: Option<Arc<File>>) -> Self {
        let length = file.as_ref().and_then(|file| file.metadata().ok()).map_or(0, |it| it.len());
        Self { file, sent: 0, length }
    }
}

impl Body for FileBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let file = match &self.file {
            Some(file) if self.sent < self.length => file,
            _ => return Poll::Ready(None),
        };
        let mut chunk = vec![0; CHUNK_BYTES.min(self.length - self.sent) as usize];
        file.read_exact_at(&mut chunk, self.sent)?;
        self.sent += chunk.len() as u64;
        Poll::Ready(Some(Ok(Frame::data(chunk.into()))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.length - self.sent)
    }
}
