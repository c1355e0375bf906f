//! What runs came to.

use nybble_diagnostics::{ErrorKind, Result};

use super::graph::Graph;
use super::runner::Finished;
use crate::Context;
use crate::format::count;
use crate::report::{JobOutcome, JobReport};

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
}

/// Fails with the first failure, unless every run succeeded and none is left undone.
pub(super) fn verdict(graph: &Graph, finished: Vec<Finished>, context: &Context) -> Result<()> {
    let with = |outcome| finished.iter().filter(|run| run.record.outcome == outcome).count() as u64;
    let (more, skipped) = (with(JobOutcome::Failed).saturating_sub(1), with(JobOutcome::Skipped));
    let is_in_doubt =
        finished.iter().flat_map(|run| &run.failure).any(|failure| failure.kind() == ErrorKind::UnknownCommit);
    context.check().map_err(|error| error.with_message("the jobs were interrupted"))?;
    let Some((job, failure)) = finished.into_iter().find_map(|run| Some((run.job, run.failure?))) else {
        return Ok(());
    };
    let others = [(more, "more failed"), (skipped, "skipped")].into_iter().filter(|(number, _)| *number > 0);
    let others: Vec<_> = others.map(|(number, what)| format!("{} {what}", count(number))).collect();
    let others = if others.is_empty() { String::new() } else { format!(" ({})", others.join(", ")) };
    let kind = if is_in_doubt { ErrorKind::UnknownCommit } else { ErrorKind::External };
    Err(failure.with_kind(kind).about(format_args!("the job {} failed{others}", graph.nodes[job].job.name)))
}
