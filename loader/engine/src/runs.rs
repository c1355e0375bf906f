//! Committed runs: what the ledger says of the earlier ones, and what it is to say of this one.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use nybble_diagnostics::{Error, Result};
use nybble_storage::paths::absolute;
use nybble_warehouse::{Commit, Ledger, Run, TableName, Warehouse};
use serde::Deserialize;

use crate::config::values::parse_table;
use crate::report::{Audit, RunKind, Summary, TableReport, UndoNotes};
use crate::state::StateKey;
use crate::{Pipeline, RunOptions, connect};

pub(crate) const REKEY_COMMAND: &str = "maintain --rekey";

pub(crate) struct PastRun {
    pub(crate) id: u64,
    pub(crate) started: DateTime<Utc>,
    pub(crate) finished: DateTime<Utc>,
    pub(crate) command: String,
    pub(crate) summary: Summary,
}

/// Oldest first.
pub(crate) async fn read(warehouse: &dyn Warehouse) -> Result<Vec<PastRun>> {
    let parse = |Run { id, started, finished, command, summary }| {
        let mut summary = Summary::deserialize(summary).unwrap_or_default();
        summary.kind = summary.kind.or((command == REKEY_COMMAND).then_some(RunKind::Rekey));
        PastRun { id, started, finished, command, summary }
    };
    Ok(warehouse.runs().await?.into_iter().map(parse).collect())
}

impl PastRun {
    pub(crate) fn written(&self) -> impl Iterator<Item = &TableReport> {
        self.summary.tables.iter().filter(|table| !table.skipped)
    }

    pub(crate) fn written_names(&self) -> impl Iterator<Item = TableName> {
        self.written().filter_map(|table| parse_table(&table.table).ok())
    }

    pub(crate) fn report_of(&self, table: &TableName) -> Option<&TableReport> {
        let name = table.canonical();
        self.written().find(|report| report.table.to_lowercase() == name)
    }
}

/// The runs whose changes a table must lose, to be as it was before the run `first`. An erasure stays.
pub(crate) fn to_revert(runs: &[PastRun], ledger: &Ledger, table: &TableName, first: u64) -> Result<Vec<u64>> {
    let later = runs.iter().filter(|run| run.id >= first && run.summary.kind != Some(RunKind::Erase));
    // Release 0.1.0 did not say which tables it rekeyed.
    let may_have_written = |run: &&PastRun| run.report_of(table).is_some() || run.summary.tables.is_empty();
    if let Some(run) = later.clone().filter(may_have_written).find(|run| run.summary.kind == Some(RunKind::Rekey)) {
        return Err(Error::refused(format!("run {} has moved {table} to a new key since", run.id)));
    }
    // Going back past an undo would restore what it took back from before `first`.
    let is_void = |run: &&PastRun| run.summary.kind == Some(RunKind::Undo) || ledger.undone.contains_key(&run.id);
    Ok(later.filter(|run| run.report_of(table).is_some()).skip_while(is_void).map(|run| run.id).collect())
}

/// The values that the state had before the first of these runs, where they have changed it.
pub(crate) fn state_before<'r>(runs: impl DoubleEndedIterator<Item = &'r PastRun>) -> BTreeMap<String, Option<String>> {
    runs.rev().filter_map(|run| run.summary.undo.as_ref()).flat_map(|notes| notes.state_before.clone()).collect()
}

impl Audit {
    pub(crate) fn of(pipeline: &Pipeline, options: &RunOptions) -> Self {
        Self {
            os_user: whoami::username().ok().or_else(|| std::env::var("USER").ok()),
            host: whoami::hostname().ok(),
            version: Some(env!("CARGO_PKG_VERSION").to_owned()),
            flags: options.flags(),
            pipeline: pipeline.hash.as_ref().map(|_| absolute(&pipeline.path).display().to_string()),
            pipeline_hash: pipeline.hash.clone(),
        }
    }
}

impl UndoNotes {
    /// `state` is as it was before `commit`.
    pub(crate) fn of(commit: &Commit, state: &BTreeMap<String, String>, obstacle: Option<String>) -> Self {
        let changed =
            commit.state.iter().filter(|(name, value)| StateKey::follows_rows(name) && state.get(*name) != Some(value));
        let state_before = changed.map(|(name, _)| (name.clone(), state.get(name).cloned())).collect();
        Self { state_before, looked_up: Vec::new(), obstacle }
    }
}

/// A run that ends now.
pub(crate) fn record(id: u64, started: DateTime<Utc>, command: &str, summary: &Summary) -> Result<Run> {
    Ok(Run { id, started, finished: Utc::now(), command: command.to_owned(), summary: serde_json::to_value(summary)? })
}

/// When a load or a script last wrote each table that the pipeline's runs write.
pub async fn last_published(pipeline: &Pipeline, warehouse: Option<&str>) -> Result<BTreeMap<String, DateTime<Utc>>> {
    let warehouse = connect::open_for(pipeline, warehouse)?;
    let (undone, own_path) = (warehouse.ledger().await?.undone, Audit::of(pipeline, &RunOptions::default()).pipeline);
    let mut times = BTreeMap::new();
    for run in
        read(warehouse.as_ref()).await?.iter().filter(|run| run.summary.kind.is_none() && !undone.contains_key(&run.id))
    {
        let is_own = |table: &TableName| {
            run.summary.audit.pipeline == own_path || pipeline.publishes.iter().any(|it| it.to == *table)
        };
        times.extend(run.written_names().filter(is_own).map(|table| (table.canonical(), run.finished)));
    }
    Ok(times)
}
