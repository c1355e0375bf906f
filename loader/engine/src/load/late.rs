//! What a publish must know of a late file to tell whether its place in the order makes a difference.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use nybble_diagnostics::Result;
use nybble_warehouse::{Late, Ledger, Mode, Rows};

use super::stage::DELETE_FLAG;
use crate::RunOptions;
use crate::config::{Publish, Source};
use crate::discover::choose::{Choice, Fate};

/// The mark with a ledger id after which no file has deleted a key of the table.
fn mark_name(publish: &Publish) -> String {
    format!("deletes {}", publish.to.canonical())
}

/// How a file is late for a publish, unless it is on time or that has been allowed.
pub(crate) fn of(
    choice: &Choice,
    source: &Source,
    publish: &Publish,
    ledger: &Ledger,
    options: &RunOptions,
) -> Option<Late> {
    let Fate::Load { later: Some(later), .. } = &choice.fate else { return None };
    let is_allowed = match (publish.mode, &publish.version) {
        (Mode::Upsert | Mode::History, Some(_)) => source.allow_late || options.allow_late || later.is_corrected,
        (Mode::History, None) => false,
        (Mode::Upsert, None) => options.allow_late,
        _ => true,
    };
    let last_delete = ledger.marks.get(&mark_name(publish)).and_then(|id| id.parse::<u64>().ok());
    // An upsert with a version remembers its deletes by itself.
    let forgets_deletes = publish.delete_when.is_some() && (publish.version.is_none() || publish.mode == Mode::History);
    let follows_deletes = forgets_deletes && last_delete.is_none_or(|id| id >= later.first_id);
    (!is_allowed).then(|| Late { newer: later.name.clone(), follows_deletes })
}

/// The mark after publishing `rows`, if it changes. `last_id` is the highest that tonight's files have.
pub(crate) fn mark(
    publish: &Publish,
    rows: &dyn Rows,
    ledger: &Ledger,
    last_id: u64,
) -> Result<Option<(String, String)>> {
    if publish.delete_when.is_none() {
        return Ok(None);
    }
    let name = mark_name(publish);
    for batch in rows.batches() {
        if cast(&batch?[DELETE_FLAG], &DataType::Boolean)?.as_boolean().has_true() {
            return Ok(Some((name, last_id.to_string())));
        }
    }
    let before_tonight = ledger.files.last().map_or(0, |entry| entry.id);
    Ok((!ledger.marks.contains_key(&name)).then(|| (name, before_tonight.to_string())))
}
