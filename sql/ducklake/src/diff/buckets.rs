//! Digests of more rows than memory should hold, split so that equal keys meet in one bucket.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use nybble_diagnostics::{Doing, Result};
use nybble_warehouse::publish::events::Digest;

pub(super) const BUCKETS: usize = 256;
/// A bucket goes to disk this many entries at a time, so that a small table never does.
const BLOCK: usize = 256;
const ENTRY_BYTES: usize = 52;

/// What is compared of one row, offered or stored.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Entry {
    pub(super) key: Digest,
    pub(super) values: Digest,
    /// Its place among the rows of its side.
    pub(super) row: u64,
    pub(super) record: i64,
    pub(super) file: u32,
}

impl Entry {
    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.key.to_ne_bytes());
        bytes.extend(self.values.to_ne_bytes());
        bytes.extend(self.row.to_ne_bytes());
        bytes.extend(self.record.to_ne_bytes());
        bytes.extend(self.file.to_ne_bytes());
    }

    fn read(bytes: &[u8]) -> Option<Self> {
        let (key, rest) = bytes.split_first_chunk()?;
        let (values, rest) = rest.split_first_chunk()?;
        let (row, rest) = rest.split_first_chunk()?;
        let (record, rest) = rest.split_first_chunk()?;
        Some(Self {
            key: Digest::from_ne_bytes(*key),
            values: Digest::from_ne_bytes(*values),
            row: u64::from_ne_bytes(*row),
            record: i64::from_ne_bytes(*record),
            file: u32::from_ne_bytes(*rest.first_chunk()?),
        })
    }
}

#[derive(Clone, Default)]
struct Bucket {
    /// Where its full blocks start in the file.
    blocks: Vec<u64>,
    rest: Vec<u8>,
}

pub(super) struct Buckets {
    buckets: Vec<Bucket>,
    /// It has no name, so it vanishes however the process ends.
    file: Option<File>,
    written: u64,
    pub(super) rows: u64,
}

impl Buckets {
    pub(super) fn new() -> Self {
        Self { buckets: vec![Bucket::default(); BUCKETS], file: None, written: 0, rows: 0 }
    }

    pub(super) fn push(&mut self, entry: Entry) -> Result<()> {
        let at = entry.key as usize % BUCKETS;
        entry.write(&mut self.buckets[at].rest);
        self.rows += 1;
        if self.buckets[at].rest.len() < BLOCK * ENTRY_BYTES {
            return Ok(());
        }
        self.spill(at).doing("write a temporary file in", &std::env::temp_dir())
    }

    fn spill(&mut self, at: usize) -> io::Result<()> {
        let (file, bucket) = (self.file.take().map_or_else(tempfile::tempfile, Ok)?, &mut self.buckets[at]);
        self.file.insert(file).write_all_at(&bucket.rest, self.written)?;
        bucket.blocks.push(self.written);
        self.written += bucket.rest.len() as u64;
        bucket.rest.clear();
        Ok(())
    }

    pub(super) fn read(&self, at: usize) -> Result<Vec<Entry>> {
        let (bucket, mut entries) = (&self.buckets[at], Vec::new());
        let mut add = |bytes: &[u8]| entries.extend(bytes.chunks(ENTRY_BYTES).filter_map(Entry::read));
        if let Some(file) = &self.file {
            let mut block = vec![0; BLOCK * ENTRY_BYTES];
            for &start in &bucket.blocks {
                file.read_exact_at(&mut block, start).doing("read a temporary file in", &std::env::temp_dir())?;
                add(&block);
            }
        }
        add(&bucket.rest);
        Ok(entries)
    }
}
