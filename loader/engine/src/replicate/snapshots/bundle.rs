//! Writing one zip, which has its name only once it is whole.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use chrono::{Datelike, Local, Timelike};
use nybble_diagnostics::{Error, Result};
use nybble_storage::Destination;
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::manifest::{self, Entry, Manifest};
use crate::Context;

/// Counts and hashes the bytes that pass through it.
pub(super) struct Checksummed<W> {
    out: W,
    hash: Sha256,
    bytes: u64,
    context: Context,
}

impl<W> Checksummed<W> {
    pub(super) fn new(out: W, context: Context) -> Self {
        Self { out, hash: Sha256::new(), bytes: 0, context }
    }

    /// The length, and the SHA-256 in hex.
    pub(super) fn finish(self) -> (u64, String) {
        (self.bytes, self.hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.context.check().map_err(|stop| io::Error::other(stop.to_string()))?;
        let written = self.out.write(bytes)?;
        self.hash.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Dropping it leaves the folder as it was.
pub(super) struct Bundle {
    zip: ZipWriter<BufWriter<File>>,
    destination: Destination,
    manifest: Manifest,
    context: Context,
}

/// A zip's own times are local, and have no zone.
fn options(method: CompressionMethod) -> SimpleFileOptions {
    let now = Local::now();
    let [month, day, hour, minute, second] =
        [now.month(), now.day(), now.hour(), now.minute(), now.second()].map(|part| part as u8);
    let time = zip::DateTime::from_date_and_time(now.year() as u16, month, day, hour, minute, second);
    SimpleFileOptions::default().compression_method(method).last_modified_time(time.unwrap_or_default())
}

impl Bundle {
    pub(super) fn create(path: &Path, manifest: Manifest, context: Context) -> Result<Self> {
        let destination = Destination::open(Some(path))?;
        Ok(Self { zip: ZipWriter::new(BufWriter::new(destination.writer()?)), destination, manifest, context })
    }

    /// Adds the file that `write` gives, and fills in its entry's size and checksum.
    pub(super) fn add(
        &mut self,
        mut entry: Entry,
        method: CompressionMethod,
        write: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
    ) -> Result<()> {
        // Its size is not known yet, so each leaves room for passing 4 GB.
        let started = self.zip.start_file(&entry.name, options(method).large_file(true));
        started.map_err(|error| self.destination.failure(&error.into()))?;
        let mut out = Checksummed::new(&mut self.zip, self.context.clone());
        write(&mut out)?;
        (entry.bytes, entry.sha256) = out.finish();
        self.manifest.files.push(entry);
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Manifest> {
        let Self { mut zip, destination, manifest, .. } = self;
        let json = serde_json::to_vec_pretty(&manifest).map_err(Error::external)?;
        let close = || {
            zip.start_file(manifest::ENTRY, options(CompressionMethod::Deflated))?;
            zip.write_all(&json)?;
            zip.finish()?.flush()
        };
        close().map_err(|error| destination.failure(&error))?;
        destination.finish().map(|()| manifest)
    }
}
