//! Rows from Parquet, by way of their JSON, so that any type whose text fits a field will do.

use std::io;

use arrow_array::RecordBatch;
use arrow_schema::ArrowError;
use nybble_diagnostics::{Error, Result};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::Rows;
use super::rows::{Columns, Content, Row, RowPlace};
use crate::input::Window;
use crate::output::cell;

pub(super) fn rows<'a>(mut bytes: Window, columns: &Columns<'_>) -> Result<Rows<'a>> {
    let damaged = |error: &dyn std::fmt::Display| Error::data(format!("it cannot be read as Parquet: {error}"));
    // The reader seeks, which a pipe or gzip cannot.
    let file = tempfile::tempfile().and_then(|mut file| io::copy(&mut bytes, &mut file).map(|_| file));
    let file = file.map_err(|error| Error::writing("a temporary file", &error))?;
    let builder = ParquetRecordBatchReaderBuilder::try_new(file).map_err(|error| damaged(&error))?;
    columns.header(builder.schema().fields().iter().map(|field| field.name().as_str()))?;
    let batches = builder.build().map_err(|error| damaged(&error))?;
    let lines = batches.flat_map(move |batch| match batch.and_then(|batch| objects(&batch)) {
        Ok(lines) => lines.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(damaged(&error))],
    });
    Ok(Box::new(
        (1..).zip(lines).map(|(row, line)| Ok(Row { place: RowPlace("row", row), content: Content::Json(line?) })),
    ))
}

fn objects(batch: &RecordBatch) -> Result<Vec<Vec<u8>>, ArrowError> {
    let members = cell::members(batch.schema_ref().fields(), batch.columns())?;
    let object = |row| {
        let mut line = Vec::new();
        cell::object(&members, row, &mut line).map(|()| line)
    };
    (0..batch.num_rows()).map(object).collect()
}
