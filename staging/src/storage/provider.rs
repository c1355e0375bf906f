//! Stored rows as DataFusion reads them.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Statistics, project_schema};
use datafusion::datasource::TableType;
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};

use nybble_tsql::SqlType;

use super::chunks::{Chunk, Chunks};
use super::table::Table;

/// Chunks under a schema. A field past the stored columns is the row's number.
#[derive(Debug)]
pub(crate) struct ChunkProvider {
    pub schema: SchemaRef,
    pub chunks: Chunks,
}

impl ChunkProvider {
    /// Columns are named by their places.
    pub fn of_types<'a>(types: impl Iterator<Item = &'a SqlType>, chunks: Chunks) -> Self {
        let fields: Vec<_> = types.enumerate().map(|(at, ty)| Field::new(at.to_string(), ty.arrow(), true)).collect();
        Self { schema: Arc::new(Schema::new(fields)), chunks }
    }
}

impl Table {
    /// The table for plans, with the row number as its last column.
    pub fn numbered(&self) -> Arc<dyn TableProvider> {
        let types = self.columns.iter().map(|column| &column.ty).chain([&SqlType::BigInt]);
        Arc::new(ChunkProvider::of_types(types, self.chunks.clone()))
    }
}

#[async_trait]
impl TableProvider for ChunkProvider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        Ok(scan_chunks(&self.chunks, columns, project_schema(&self.schema, projection)?, session))
    }
}

/// Reads some of the chunks' columns. Each partition is a run of neighbours, so partitions in order are rows in order.
fn scan_chunks(
    chunks: &Chunks,
    columns: Vec<usize>,
    schema: SchemaRef,
    session: &dyn Session,
) -> Arc<dyn ExecutionPlan> {
    let share = chunks.0.len().div_ceil(session.config().target_partitions()).max(1);
    let mut partitions: Vec<Arc<[Chunk]>> = chunks.0.chunks(share).map(Arc::from).collect();
    if partitions.is_empty() {
        partitions.push(Arc::default());
    }
    DataSourceExec::from_data_source(ChunkSource { schema, columns: columns.into(), partitions })
}

#[derive(Debug)]
struct ChunkSource {
    schema: SchemaRef,
    columns: Arc<[usize]>,
    partitions: Vec<Arc<[Chunk]>>,
}

impl DataSource for ChunkSource {
    fn open(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (schema, columns, chunks) = (self.schema.clone(), self.columns.clone(), self.partitions[partition].clone());
        let batches = (0..chunks.len()).map(move |at| {
            let chunk = &chunks[at];
            let numbers =
                || Ok(Arc::new(Int64Array::from_iter_values(chunk.start as i64..chunk.end() as i64)) as ArrayRef);
            let arrays =
                columns.iter().map(|&at| chunk.columns.get(at).map_or_else(numbers, |segment| segment.array()));
            let options = RecordBatchOptions::new().with_row_count(Some(chunk.rows));
            Ok(RecordBatch::try_new_with_options(schema.clone(), arrays.collect::<Result<_, _>>()?, &options)?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), futures::stream::iter(batches))))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("stage table")
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.partitions.len())
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(self.schema.clone())
    }

    /// The count of rows lets a join build its hash table on the smaller side.
    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let partitions = partition.map_or(&self.partitions[..], |at| &self.partitions[at..=at]);
        let rows = partitions.iter().flat_map(|chunks| chunks.iter()).map(|chunk| chunk.rows).sum();
        Ok(Arc::new(Statistics::new_unknown(&self.schema).with_num_rows(Precision::Exact(rows))))
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(&self, _: &ProjectionExprs) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
