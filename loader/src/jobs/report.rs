//! What runs came to, for people and for `--json`.

use std::time::Duration;

use nybble_diagnostics::{Error, ErrorKind, Result};
use serde::Serialize;

use super::graph::Graph;
use super::record::{Outcome, Record};
use super::runner::Finished;
use crate::console::{self, count, counted};
use crate::interrupt;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct JobReport {
    pub(crate) name: String,
    /// The jobs that it waits for.
    pub(crate) depends_on: Vec<String>,
    /// The warehouse tables that it reads and no job writes.
    pub(crate) reads: Vec<String>,
    #[serde(flatten)]
    pub(crate) run: Record,
}

impl JobReport {
    pub(super) fn new(graph: &Graph, finished: &Finished) -> Self {
        let node = &graph.nodes[finished.job];
        Self {
            name: node.job.name.clone(),
            depends_on: graph.names(&node.predecessors()),
            reads: node.reads.iter().map(ToString::to_string).collect(),
            run: finished.record.clone(),
        }
    }

    /// One line, for a log.
    pub(super) fn line(&self) -> String {
        let Record { outcome, trigger, rows, .. } = &self.run;
        let detail = rows.map(|rows| counted(rows, "row")).or_else(|| self.run.first_line());
        let time = if *outcome == Outcome::Skipped { String::new() } else { format!(" in {}", self.run.duration()) };
        format!(
            "{} {outcome}{time} ({trigger}){}",
            self.name,
            detail.map(|text| format!(": {text}")).unwrap_or_default()
        )
    }

    pub(crate) fn table(reports: &[Self]) -> Option<String> {
        let row = |Self { name, run, .. }: &Self| {
            let figures = [run.rows, run.inserted, run.updated, run.deleted].map(|n| n.map(count).unwrap_or_default());
            let why = run.first_line().unwrap_or_else(|| run.trigger.clone());
            [name.clone(), run.outcome.to_string()].into_iter().chain(figures).chain([run.duration(), why]).collect()
        };
        let headings = ["job", "outcome", ">rows", ">inserted", ">updated", ">deleted", ">time", "why"];
        (!reports.is_empty()).then(|| console::table(&headings, reports.iter().map(row)))
    }
}

impl Record {
    pub(super) fn duration(&self) -> String {
        match self.outcome {
            Outcome::Skipped | Outcome::Crashed => String::new(),
            _ => console::seconds(Duration::try_from_secs_f64(self.seconds).unwrap_or_default()),
        }
    }

    pub(super) fn first_line(&self) -> Option<String> {
        self.error.as_ref()?.lines().next().map(console::printable)
    }
}

/// Fails with the first failure, unless every run succeeded and none is left undone.
pub(super) fn verdict(graph: &Graph, finished: Vec<Finished>) -> Result<()> {
    let with = |outcome| finished.iter().filter(|run| run.record.outcome == outcome).count() as u64;
    let (more, skipped) = (with(Outcome::Failed).saturating_sub(1), with(Outcome::Skipped));
    let is_in_doubt =
        finished.iter().flat_map(|run| &run.failure).any(|failure| failure.kind() == ErrorKind::UnknownCommit);
    interrupt::check().map_err(|_| Error::refused("the jobs were interrupted"))?;
    let Some((job, failure)) = finished.into_iter().find_map(|run| Some((run.job, run.failure?))) else {
        return Ok(());
    };
    let others = [(more, "more failed"), (skipped, "skipped")].into_iter().filter(|(number, _)| *number > 0);
    let others: Vec<_> = others.map(|(number, what)| format!("{} {what}", count(number))).collect();
    let others = if others.is_empty() { String::new() } else { format!(" ({})", others.join(", ")) };
    let kind = if is_in_doubt { ErrorKind::UnknownCommit } else { ErrorKind::External };
    Err(failure.with_kind(kind).about(format_args!("the job {} failed{others}", graph.nodes[job].job.name)))
}
