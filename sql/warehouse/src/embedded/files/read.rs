//! Reading chosen rows and columns of data files, in the table's present types.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray};
use datafusion::arrow::datatypes::{Int64Type, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use rayon::prelude::*;

use crate::embedded::catalog::columns::{Column, fields};
use crate::embedded::catalog::tables::{DataFile, Table};
use crate::error::Doing;
use crate::publish::input::cast;
use crate::{Error, Result};

const BATCH_ROWS: usize = 8192;

/// A data file whose footer and deletions have been read.
#[derive(Debug)]
pub(crate) struct OpenFile {
    pub(crate) id: i64,
    pub(crate) path: PathBuf,
    pub(crate) rows: u64,
    /// Positions, ascending.
    pub(crate) deleted: Vec<u64>,
    footer: ArrowReaderMetadata,
    /// The place of each top-level column in the file, by id.
    roots: HashMap<i64, usize>,
}

/// One row group: the unit of parallel work.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub(crate) file: Arc<OpenFile>,
    group: usize,
    positions: Range<u64>,
}

/// The row groups of some of a table's files, in order.
pub(crate) fn parts(table: &Table, files: &[&DataFile]) -> Result<Vec<Part>> {
    let files = files.par_iter().map(|file| open(file, table.snapshot)).collect::<Result<Vec<_>>>()?;
    let mut parts = Vec::new();
    for file in files.into_iter().map(Arc::new) {
        let mut start = 0;
        for (group, metadata) in file.footer.metadata().row_groups().iter().enumerate() {
            let end = start + metadata.num_rows().cast_unsigned();
            parts.push(Part { file: Arc::clone(&file), group, positions: start..end });
            start = end;
        }
    }
    Ok(parts)
}

fn open(file: &DataFile, snapshot: i64) -> Result<OpenFile> {
    let path = &file.path;
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let footer = ArrowReaderMetadata::load(&File::open(path).doing("read", path)?, options).doing("read", path)?;
    let rows = footer.metadata().file_metadata().num_rows().cast_unsigned();
    if rows != file.rows {
        return Err(Error::storage(format!("{} has {rows} rows, but the catalog says {}", path.display(), file.rows)));
    }
    let columns = footer.parquet_schema().root_schema().get_fields().iter().map(|field| field.get_basic_info());
    let roots = columns.zip(0..).filter(|(info, _)| info.has_id()).map(|(info, at)| (info.id().into(), at)).collect();
    let deleted = file.delete_file.as_ref().map(|path| deleted_positions(path, snapshot)).transpose()?;
    Ok(OpenFile { id: file.id, path: path.clone(), rows, deleted: deleted.unwrap_or_default(), footer, roots })
}

fn deleted_positions(path: &Path, snapshot: i64) -> Result<Vec<u64>> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path).doing("read", path)?).doing("read", path)?;
    // DuckDB keeps the deletions of several snapshots in one file, and says which made each.
    let mask = ProjectionMask::columns(reader.parquet_schema(), ["pos", "_ducklake_internal_snapshot_id"]);
    let mut deleted = Vec::new();
    for batch in reader.with_projection(mask).with_batch_size(BATCH_ROWS).build().doing("read", path)? {
        let batch = batch.doing("read", path)?;
        let column = |name| batch.column_by_name(name)?.as_primitive_opt::<Int64Type>();
        let positions = column("pos").ok_or("it has no positions").doing("read", path)?;
        let since = column("_ducklake_internal_snapshot_id");
        let applies = |at: &usize| since.is_none_or(|since| since.value(*at) <= snapshot);
        deleted.extend((0..batch.num_rows()).filter(applies).map(|at| positions.value(at).cast_unsigned()));
    }
    deleted.sort_unstable();
    deleted.dedup();
    Ok(deleted)
}

impl Part {
    fn deleted(&self) -> &[u64] {
        let before = |position| self.file.deleted.partition_point(|deleted| *deleted < position);
        &self.file.deleted[before(self.positions.start)..before(self.positions.end)]
    }

    pub(crate) fn live_rows(&self) -> usize {
        (self.positions.end - self.positions.start) as usize - self.deleted().len()
    }

    /// The positions of the rows that are not deleted.
    pub(crate) fn live(&self) -> Vec<u64> {
        let mut deleted = self.deleted().iter().peekable();
        self.positions.clone().filter(|position| deleted.next_if_eq(&position).is_none()).collect()
    }

    /// Reads the rows at `positions`, which ascend and lie in this part.
    pub(crate) fn read(
        &self,
        columns: &[Column],
        positions: &[u64],
    ) -> Result<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>> {
        if positions.is_empty() {
            return Ok(Box::new(std::iter::empty()));
        }
        let OpenFile { path, footer, roots, .. } = self.file.as_ref();
        let mut wanted: Vec<usize> = columns.iter().filter_map(|column| roots.get(&column.id).copied()).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let sources: Vec<_> = columns
            .iter()
            .map(|column| (roots.get(&column.id).and_then(|root| wanted.binary_search(root).ok()), column.clone()))
            .collect();
        // Each reader has its own handle, because clones of one would share a cursor.
        let mut builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(path).doing("read", path)?, footer.clone())
                .with_row_groups(vec![self.group])
                .with_projection(ProjectionMask::roots(footer.parquet_schema(), wanted))
                .with_batch_size(BATCH_ROWS);
        let offset = |position: u64| (position - self.positions.start) as usize;
        if positions.len() < offset(self.positions.end) {
            let runs = positions.chunk_by(|a, b| a + 1 == *b).map(|run| offset(run[0])..offset(run[0]) + run.len());
            builder =
                builder.with_row_selection(RowSelection::from_consecutive_ranges(runs, offset(self.positions.end)));
        }
        let (schema, path) = (Arc::new(Schema::new(fields(columns))), path.clone());
        Ok(Box::new(builder.build().doing("read", &path)?.map(move |batch| {
            let batch = batch.doing("read", &path)?;
            let arrays = sources.iter().map(|(source, column)| match source {
                Some(at) => cast(batch.column(*at), &column.data_type),
                None => before_it_existed(column, batch.num_rows()),
            });
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), arrays.collect::<Result<_>>()?, &options)?)
        })))
    }
}

fn before_it_existed(column: &Column, rows: usize) -> Result<ArrayRef> {
    match &column.initial_default {
        Some(default) => cast(&(Arc::new(StringArray::new_repeated(default, rows)) as ArrayRef), &column.data_type),
        None => Ok(datafusion::arrow::array::new_null_array(&column.data_type, rows)),
    }
}
