//! The rows of a recursive CTE, found a level at a time.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::TableType;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::ExecutionPlan;

use super::engine::Engine;
use super::relation::Relation;
use crate::error::Error;
use crate::storage::chunks::Chunks;
use crate::storage::provider::ChunkProvider;
use crate::storage::spill::lock;

/// The most that SQL Server's MAXRECURSION can be.
const MOST_LEVELS: usize = 32_767;

/// A relation and the columns that it gives.
pub(crate) type Member = (Relation, Vec<Expr>);

/// With no members it is the latest level, which is what the recursive member reads.
pub(crate) struct Recursion {
    schema: SchemaRef,
    latest: Arc<Mutex<Chunks>>,
    members: Option<([Member; 2], Engine)>,
    turn: tokio::sync::Mutex<()>,
}

impl std::fmt::Debug for Recursion {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Recursion")
    }
}

impl Recursion {
    pub fn latest_level(schema: SchemaRef) -> Self {
        Self { schema, latest: Arc::default(), members: None, turn: Default::default() }
    }

    /// The rows of `anchor`, and those that `step` makes of each level until it makes none.
    pub fn all_levels(&self, anchor: Member, step: Member, engine: Engine) -> Self {
        Self {
            schema: self.schema(),
            latest: Arc::clone(&self.latest),
            members: Some(([anchor, step], engine)),
            turn: Default::default(),
        }
    }

    async fn rows(&self) -> Result<Chunks, Error> {
        let Some((members, engine)) = &self.members else { return Ok(lock(&self.latest).clone()) };
        // Scans of one CTE share `latest`, and so must take turns.
        let (_turn, mut all) = (self.turn.lock().await, Chunks::default());
        for level in 0..=MOST_LEVELS + 1 {
            let (relation, outputs) = members[level.min(1)].clone();
            let rows = engine.rows(relation, outputs).await?;
            if rows.rows() == 0 && level > 0 {
                return Ok(all);
            }
            rows.0.iter().try_for_each(|chunk| all.push_chunk(chunk.clone(), &engine.budget))?;
            *lock(&self.latest) = rows;
        }
        Err(Error::data(format!("a recursive CTE is still making rows after {MOST_LEVELS} levels")))
    }
}

#[async_trait]
impl TableProvider for Recursion {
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
        ChunkProvider { schema: self.schema(), chunks: self.rows().await? }.scan(session, projection, &[], None).await
    }
}
