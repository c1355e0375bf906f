//! Reading one version of an object, several ranges at a time.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::{Buf, Bytes};
use nybble_codecs::Object;
use nybble_diagnostics::Error;
use object_store::GetOptions;

use super::address::Address;
use super::client::Request;

/// Many reads only look at a file's start, so they begin with one short range.
const FIRST_RANGE: u64 = 2 << 20;
const RANGE: u64 = 4 << 20;
const MOST_AT_ONCE: usize = 4;
/// A run reads a new file twice, for its hash and for its rows. Small objects are kept in between, up to this much.
const MOST_KEPT: u64 = 64 << 20;
static KEPT: AtomicU64 = AtomicU64::new(0);

/// Listings and headers differ in whether they quote an ETag.
pub(super) fn bare(etag: &str) -> &str {
    etag.trim_start_matches("W/").trim_matches('"')
}

#[derive(Clone)]
pub(super) struct Pinned(Arc<Version>);

struct Version {
    address: Address,
    size: u64,
    etag: String,
    whole: OnceLock<Bytes>,
}

impl Pinned {
    pub(super) fn new(address: Address, size: u64, etag: &str) -> Self {
        Self(Arc::new(Version { address, size, etag: etag.to_owned(), whole: OnceLock::new() }))
    }
}

impl Object for Pinned {
    fn size(&self) -> u64 {
        self.0.size
    }

    fn read(&self, wanted: Range<u64>) -> Box<dyn Read + Send> {
        match self.0.whole.get() {
            Some(whole) => Box::new(whole.slice(whole.len().min(wanted.start as usize)..).reader()),
            None => Box::new(Ranges {
                version: Arc::clone(&self.0),
                unasked: wanted,
                asked: VecDeque::new(),
                received: 0,
                current: Bytes::new(),
            }),
        }
    }
}

impl Version {
    /// Gives nothing if the store answers with another version, as one that ignores `If-Match` would.
    fn request(&self, range: Range<u64>) -> io::Result<Request<Option<Bytes>>> {
        let (key, etag) = (self.address.key()?, self.etag.clone());
        Request::send(&self.address, move |store| {
            let (key, etag, range) = (key.clone(), etag.clone(), range.clone());
            async move {
                let options =
                    GetOptions::new().with_if_match(Some(format!("\"{etag}\""))).with_range(Some(range.clone()));
                let reply = store.get_opts(&key, options).await?;
                let is_same = reply.meta.e_tag.as_deref().map(bare) == Some(&etag) && reply.range == range;
                if is_same { reply.bytes().await.map(Some) } else { Ok(None) }
            }
        })
    }

    fn keep(&self, bytes: &Bytes) {
        if bytes.len() as u64 == self.size && KEPT.load(Ordering::Relaxed) + self.size <= MOST_KEPT {
            // A copy, since the reply may lie in a larger buffer.
            let is_kept = self.whole.set(Bytes::copy_from_slice(bytes)).is_ok();
            KEPT.fetch_add(if is_kept { self.size } else { 0 }, Ordering::Relaxed);
        }
    }
}

impl Drop for Version {
    fn drop(&mut self) {
        KEPT.fetch_sub(self.whole.get().map_or(0, |_| self.size), Ordering::Relaxed);
    }
}

struct Ranges {
    version: Arc<Version>,
    /// Past its end, a range is asked for only once it is needed.
    unasked: Range<u64>,
    asked: VecDeque<Request<Option<Bytes>>>,
    received: usize,
    current: Bytes,
}

impl Ranges {
    fn next_range(&mut self) -> io::Result<Option<Bytes>> {
        let at_once = (self.received + 1).min(MOST_AT_ONCE);
        while self.unasked.start < self.version.size
            && (self.asked.is_empty() || (self.asked.len() < at_once && !self.unasked.is_empty()))
        {
            let length = if self.received == 0 { FIRST_RANGE } else { RANGE };
            let range = self.unasked.start..self.version.size.min(self.unasked.start + length);
            self.unasked.start = range.end;
            self.asked.push_back(self.version.request(range)?);
        }
        let Some(request) = self.asked.pop_front() else { return Ok(None) };
        self.received += 1;
        let bytes = request.wait()?.ok_or(ErrorKind::StaleNetworkFileHandle)?;
        self.version.keep(&bytes);
        Ok(Some(bytes))
    }
}

impl Read for Ranges {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() {
            self.current = self.next_range().map_err(explain)?.unwrap_or_default();
        }
        (&mut self.current).reader().read(buffer)
    }
}

/// As an error that no reader of a compressed stream takes for damage.
fn explain(error: io::Error) -> io::Error {
    let failure = |message: String| Error::new(nybble_diagnostics::ErrorKind::Io, message);
    let changed = |how| failure(format!("it changed while it was read: it was {how}")).with_help("run again");
    io::Error::other(match error.kind() {
        ErrorKind::StaleNetworkFileHandle => changed("replaced"),
        ErrorKind::NotFound => changed("removed"),
        _ => failure(format!("it cannot be read: {error}")),
    })
}
