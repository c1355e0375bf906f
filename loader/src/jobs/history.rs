//! `jobs history`: the runs, and how fresh each table is.

use std::time::Duration;

use nybble_diagnostics::{Error, Result};
use serde::Serialize;
use serde_json::json;

use super::freshness::Freshness;
use super::record::{Record, Time};
use super::store::{States, Store};
use super::{Site, SiteFlags, archive};
use crate::console::{self, count};

/// List the jobs' runs, and how fresh each table is
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nybble jobs history night.toml
  nybble jobs history night.toml --job sales_by_product --limit 500 --json")]
pub(crate) struct Arguments {
    #[command(flatten)]
    site: SiteFlags,

    /// Show only this job. Repeatable
    #[arg(long, value_name = "JOB")]
    job: Vec<String>,

    /// How many of the latest runs to list
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
}

#[derive(Serialize)]
struct RunLine<'a> {
    job: &'a str,
    #[serde(flatten)]
    run: Record,
}

#[derive(Serialize)]
struct TableLine<'a> {
    job: &'a str,
    table: String,
    /// `fresh`, `stale` or `missing`.
    status: &'static str,
    why: Option<String>,
    rows: Option<u64>,
    refreshed: Option<Time>,
    /// When the oldest of the rows behind it were read.
    as_of: Option<Time>,
    age_seconds: Option<u64>,
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let site = Site::open(&arguments.site).await?;
    let (graph, warehouse) = (&site.graph, site.warehouse.as_ref());
    let jobs: Vec<usize> = match &arguments.job[..] {
        [] => (0..graph.nodes.len()).collect(),
        names => names.iter().map(|name| graph.find(name)).collect::<Result<_>>()?,
    };
    if arguments.site.warehouse.is_some() && !warehouse.exists().await? {
        return Err(Error::refused(format!("there is no warehouse at {}", warehouse.location())));
    }
    let freshness = Freshness::read(graph, warehouse).await?;
    let states = &freshness.states;
    let runs = runs(&site, &jobs, states, arguments.limit).await?;
    let table = |&job: &usize| {
        let node = &graph.nodes[job];
        let built = states.of(node).and_then(|state| state.table.as_ref());
        let why = freshness.staleness(job).map(str::to_owned);
        Some(TableLine {
            job: &node.job.name,
            table: node.job.table()?.name.to_string(),
            status: built.map_or("missing", |_| if why.is_some() { "stale" } else { "fresh" }),
            why,
            rows: built.map(|built| built.rows),
            refreshed: built.map(|built| built.refreshed),
            as_of: built.map(|built| built.as_of),
            age_seconds: built.map(|built| built.as_of.age().as_secs()),
        })
    };
    let tables: Vec<_> = jobs.iter().filter_map(table).collect();
    if arguments.site.json {
        return console::print_json(&json!({ "runs": runs, "tables": tables }));
    }
    let headings = ["started", "job", "trigger", "outcome", ">time", ">rows", "why"];
    console::print(console::table(&headings, runs.iter().map(RunLine::cells)))?;
    if tables.is_empty() {
        return Ok(());
    }
    let headings = ["table", ">rows", "refreshed", ">data's age", "status"];
    console::print(format_args!("\n{}", console::table(&headings, tables.iter().map(TableLine::cells))))
}

/// The latest runs, oldest first.
async fn runs<'a>(site: &'a Site, jobs: &[usize], states: &States, limit: usize) -> Result<Vec<RunLine<'a>>> {
    let (store, mut lines) = (Store::new(site.warehouse.as_ref(), Duration::ZERO), Vec::new());
    let nodes: Vec<_> = jobs.iter().map(|&job| &site.graph.nodes[job]).collect();
    let mut with_older = Vec::new();
    for &node in &nodes {
        let Some(mut state) = states.of(node).cloned() else { continue };
        if state.running.is_some()
            && let Ok(_claim) = store.claim(node, Duration::ZERO).await
        {
            // It may have ended in good order since it was read.
            state = store.state(node).await?;
            state.close_crashed();
        }
        let running = state.running.map(|run| Record { seconds: run.started.age().as_secs_f64(), ..run });
        let held: Vec<_> = state.recent.into_iter().chain(running).collect();
        with_older.extend((held.len() < limit && (held.len() as u64) < state.runs).then(|| node.job.id()));
        lines.extend(held.into_iter().map(|run| RunLine { job: &node.job.name, run }));
    }
    if !with_older.is_empty() {
        for (id, run) in archive::read(store.warehouse, &with_older, limit).await? {
            let node = nodes.iter().find(|node| node.job.id() == id);
            lines.extend(node.map(|node| RunLine { job: &node.job.name, run }));
        }
    }
    lines.sort_by_key(|line| (line.run.started, line.job));
    lines.dedup_by_key(|line| (line.job, line.run.number));
    Ok(lines.split_off(lines.len().saturating_sub(limit)))
}

impl RunLine<'_> {
    fn cells(&self) -> Vec<String> {
        let run = &self.run;
        let retried = (run.attempts > 1).then(|| format!("after {} attempts", run.attempts));
        let why = run.first_line().or(retried).or(run.incremental.then(|| "incremental".into())).unwrap_or_default();
        let (started, rows) = (run.started.to_string(), run.rows.map(count).unwrap_or_default());
        vec![started, self.job.to_owned(), run.trigger.clone(), run.outcome.to_string(), run.duration(), rows, why]
    }
}

impl TableLine<'_> {
    fn cells(&self) -> Vec<String> {
        vec![
            self.table.clone(),
            self.rows.map(count).unwrap_or_default(),
            self.refreshed.map(|time| time.to_string()).unwrap_or_default(),
            self.as_of.map(Time::shown_age).unwrap_or_default(),
            self.why.as_ref().map_or(self.status.to_owned(), |why| format!("{}: {why}", self.status)),
        ]
    }
}
