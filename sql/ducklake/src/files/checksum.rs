//! A checksum for each block of a file, so that a reader checks what it reads and no more.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use nybble_diagnostics::{Doing, Error, Result};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

/// The name under which the catalog stores checksums of this kind.
pub(crate) const METHOD: &str = "xxh3-64/128KiB";
const BLOCK: u64 = 128 << 10;

/// Eight little-endian bytes for each block.
pub(crate) type Checksums = Arc<[u8]>;

/// Sums the bytes that pass through it.
pub(crate) struct Summing<W> {
    pub(super) out: W,
    sums: Vec<u8>,
    block: Xxh3,
    filled: u64,
}

impl<W> Summing<W> {
    pub(super) fn new(out: W) -> Self {
        Self { out, sums: Vec::new(), block: Xxh3::new(), filled: 0 }
    }

    pub(super) fn checksums(&self) -> Checksums {
        let last = (self.filled > 0).then(|| self.block.digest().to_le_bytes());
        self.sums.iter().copied().chain(last.into_iter().flatten()).collect()
    }
}

impl<W: Write> Write for Summing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(&bytes[..bytes.len().min((BLOCK - self.filled) as usize)])?;
        self.block.update(&bytes[..written]);
        self.filled += written as u64;
        if self.filled == BLOCK {
            self.sums.extend(self.block.digest().to_le_bytes());
            self.block.reset();
            self.filled = 0;
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// A data file or a delete file, as the catalog describes it.
#[derive(Clone, Debug)]
pub(crate) struct StoredFile {
    pub(crate) path: PathBuf,
    pub(crate) bytes: u64,
    /// A file that an earlier release or another program wrote has none, until the next writer adds them.
    pub(crate) checksums: Option<Checksums>,
}

pub(super) fn damaged(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::storage(format!(
        "{} is damaged: {why}; restore it from a backup, and check the other files with `nybble maintain --verify`",
        path.display()
    ))
}

impl StoredFile {
    fn open(&self) -> Result<File> {
        let file = File::open(&self.path).doing("read", &self.path)?;
        match file.metadata().doing("read", &self.path)?.len() {
            bytes if bytes == self.bytes => Ok(file),
            bytes => Err(damaged(&self.path, format!("it has {bytes} bytes, and was written with {}", self.bytes))),
        }
    }

    /// The checksums of what it holds now.
    pub(crate) fn sum(&self) -> Result<Checksums> {
        let mut summing = Summing::new(io::sink());
        let mut file = io::BufReader::with_capacity(BLOCK as usize, self.open()?);
        io::copy(&mut file, &mut summing).doing("read", &self.path)?;
        Ok(summing.checksums())
    }

    pub(crate) fn verify(&self) -> Result<()> {
        match &self.checksums {
            Some(stored) if *stored != self.sum()? => Err(damaged(&self.path, "it does not match its checksums")),
            _ => Ok(()),
        }
    }

    /// Reads and checks the blocks that hold these ranges of bytes.
    pub(super) fn fetch(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> Result<Fetched> {
        let mut ranges: Vec<_> = ranges.into_iter().collect();
        ranges.sort_unstable_by_key(|range| range.start);
        let mut spans = Vec::<Range<u64>>::new();
        for range in ranges {
            if range.start > range.end || range.end > self.bytes {
                return Err(damaged(&self.path, "its footer points outside it"));
            }
            let (start, end) = (range.start / BLOCK * BLOCK, range.end.next_multiple_of(BLOCK).min(self.bytes));
            match spans.last_mut().filter(|last| start <= last.end) {
                Some(last) => last.end = last.end.max(end),
                None => spans.push(start..end),
            }
        }
        let file = self.open()?;
        let pieces = spans.into_iter().map(|span| Ok((span.start, self.read_blocks(&file, span)?)));
        Ok(Fetched { length: self.bytes, pieces: pieces.collect::<Result<_>>()? })
    }

    fn read_blocks(&self, mut file: &File, span: Range<u64>) -> Result<Bytes> {
        let length = span.end - span.start;
        let mut bytes = Vec::with_capacity(length as usize);
        file.seek(SeekFrom::Start(span.start)).doing("read", &self.path)?;
        if file.take(length).read_to_end(&mut bytes).doing("read", &self.path)? as u64 != length {
            return Err(damaged(&self.path, "it ends early"));
        }
        if let Some(checksums) = &self.checksums {
            for (block, number) in bytes.chunks(BLOCK as usize).zip((span.start / BLOCK) as usize..) {
                if checksums.as_chunks().0.get(number) != Some(&xxh3_64(block).to_le_bytes()) {
                    let start = number as u64 * BLOCK;
                    let why = format!("the {} bytes from offset {start} do not match their checksum", block.len());
                    return Err(damaged(&self.path, why));
                }
            }
        }
        Ok(bytes.into())
    }
}

/// The pieces of a file that have been checked. The Parquet reader is given nothing else.
pub(super) struct Fetched {
    length: u64,
    /// Each with its offset, ascending.
    pieces: Vec<(u64, Bytes)>,
}

impl Fetched {
    /// The rest of the piece that holds `start`, which must have at least `length` bytes.
    fn rest(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let piece = self.pieces.iter().rfind(|(offset, _)| *offset <= start);
        let rest = piece.and_then(|(offset, bytes)| Some(bytes.slice_ref(bytes.get((start - offset) as usize..)?)));
        rest.filter(|rest| rest.len() >= length)
            .ok_or_else(|| ParquetError::EOF(format!("a page at offset {start} lies outside its column")))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(self.rest(start, 0)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.rest(start, length)?.slice(..length))
    }
}
