//! The jobs' runs, and how fresh each table is.

use std::time::Duration;

use nybble_diagnostics::{Error, Result};
use serde::Serialize;

use super::freshness::Freshness;
use super::store::{States, Store};
use super::{Jobs, archive};
use crate::Context;
use crate::report::{Record, Time};

#[derive(Serialize)]
pub struct RunLine<'a> {
    pub job: &'a str,
    #[serde(flatten)]
    pub run: Record,
}

#[derive(Serialize)]
pub struct TableLine<'a> {
    pub job: &'a str,
    pub table: String,
    /// `fresh`, `stale` or `missing`.
    pub status: &'static str,
    pub why: Option<String>,
    pub rows: Option<u64>,
    pub refreshed: Option<Time>,
    /// When the oldest of the rows behind it were read.
    pub as_of: Option<Time>,
    pub age_seconds: Option<u64>,
}

#[derive(Serialize)]
pub struct History<'a> {
    pub runs: Vec<RunLine<'a>>,
    pub tables: Vec<TableLine<'a>>,
}

impl Jobs {
    /// The last `limit` runs of the jobs that `only` names, or else of all.
    pub async fn history(&self, only: &[String], limit: usize) -> Result<History<'_>> {
        let (graph, warehouse) = (&self.graph, self.warehouse.as_ref());
        let jobs: Vec<usize> = match only {
            [] => (0..graph.nodes.len()).collect(),
            names => names.iter().map(|name| graph.find(name)).collect::<Result<_>>()?,
        };
        if self.named_warehouse.is_some() && !warehouse.exists().await? {
            return Err(Error::refused(format!("there is no warehouse at {}", warehouse.location())));
        }
        let freshness = Freshness::read(graph, warehouse).await?;
        let states = &freshness.states;
        let runs = runs(self, &jobs, states, limit).await?;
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
        Ok(History { runs, tables })
    }
}

/// The latest runs, oldest first.
async fn runs<'a>(site: &'a Jobs, jobs: &[usize], states: &States, limit: usize) -> Result<Vec<RunLine<'a>>> {
    let context = Context::default();
    let store = Store::new(site.warehouse.as_ref(), Duration::ZERO, &context);
    let mut lines = Vec::new();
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
