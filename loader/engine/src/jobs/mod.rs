//! Jobs: queries kept as warehouse tables, and commands, each run after what it needs.
//!
//! The [`graph`] says what the jobs are, the [`calendar`] which are due and the [`scheduler`] which comes next; all three
//! are plain decisions. The [`runner`] makes one run, and keeps its [`record`] in the warehouse through the [`store`].

mod answer;
mod archive;
mod calendar;
mod command;
mod declared;
pub mod derive;
mod drive;
mod freshness;
pub mod graph;
mod history;
mod pending;
mod record;
mod refresh;
mod report;
mod run;
mod runner;
mod scheduler;
mod serve;
mod store;
mod watermark;

use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use nybble_diagnostics::Result;
use nybble_warehouse::Warehouse;

pub use self::answer::Stored;
pub use self::graph::Graph;
pub use self::history::{History, RunLine, TableLine};
pub(crate) use self::pending::JobsTask;
pub use self::runner::LoadRunner;
use self::runner::{Options, Runner};
use self::store::Store;
use crate::config::Pipeline;
use crate::{Context, connect};

/// A pipeline's jobs, and the warehouse that they write to.
pub struct Jobs {
    pub pipeline: Pipeline,
    pub graph: Graph,
    pub warehouse: Box<dyn Warehouse>,
    /// The warehouse as the caller named it, for a job that loads.
    named_warehouse: Option<String>,
}

/// What the caller says about the runs. Each field is the flag of `nybble jobs run` that has its name.
pub struct JobOptions {
    pub max_parallel: Option<NonZeroU16>,
    pub lock_timeout: Duration,
    pub full: bool,
    pub overwrite: bool,
    pub loads: Arc<dyn LoadRunner>,
}

impl Jobs {
    /// `warehouse` takes the place of the pipeline's.
    pub fn open(pipeline: Pipeline, warehouse: Option<&str>) -> Result<Self> {
        let opened = connect::open(&pipeline.warehouse(warehouse)?)?;
        let graph = Graph::new(&pipeline, opened.default_schema())?;
        Ok(Self { pipeline, graph, warehouse: opened, named_warehouse: warehouse.map(str::to_owned) })
    }

    fn runner<'a>(&'a self, options: JobOptions, context: &'a Context) -> Runner<'a> {
        let JobOptions { max_parallel, lock_timeout, full, overwrite, loads } = options;
        let max_parallel = max_parallel.map_or(self.pipeline.max_parallel(), |most| most.get().into());
        Runner {
            pipeline: &self.pipeline,
            graph: &self.graph,
            store: Store::new(self.warehouse.as_ref(), lock_timeout, context),
            options: Options { max_parallel, full, overwrite, warehouse: self.named_warehouse.clone() },
            loads,
            context,
        }
    }
}
