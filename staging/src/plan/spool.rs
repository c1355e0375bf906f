//! A plan that runs once, however often its rows are read.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::TableType;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use tokio::sync::OnceCell;

use super::engine::Engine;
use crate::storage::provider::ChunkProvider;

#[derive(Debug)]
pub(crate) struct Spool {
    plan: LogicalPlan,
    schema: SchemaRef,
    engine: Engine,
    rows: OnceCell<ChunkProvider>,
}

impl Spool {
    pub fn new(plan: LogicalPlan, engine: Engine) -> Self {
        let fields = plan.schema().fields().iter().map(|field| Field::clone(field).with_nullable(true));
        Self { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), plan, engine, rows: OnceCell::new() }
    }
}

#[async_trait]
impl TableProvider for Spool {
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
        let run = || async {
            self.engine.collect(&self.plan).await.map(|chunks| ChunkProvider { schema: self.schema(), chunks })
        };
        self.rows.get_or_try_init(run).await?.scan(session, projection, &[], None).await
    }
}
