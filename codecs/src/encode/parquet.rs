//! Rows from Parquet.

use std::io;
use std::sync::Arc;

use nybble_diagnostics::{Error, Result};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::Rows;
use super::rows::Columns;
use crate::input::Window;

pub(super) fn rows<'a>(mut bytes: Window, columns: &Columns<'_>) -> Result<Rows<'a>> {
    let damaged = |error: &dyn std::fmt::Display| Error::data(format!("it cannot be read as Parquet: {error}"));
    // The reader seeks, which a pipe or gzip cannot.
    let file = tempfile::tempfile().and_then(|mut file| io::copy(&mut bytes, &mut file).map(|_| file));
    let file = file.map_err(|error| Error::writing("a temporary file", &error))?;
    let builder = ParquetRecordBatchReaderBuilder::try_new(file).map_err(|error| damaged(&error))?;
    let schema = Arc::clone(builder.schema());
    let batches = builder.build().map_err(|error| damaged(&error))?;
    super::arrow::rows(&schema, batches.map(move |batch| batch.map_err(|error| damaged(&error))), columns)
}
