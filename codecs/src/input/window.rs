//! The part of an input that is in memory: all of a mapped file, or the next stretch of a stream.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nybble_diagnostics::Error;
use nybble_platform::Mapping;

pub(super) type Stream = Box<dyn Read + Send>;

/// How the records of a data set come out of its wrapper.
#[derive(Clone, Copy)]
pub(crate) enum DataSet {
    Fixed(usize),
    /// Each after a record descriptor word.
    Variable,
}

/// An error in a stream that is fit for its user as it is.
pub(super) fn refusal(message: String, help: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, Error::data(message).with_help(help))
}

/// How much of a stream is read at a time.
const STRETCH: usize = 2 << 20;

#[derive(derive_more::Deref)]
#[deref(forward)]
pub(crate) enum Bytes {
    Mapped(Mapping),
    Owned(Vec<u8>),
}

impl Bytes {
    pub(super) fn has_faulted(&self) -> bool {
        matches!(self, Self::Mapped(mapping) if mapping.has_faulted())
    }

    /// Runs `work` on the bytes from the start of `range` onwards, with that range resident only meanwhile.
    pub(crate) fn with_range<T>(&self, range: Range<usize>, work: impl FnOnce(&[u8]) -> T) -> T {
        let Self::Mapped(mapping) = self else { return work(&self[range.start..]) };
        mapping.load(range.clone());
        let result = work(&mapping[range.start..]);
        mapping.release(range);
        result
    }
}

pub(crate) struct Window {
    bytes: Arc<Bytes>,
    start: usize,
    /// What comes after `bytes`.
    stream: Option<Stream>,
    pub(crate) data_set: Option<DataSet>,
    /// Of the whole file, if that has no wrapper and is no pipe.
    pub(crate) plain_size: Option<u64>,
    /// A stream counts its own bytes, before decompression.
    progress: Option<Arc<AtomicU64>>,
}

impl Window {
    pub(super) fn whole(bytes: Arc<Bytes>, start: usize, progress: Arc<AtomicU64>) -> Self {
        let size = bytes.len();
        Self {
            bytes,
            start: start.min(size),
            stream: None,
            data_set: None,
            plain_size: Some(size as u64),
            progress: Some(progress),
        }
    }

    pub(super) fn stream(stream: Stream, data_set: Option<DataSet>, plain_size: Option<u64>) -> io::Result<Self> {
        let mut window = Self {
            bytes: Arc::new(Bytes::Owned(Vec::new())),
            start: 0,
            stream: Some(stream),
            data_set,
            plain_size,
            progress: None,
        };
        window.refill()?;
        Ok(window)
    }

    pub(crate) fn unread(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// Nothing comes after the unread bytes.
    pub(crate) fn is_last(&self) -> bool {
        self.stream.is_none()
    }

    /// The length of the content, if that is known yet. Ask before any is used.
    pub(crate) fn length(&self) -> Option<u64> {
        self.is_last().then(|| self.unread().len() as u64).or(self.plain_size)
    }

    /// The bytes, and where the unread ones start.
    pub(crate) fn share(&self) -> (Arc<Bytes>, usize) {
        (Arc::clone(&self.bytes), self.start)
    }

    pub(crate) fn advance(&mut self, count: usize) {
        self.start += count;
        self.progress.iter().for_each(|progress| _ = progress.fetch_add(count as u64, Ordering::Relaxed));
    }

    /// Adds to the unread bytes, or learns that they are the last. False if that was known already.
    pub(crate) fn refill(&mut self) -> io::Result<bool> {
        let Some(stream) = &mut self.stream else { return Ok(false) };
        let kept = &self.bytes[self.start..];
        // Doubling keeps the time linear when one record outgrows many stretches.
        let wanted = STRETCH.max(kept.len());
        let mut bytes = Vec::with_capacity(kept.len() + wanted);
        bytes.extend_from_slice(kept);
        if stream.take(wanted as u64).read_to_end(&mut bytes)? < wanted {
            self.stream = None;
        }
        (self.bytes, self.start) = (Arc::new(Bytes::Owned(bytes)), 0);
        Ok(true)
    }
}

impl Read for Window {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread().is_empty() && self.refill()? {}
        self.unread().read(buffer).inspect(|&count| self.advance(count))
    }
}
