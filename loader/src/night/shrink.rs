//! Noticing that a source which is the whole truth has come much smaller than last time, or with fewer files.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use nybble_diagnostics::{Error, Result};
use nybble_warehouse::{Ledger, LedgerEntry, MaxDelete, Mode, Warehouse};
use serde::{Deserialize, Serialize};

use super::Flags;
use super::commit::Detail;
use super::inbox::Chosen;
use super::plan::Plan;
use super::reader::Staged;
use crate::console::{count, counted};
use crate::pipeline::Delivery;

/// Without `max_shrink`, a source of fewer records may shrink to anything but nothing.
const FEWEST_JUDGED: u64 = 100;

/// One whole truth. An `all` source's last is stored as a mark, since the ledger does not say which files were in it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Size {
    files: u64,
    /// By stage table.
    rows: BTreeMap<String, u64>,
}

impl Size {
    fn of<'d>(files: impl Iterator<Item = &'d Detail>) -> Self {
        let mut size = Self::default();
        for detail in files {
            size.files += 1;
            detail.rows.iter().for_each(|(table, rows)| *size.rows.entry(table.clone()).or_default() += rows);
        }
        size
    }
}

fn mark_name(plan: &Plan, at: usize) -> String {
    let pipeline = plan.pipeline;
    let fed =
        plan.publishes().filter(|(_, feed)| feed.sources.contains(&at)).map(|(publish, _)| publish.to.canonical());
    // Pipelines that share a warehouse may call their sources the same.
    format!("set {} {}", pipeline.sources[at].name, fed.min().unwrap_or_default())
}

fn marked(plan: &Plan, at: usize, ledger: &Ledger) -> Option<Size> {
    let mark = ledger.marks.get(&mark_name(plan, at)).filter(|_| plan.pipeline.sources[at].delivery == Delivery::All);
    serde_json::from_str(mark?).ok()
}

/// The files that the ledger shows to have been in a source's last whole truth.
fn last_loaded<'l>(plan: &Plan, at: usize, chosen: &Chosen<'l>) -> Vec<&'l LedgerEntry> {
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

fn is_left_to_max_delete(plan: &Plan, at: usize, flags: &Flags) -> bool {
    flags.max_delete.is_some() && is_bound_by_max_delete(plan, at)
}

/// What lets one run go on.
fn flags_to_give(plan: &Plan, at: usize) -> &'static str {
    if is_bound_by_max_delete(plan, at) { "--max-shrink 100% or --max-delete 100%" } else { "--max-shrink 100%" }
}

/// Fails if an `all` source has fewer files than last time.
pub(super) fn check_files(plan: &Plan, at: usize, chosen: &Chosen, ledger: &Ledger, flags: &Flags) -> Result<()> {
    let source = &plan.pipeline.sources[at];
    let is_allowed =
        source.expect.min.is_some() || flags.max_shrink.is_some() || is_left_to_max_delete(plan, at, flags);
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

/// For each source that is the whole truth, the size of the last one that was read.
pub(super) struct Sizes<'a> {
    plan: &'a Plan<'a>,
    flags: &'a Flags,
    last: Vec<Size>,
}

impl<'a> Sizes<'a> {
    pub(super) async fn read(
        plan: &'a Plan<'a>,
        chosen: &Chosen<'_>,
        (warehouse, ledger): (&dyn Warehouse, &Ledger),
        flags: &'a Flags,
    ) -> Result<Self> {
        let mut last = Vec::new();
        for (at, source) in plan.pipeline.sources.iter().enumerate() {
            let has_arrivals = chosen.staged(at).any(|choice| choice.file.known.is_none());
            let may_differ = source.delivery == Delivery::All || (source.delivery == Delivery::Latest && has_arrivals);
            let ids: Vec<_> = last_loaded(plan, at, chosen).iter().filter(|_| may_differ).map(|it| it.id).collect();
            last.push(match marked(plan, at, ledger) {
                Some(size) => size,
                None if ids.is_empty() => Size::default(),
                None => {
                    let details = warehouse.details(ids).await?.into_iter();
                    let details: Vec<_> = details.map(|it| Detail::deserialize(it).unwrap_or_default()).collect();
                    Size::of(details.iter())
                }
            });
        }
        Ok(Self { plan, flags, last })
    }

    /// Fails if the `files` of the source `at`, which have just been read, hold too little.
    pub(super) fn judge(&mut self, at: usize, files: &[Staged]) -> Result<()> {
        let source = &self.plan.pipeline.sources[at];
        if !source.is_whole_truth() {
            return Ok(());
        }
        let last = std::mem::replace(&mut self.last[at], Size::of(files.iter().map(|file| &file.detail)));
        let size = &self.last[at];
        let rows_now = |table: &String| match source.tables.iter().any(|own| own.name == *table) {
            true => size.rows.get(table).copied().unwrap_or(0),
            false => size.rows.values().copied().max().unwrap_or(0),
        };
        // The largest table counts, so that a header and a trailer alone are an empty file.
        let pairs = last.rows.iter().map(|(table, before)| (*before, rows_now(table)));
        let Some((before, now)) = pairs.min_by_key(|&(before, now)| (Reverse(before), now)) else { return Ok(()) };
        let lost = before.saturating_sub(now);
        let (is_too_much, bound) = match self.flags.max_shrink.or(source.max_shrink) {
            None if is_left_to_max_delete(self.plan, at, self.flags) => return Ok(()),
            None => (lost > now && (now == 0 || before >= FEWEST_JUDGED), String::new()),
            Some(MaxDelete::Percent(share)) => {
                (lost as f64 * 100.0 > before as f64 * share, format!(", and max_shrink is {share}%"))
            }
            Some(MaxDelete::Rows(rows)) => (lost > rows, format!(", and max_shrink is {rows}")),
        };
        if !is_too_much {
            return Ok(());
        }
        let names: Vec<_> = files.iter().take(3).map(|file| file.choice.file.name.as_str()).collect();
        let names = names.join(", ") + if files.len() > 3 { " and more" } else { "" };
        let message = format!(
            "{} would shrink from {} to {} with {names}{bound}",
            source.name,
            counted(before, "record"),
            count(now)
        );
        Err(Error::refused(message).with_help(format!(
            "check that it is complete; if it is, run once with {}, or raise the source's `max_shrink`, \
             which also raises the default of `max_delete`",
            flags_to_give(self.plan, at)
        )))
    }

    /// The marks for the `all` sources.
    pub(super) fn marks(&self) -> impl Iterator<Item = (String, String)> {
        let sets = self.plan.pipeline.sources.iter().enumerate().filter(|(_, source)| source.delivery == Delivery::All);
        sets.map(|(at, _)| (mark_name(self.plan, at), serde_json::json!(self.last[at]).to_string()))
    }
}
