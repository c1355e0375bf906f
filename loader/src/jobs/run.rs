//! `jobs run`: every job, or some, once and in order.

use std::num::NonZeroU16;

use nybble_diagnostics::{Error, Result};
use serde_json::json;

use super::agenda::Origin;
use super::drive::Driver;
use super::graph::Node;
use super::report::{self, JobReport};
use super::runner::{Finished, Options, Runner};
use super::store::Store;
use super::{Site, SiteFlags};
use crate::night::LockTimeout;
use crate::{console, interrupt};

/// Run the jobs once, each after those that it needs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nybble jobs run night.toml
  nybble jobs run night.toml --only sales_by_product --json")]
pub(crate) struct Arguments {
    #[command(flatten)]
    site: SiteFlags,

    /// Run only this job, with the copies that it needs and the jobs that follow its failure. Repeatable
    #[arg(long, value_name = "JOB")]
    only: Vec<String>,

    /// Make incremental jobs read everything, which catches deletes
    #[arg(long)]
    full: bool,

    /// This once, let a job replace a table that no job wrote
    #[arg(long)]
    overwrite: bool,

    #[command(flatten)]
    limits: Limits,
}

/// The flags that `run` and `serve` share.
#[derive(clap::Args)]
pub(super) struct Limits {
    /// How many jobs may run at once [default: the pipeline's, else 1]
    #[arg(long, value_name = "N")]
    max_parallel: Option<NonZeroU16>,

    #[command(flatten)]
    lock: LockTimeout,
}

impl Limits {
    pub(super) fn runner<'a>(&self, site: &'a Site, flags: &SiteFlags) -> Runner<'a> {
        let max_parallel = self.max_parallel.map_or(site.pipeline.max_parallel(), |most| most.get().into());
        Runner {
            pipeline: &site.pipeline,
            graph: &site.graph,
            store: Store::new(site.warehouse.as_ref(), self.lock.lock_timeout),
            options: Options { max_parallel, warehouse: flags.warehouse.clone(), ..Options::default() },
        }
    }
}

/// The other jobs run when something wakes them, and the load is `nybble run`'s.
fn starts_by_itself(node: &Node) -> bool {
    let waits_for_its_cue = node.job.table().is_none() && !node.after.is_empty() && node.job.schedules.is_empty();
    node.is_declared && !node.is_alarm() && !node.is_load() && !waits_for_its_cue
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let site = Site::open(&arguments.site).await?;
    let (graph, mut runner) = (&site.graph, arguments.limits.runner(&site, &arguments.site));
    (runner.options.full, runner.options.overwrite) = (arguments.full, arguments.overwrite);
    let (origin, jobs): (_, Vec<_>) = match &arguments.only[..] {
        [] => (Origin::Request, (0..graph.nodes.len()).filter(|&job| starts_by_itself(&graph.nodes[job])).collect()),
        names => (Origin::Only, names.iter().map(|name| graph.find(name)).collect::<Result<_>>()?),
    };
    if jobs.is_empty() {
        return Err(Error::usage(format!("{} has no job to run", site.pipeline.path.display()))
            .with_help("a load, and a job that waits for another's cue, run when --only names them"));
    }
    interrupt::watch();
    let mut driver = Driver::new(&runner);
    let wake = driver.agenda.wave(origin, "manual");
    jobs.into_iter().for_each(|job| driver.wake(job, wake.clone()));
    let say = |finished: &Finished| console::say(JobReport::new(graph, finished).line());
    let finished = driver.drain(say).await;

    let reports: Vec<_> = finished.iter().map(|run| JobReport::new(graph, run)).collect();
    let verdict = report::verdict(graph, finished);
    if !arguments.site.json {
        JobReport::table(&reports).into_iter().for_each(|table| console::say(format_args!("\n{table}")));
        return verdict;
    }
    let failure = verdict.as_ref().err();
    let printed = console::print_json(&json!({
        "outcome": if failure.is_some() { "failed" } else { "succeeded" },
        "exit_code": failure.map_or(0, |failure| failure.kind().exit_code()),
        "error": failure.map(|failure| failure.message()),
        "warehouse": site.warehouse.location(),
        "jobs": reports,
    }));
    verdict.and(printed)
}
