//! Rows that are computed when a plan that reads them is about to run.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::TableType;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use futures::FutureExt;
use futures::future::BoxFuture;
use nybble_diagnostics::Result;

use super::engine::Engine;
use crate::storage::chunks::Chunks;
use crate::storage::provider::ChunkProvider;

pub(crate) struct Deferred {
    schema: SchemaRef,
    rows: Box<dyn Fn() -> BoxFuture<'static, Result<Chunks>> + Send + Sync>,
}

impl fmt::Debug for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Deferred")
    }
}

impl Deferred {
    /// Rows that are computed afresh for each scan.
    pub fn each_time(schema: SchemaRef, rows: impl Fn() -> Chunks + Send + Sync + 'static) -> Self {
        Self { schema, rows: Box::new(move || std::future::ready(Ok(rows())).boxed()) }
    }

    /// Rows that are computed for the first scan, and kept.
    pub fn once(schema: SchemaRef, rows: impl Future<Output = Result<Chunks>> + Send + 'static) -> Self {
        let rows = rows.boxed().shared();
        Self { schema, rows: Box::new(move || rows.clone().boxed()) }
    }

    /// A plan that runs once, however often its rows are read.
    pub fn spool(plan: LogicalPlan, engine: Engine) -> Self {
        let fields = plan.schema().fields().iter().map(|field| Field::clone(field).with_nullable(true));
        Self::once(Arc::new(Schema::new(fields.collect::<Vec<_>>())), async move { engine.collect(&plan).await })
    }
}

#[async_trait]
impl TableProvider for Deferred {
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
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        ChunkProvider { schema: self.schema(), chunks: (self.rows)().await? }.scan(session, projection, &[], None).await
    }
}
