//! The jobs that a night leaves out of date. They are committed with it as work owed, so that a rerun finishes them.

use std::time::Duration;

use nybble_diagnostics::{Error, ErrorKind, Result};
use nybble_warehouse::{Owed, TableName, Warehouse};
use serde::Deserialize;

use super::agenda::Origin;
use super::drive::Driver;
use super::graph::Graph;
use super::record::VERSION;
use super::report::{self, JobReport};
use super::runner::{Options, Runner};
use super::store::Store;
use crate::pipeline::Pipeline;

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
    pub(crate) fn to_owe(&self, published: &[TableName]) -> Vec<Owed> {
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
    pub(crate) fn forgiven(&self, pipeline: &Pipeline, owed: &[Owed]) -> Vec<u64> {
        // `load` has no file, and knows nothing of jobs.
        let has_file = !pipeline.path.as_os_str().is_empty();
        let is_ours = |table: &String| pipeline.publishes.iter().any(|publish| publish.to.canonical() == *table);
        let is_gone =
            |debt: &Debt| debt.tables.iter().any(is_ours) && self.nodes.iter().all(|node| node.job.id() != debt.job);
        debts(owed).filter(|(_, debt)| has_file && is_gone(debt)).map(|(id, _)| id).collect()
    }

    /// Runs the jobs that are owed, and adds them to `reports`. The caller must not hold the writer's lock.
    pub(crate) async fn run_owed(
        &self,
        pipeline: &Pipeline,
        warehouse: &dyn Warehouse,
        lock_timeout: Duration,
        reports: &mut Vec<JobReport>,
    ) -> Result<()> {
        if self.nodes.is_empty() {
            return Ok(());
        }
        let options = Options { max_parallel: pipeline.max_parallel(), ..Options::default() };
        let runner = Runner { pipeline, graph: self, store: Store::new(warehouse, lock_timeout), options };
        let work = async {
            let (owed, mut driver) = (warehouse.owed().await?, Driver::new(&runner));
            let wake = driver.agenda.wave(Origin::Request, "night");
            let jobs: Vec<_> = (0..self.nodes.len()).filter(|&job| is_owed(self, job, &owed)).collect();
            if jobs.is_empty() {
                return Ok(());
            }
            jobs.into_iter().for_each(|job| driver.wake(job, wake.clone()));
            let finished = driver.drain(|_| {}).await;
            reports.extend(finished.iter().map(|run| JobReport::new(self, run)));
            report::verdict(self, finished)
        };
        work.await.map_err(|failure: Error| {
            Error::new(ErrorKind::AfterCommit, format!("the files are loaded, but {}", failure.to_string()))
                .with_help("see to the cause and run again: nothing loads twice, and the jobs are finished")
        })
    }
}
