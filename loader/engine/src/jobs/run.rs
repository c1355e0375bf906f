//! Running every job, or some, once and in order.

use nybble_diagnostics::{Error, Result};

use super::drive::Driver;
use super::graph::Node;
use super::scheduler::Origin;
use super::{JobOptions, Jobs, report};
use crate::Context;
use crate::report::JobReport;

/// The other jobs run when something wakes them, and the load is `nybble run`'s.
fn starts_by_itself(node: &Node) -> bool {
    let waits_for_its_cue = node.job.table().is_none() && !node.after.is_empty() && node.job.schedules.is_empty();
    node.is_declared && !node.is_alarm() && !node.is_load() && !waits_for_its_cue
}

impl Jobs {
    /// The jobs that `only` names, or else all those that start by themselves.
    pub fn select(&self, only: &[String]) -> Result<Vec<usize>> {
        let graph = &self.graph;
        let jobs: Vec<_> = match only {
            [] => (0..graph.nodes.len()).filter(|&job| starts_by_itself(&graph.nodes[job])).collect(),
            names => names.iter().map(|name| graph.find(name)).collect::<Result<_>>()?,
        };
        if jobs.is_empty() {
            return Err(Error::usage(format!("{} has no job to run", self.pipeline.path.display()))
                .with_help("a load, and a job that waits for another's cue, run when --only names them"));
        }
        Ok(jobs)
    }

    /// Runs the [selected](Self::select) jobs once. Gives their runs in the order in which they ended, and the outcome.
    pub async fn run(
        &self,
        (jobs, are_named): (Vec<usize>, bool),
        options: JobOptions,
        context: &Context,
        on_end: impl Fn(&JobReport),
    ) -> (Vec<JobReport>, Result<()>) {
        let runner = self.runner(options, context);
        let mut driver = Driver::new(&runner);
        let wake = driver.scheduler.wave(if are_named { Origin::Only } else { Origin::Request }, "manual");
        jobs.into_iter().for_each(|job| driver.wake(job, wake.clone()));
        let finished = driver.drain(|run| on_end(&JobReport::new(&self.graph, run))).await;
        let reports = finished.iter().map(|run| JobReport::new(&self.graph, run)).collect();
        (reports, report::verdict(&self.graph, finished, context))
    }
}
