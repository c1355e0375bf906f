//! Parquet, with the columns of each batch encoded in parallel.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;

use super::Sink;

/// A row group is held in memory until it has this many rows, or encoded bytes.
const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: usize = 128 << 20;
/// Each column's dictionary takes memory before it holds a value.
const MOST_DICTIONARIES: usize = 1000;

pub(super) struct Parquet<W: Write + Send> {
    file: SerializedFileWriter<W>,
    factory: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    /// Of the open row group.
    columns: Vec<ArrowColumnWriter>,
    rows: usize,
}

impl<W: Write + Send> Parquet<W> {
    pub(super) fn start(schema: &SchemaRef, out: W) -> io::Result<Self> {
        let has_dictionaries = schema.fields().len() <= MOST_DICTIONARIES;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(has_dictionaries)
            .build();
        let writer = ArrowWriter::try_new(out, Arc::clone(schema), Some(properties));
        let (file, factory) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(from_parquet)?;
        Ok(Self { file, factory, schema: Arc::clone(schema), columns: Vec::new(), rows: 0 })
    }

    fn add(&mut self, batch: &RecordBatch) -> Result<(), ParquetError> {
        if self.columns.is_empty() {
            self.columns = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        let mut leaves = Vec::with_capacity(self.columns.len());
        for (field, column) in self.schema.fields().iter().zip(batch.columns()) {
            leaves.extend(compute_leaves(field, column)?);
        }
        self.columns.par_iter_mut().zip(leaves).with_max_len(1).try_for_each(|(writer, leaf)| writer.write(&leaf))?;
        self.rows += batch.num_rows();
        let bytes: usize = self.columns.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum();
        if self.rows >= GROUP_ROWS || bytes >= GROUP_BYTES { self.close_group() } else { Ok(()) }
    }

    fn close_group(&mut self) -> Result<(), ParquetError> {
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(());
        }
        let chunks: Result<Vec<_>, _> =
            std::mem::take(&mut self.columns).into_par_iter().map(|column| column.close()).collect();
        let mut group = self.file.next_row_group()?;
        chunks?.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close().map(drop)
    }
}

impl<W: Write + Send> Sink for Parquet<W> {
    fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.add(batch).map_err(from_parquet)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.close_group().and_then(|()| self.file.finish()).map_err(from_parquet)?;
        self.file.inner_mut().flush()
    }
}

fn from_parquet(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast::<io::Error>().map_or_else(io::Error::other, |error| *error),
        other => io::Error::other(other),
    }
}
