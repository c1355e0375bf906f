//! One table's rows, sorted out by partition in a temporary file, so that any number of zips cost one read of it.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::interleave_record_batch;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use nybble_diagnostics::{Error, Result};

use super::split::by_partition;

/// Rows are gathered up to this size before they are sorted out, so that each partition's pieces are not tiny.
const GATHERED_BYTES: usize = 64 << 20;
const PIECE_ROWS: usize = 8192;

pub(super) struct Spool {
    file: File,
    length: u64,
    column: usize,
    gathered: Vec<RecordBatch>,
    gathered_bytes: usize,
    /// For each partition that is wanted, the offset and length of each piece.
    pieces: HashMap<String, Vec<(u64, usize)>>,
}

fn failure(error: std::io::Error) -> Error {
    Error::refused(format!("cannot use a temporary file in {}: {error}", std::env::temp_dir().display()))
}

impl Spool {
    /// Keeps the rows whose `column` holds one of the `wanted` partitions.
    pub(super) fn new(column: usize, wanted: impl Iterator<Item = String>) -> Result<Self> {
        let (file, pieces) = (tempfile::tempfile().map_err(failure)?, wanted.map(|it| (it, Vec::new())).collect());
        Ok(Self { file, length: 0, column, gathered: Vec::new(), gathered_bytes: 0, pieces })
    }

    pub(super) fn add(&mut self, batch: RecordBatch) -> Result<()> {
        self.gathered_bytes += batch.get_array_memory_size();
        self.gathered.push(batch);
        if self.gathered_bytes >= GATHERED_BYTES { self.flush() } else { Ok(()) }
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let mut places: HashMap<_, _> = self.pieces.keys().map(|name| (name.clone(), Vec::new())).collect();
        for (at, batch) in self.gathered.iter().enumerate() {
            by_partition(batch, self.column, |partition, row| {
                places.get_mut(partition).into_iter().for_each(|places| places.push((at, row)));
            })?;
        }
        let batches: Vec<_> = self.gathered.iter().collect();
        for (partition, pieces) in &mut self.pieces {
            for rows in places[partition].chunks(PIECE_ROWS) {
                let piece = interleave_record_batch(&batches, rows)?;
                let mut writer = StreamWriter::try_new(Vec::new(), piece.schema_ref())?;
                writer.write(&piece)?;
                let bytes = writer.into_inner()?;
                self.file.write_all(&bytes).map_err(failure)?;
                pieces.push((self.length, bytes.len()));
                self.length += bytes.len() as u64;
            }
        }
        (self.gathered, self.gathered_bytes) = (Vec::new(), 0);
        Ok(())
    }

    /// Gives `visit` the rows of one partition that have been flushed.
    pub(super) fn read(&self, partition: &str, mut visit: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        for &(offset, length) in self.pieces.get(partition).into_iter().flatten() {
            let mut bytes = vec![0; length];
            self.file.read_exact_at(&mut bytes, offset).map_err(failure)?;
            StreamReader::try_new(&bytes[..], None)?.try_for_each(|batch| visit(batch?))?;
        }
        Ok(())
    }
}
