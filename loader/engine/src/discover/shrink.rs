//! Noticing that a source which is the whole truth has come with fewer files than last time.

use std::collections::BTreeMap;

use nybble_diagnostics::{Error, Result};
use nybble_warehouse::{Ledger, LedgerEntry, Mode};
use serde::{Deserialize, Serialize};

use super::Chosen;
use super::plan::Plan;
use crate::RunOptions;
use crate::config::Delivery;
use crate::format::counted;

/// One whole truth. An `all` source's last is stored as a mark, since the ledger does not say which files were in it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Size {
    pub(crate) files: u64,
    /// By stage table.
    pub(crate) rows: BTreeMap<String, u64>,
}

pub(crate) fn mark_name(plan: &Plan, at: usize) -> String {
    let pipeline = plan.pipeline;
    let fed =
        plan.publishes().filter(|(_, feed)| feed.sources.contains(&at)).map(|(publish, _)| publish.to.canonical());
    // Pipelines that share a warehouse may call their sources the same.
    format!("set {} {}", pipeline.sources[at].name, fed.min().unwrap_or_default())
}

pub(crate) fn marked(plan: &Plan, at: usize, ledger: &Ledger) -> Option<Size> {
    let mark = ledger.marks.get(&mark_name(plan, at)).filter(|_| plan.pipeline.sources[at].delivery == Delivery::All);
    serde_json::from_str(mark?).ok()
}

/// The files that the ledger shows to have been in a source's last whole truth.
pub(crate) fn last_loaded<'l>(plan: &Plan, at: usize, chosen: &Chosen<'l>) -> Vec<&'l LedgerEntry> {
    let loaded = chosen.past[at].iter().rev().copied().filter(|entry| entry.run.is_some());
    let last_run = loaded.clone().next().and_then(|entry| entry.run);
    let most = if plan.pipeline.sources[at].delivery == Delivery::Latest { 1 } else { usize::MAX };
    loaded.take_while(|entry| entry.run == last_run).take(most).collect()
}

/// Whether `max_delete` bounds all that a source feeds, so that `--max-delete` speaks for it.
fn is_bound_by_max_delete(plan: &Plan, at: usize) -> bool {
    let mut fed = plan.publishes().enumerate().filter(|(_, (_, feed))| feed.sources.contains(&at)).peekable();
    fed.peek().is_some()
        && fed.all(|(place, (publish, feed))| {
            feed.drivers.contains(&at) && (publish.mode == Mode::Replace || plan.takes_snapshots(place))
        })
}

pub(crate) fn is_left_to_max_delete(plan: &Plan, at: usize, options: &RunOptions) -> bool {
    options.max_delete.is_some() && is_bound_by_max_delete(plan, at)
}

/// What lets one run go on.
pub(crate) fn flags_to_give(plan: &Plan, at: usize) -> &'static str {
    if is_bound_by_max_delete(plan, at) { "--max-shrink 100% or --max-delete 100%" } else { "--max-shrink 100%" }
}

/// Fails if an `all` source has fewer files than last time.
pub(crate) fn check_files(
    plan: &Plan,
    at: usize,
    chosen: &Chosen,
    ledger: &Ledger,
    options: &RunOptions,
) -> Result<()> {
    let source = &plan.pipeline.sources[at];
    let is_allowed =
        source.expect.min.is_some() || options.max_shrink.is_some() || is_left_to_max_delete(plan, at, options);
    if source.delivery != Delivery::All || is_allowed {
        return Ok(());
    }
    let now = chosen.staged(at).count() as u64;
    let before = marked(plan, at, ledger).map_or_else(|| last_loaded(plan, at, chosen).len() as u64, |size| size.files);
    if now >= before {
        return Ok(());
    }
    let message = format!("{} has {}, and last time the whole set had {before}", source.name, counted(now, "file"));
    Err(Error::refused(message).with_help(format!(
        "run again once the rest are here, or wait for them with --wait; if these are all, run once with {}, \
         or allow it with expect = {{ min = {now} }}",
        flags_to_give(plan, at)
    )))
}
