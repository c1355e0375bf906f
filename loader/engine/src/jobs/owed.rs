//! The jobs that a night leaves out of date. They are committed with it as work owed, so that a rerun finishes them.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nybble_diagnostics::{Error, ErrorKind, Result};
use nybble_warehouse::{Commit, Owed, TableName, Warehouse, Writer};
use serde::Deserialize;

use super::agenda::Origin;
use super::drive::Driver;
use super::graph::Graph;
use super::record::VERSION;
use super::report;
use super::runner::{LoadRunner, Options, Runner};
use super::store::Store;
use crate::Context;
use crate::config::Pipeline;
use crate::report::{JobReport, Report};
use crate::task::PostCommitTask;

const KIND: &str = "job";

/// One job to run, as the warehouse stores it.
#[derive(Deserialize)]
struct Debt {
    job: String,
    /// The tables that its night published, which say whose debt it is once the job has left the file.
    tables: Vec<String>,
}

fn debts(owed: &[Owed]) -> impl Iterator<Item = (u64, Debt)> {
    owed.iter()
        .filter(|owed| owed.kind == KIND)
        .filter_map(|owed| Some((owed.id, Debt::deserialize(&owed.detail).ok()?)))
}

pub(super) fn is_owed(graph: &Graph, job: usize, owed: &[Owed]) -> bool {
    debts(owed).any(|(_, debt)| debt.job == graph.nodes[job].job.id())
}

/// The debts that a run of this job pays if it starts now: none, while a job before it is still owed.
pub(super) fn settled_by(graph: &Graph, job: usize, owed: &[Owed]) -> Vec<u64> {
    let node = &graph.nodes[job];
    if node.ancestors.iter().any(|&earlier| is_owed(graph, earlier, owed)) {
        return Vec::new();
    }
    debts(owed).filter(|(_, debt)| debt.job == node.job.id()).map(|(id, _)| id).collect()
}

impl Graph {
    /// What a commit that publishes these tables owes.
    fn to_owe(&self, published: &[TableName]) -> Vec<Owed> {
        let tables: Vec<_> = published.iter().map(TableName::canonical).collect();
        let owe = |job: usize| {
            let detail = serde_json::json!({ "version": VERSION, "job": self.nodes[job].job.id(), "tables": tables });
            Owed::new(KIND, detail)
        };
        self.downstream_of(published).into_iter().map(owe).collect()
    }

    /// Whether an earlier night has left one of these jobs to run.
    pub(crate) fn is_pending(&self, owed: &[Owed]) -> bool {
        (0..self.nodes.len()).any(|job| is_owed(self, job, owed))
    }

    /// For a dry run.
    pub(crate) fn forecast(&self, published: &[TableName]) -> Option<String> {
        let names = self.names(&self.downstream_of(published));
        (!names.is_empty()).then(|| format!("these jobs would then run: {}", names.join(", ")))
    }

    /// The debts of jobs that this pipeline no longer has.
    fn forgiven(&self, pipeline: &Pipeline, owed: &[Owed]) -> Vec<u64> {
        // `load` has no file, and knows nothing of jobs.
        let has_file = !pipeline.path.as_os_str().is_empty();
        let is_ours = |table: &String| pipeline.publishes.iter().any(|publish| publish.to.canonical() == *table);
        let is_gone =
            |debt: &Debt| debt.tables.iter().any(is_ours) && self.nodes.iter().all(|node| node.job.id() != debt.job);
        debts(owed).filter(|(_, debt)| has_file && is_gone(debt)).map(|(id, _)| id).collect()
    }
}

pub(crate) struct JobsTask<'a> {
    pub(crate) pipeline: &'a Pipeline,
    pub(crate) graph: &'a Graph,
    pub(crate) warehouse: &'a dyn Warehouse,
    pub(crate) lock_timeout: Duration,
    pub(crate) loads: &'a Arc<dyn LoadRunner>,
    pub(crate) context: &'a Context,
}

#[async_trait(?Send)]
impl PostCommitTask for JobsTask<'_> {
    async fn enqueue(&self, commit: &mut Commit, published: Option<&[TableName]>) -> Result<()> {
        commit.owed.extend(self.graph.to_owe(published.unwrap_or_default()));
        commit.settled.extend(self.graph.forgiven(self.pipeline, &self.warehouse.owed().await?));
        Ok(())
    }

    async fn run(&self, writer: &mut Option<Box<dyn Writer>>, earlier: Result<()>, report: &mut Report) -> Result<()> {
        // Jobs take the lock only for their commits, so that a slow source holds up no other writer.
        *writer = None;
        let outcome = self.run_owed(&mut report.jobs).await.map_err(|error| {
            Error::new(ErrorKind::AfterCommit, format!("the files are loaded, but {error}"))
                .with_help("see to the cause and run again: nothing loads twice, and the jobs are finished")
        });
        if !report.jobs.is_empty() {
            report.lap("jobs");
        }
        earlier.and(outcome)
    }
}

impl JobsTask<'_> {
    async fn run_owed(&self, reports: &mut Vec<JobReport>) -> Result<()> {
        let graph = self.graph;
        let owed = if graph.nodes.is_empty() { Vec::new() } else { self.warehouse.owed().await? };
        let jobs: Vec<_> = (0..graph.nodes.len()).filter(|&job| is_owed(graph, job, &owed)).collect();
        if jobs.is_empty() {
            return Ok(());
        }
        let runner = Runner {
            pipeline: self.pipeline,
            graph,
            store: Store::new(self.warehouse, self.lock_timeout, self.context),
            options: Options { max_parallel: self.pipeline.max_parallel(), ..Options::default() },
            loads: Arc::clone(self.loads),
            context: self.context,
        };
        let mut driver = Driver::new(&runner);
        let wake = driver.agenda.wave(Origin::Request, "night");
        jobs.into_iter().for_each(|job| driver.wake(job, wake.clone()));
        let finished = driver.drain(|_| {}).await;
        reports.extend(finished.iter().map(|run| JobReport::new(graph, run)));
        report::verdict(graph, finished, self.context)
    }
}
