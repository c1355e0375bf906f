//! Which sources feed a publish, and whether its mode can take their rows.

use std::collections::BTreeSet;

use nybble_diagnostics::{Error, Result};
use nybble_staging::{Repeat, StagedTable};
use nybble_warehouse::Mode;

use crate::config::{Delivery, Pipeline, Publish};

/// The sources behind one publish, as places in the pipeline's list.
pub(crate) struct Feed {
    /// Every source whose rows or values reach it.
    pub(crate) sources: Vec<usize>,
    /// Those whose records it stores. The rest are only looked up.
    pub(crate) drivers: Vec<usize>,
}

impl Feed {
    pub(crate) fn new(pipeline: &Pipeline, publish: &Publish, table: &StagedTable) -> Result<Self> {
        let all = &pipeline.sources;
        let places = |names: &BTreeSet<String>| -> Vec<usize> {
            (0..all.len()).filter(|&at| names.contains(&all[at].name)).collect()
        };
        let incremental = |places: &[usize]| -> Vec<usize> {
            places.iter().copied().filter(|&at| !all[at].is_full_snapshot()).collect()
        };
        let (sources, with_rows) = (places(table.fed_by()), places(table.rows_from()));
        let candidates = [incremental(&with_rows), with_rows, incremental(&sources), sources.clone()];
        let drivers = candidates.into_iter().find(|found| !found.is_empty()).unwrap_or_default();

        let (to, mode, name) = (&publish.to, publish.mode, |at: &usize| &all[*at].name);
        let wrong = |message: String, help: &str| Err(publish.blame(Error::usage(message).with_help(help)));
        let is_full_snapshot = drivers.iter().all(|&at| all[at].is_full_snapshot());
        if !publish.allows_repeats {
            refuse_repeats(pipeline, publish, table, &drivers).map_err(|failure| publish.blame(failure))?;
        }
        match (mode, &drivers[..], incremental(&sources).first()) {
            (Mode::Replace, _, Some(source)) => wrong(
                format!(
                    "{to} is replaced from the incremental source {}, so it would keep only new files",
                    name(source)
                ),
                "if each file is a full snapshot, set delivery = \"latest\" or \"all\"; otherwise append or upsert",
            ),
            (Mode::Append, ..) if publish.allows_repeats => Ok(Self { sources, drivers }),
            (Mode::Append | Mode::History, [a, b, ..], _) if is_full_snapshot || publish.snapshot => wrong(
                format!(
                    "the {mode} to {to} has the sources {} and {}, and either could set its pace",
                    name(a),
                    name(b)
                ),
                "publish from one source's own table, and bring the other in with an UPDATE",
            ),
            (Mode::History, ..) if publish.version.is_some() && (is_full_snapshot || publish.snapshot) => wrong(
                format!("the snapshots of {to} cannot be dated by a `version` column, as a key that is gone has none"),
                "give the source a `sequence` instead",
            ),
            _ => Ok(Self { sources, drivers }),
        }
    }
}

/// Refuses rows that do not come from the run's new files, and so would be stored again by the next run.
fn refuse_repeats(pipeline: &Pipeline, publish: &Publish, table: &StagedTable, drivers: &[usize]) -> Result<()> {
    let drivers: Vec<_> = drivers.iter().map(|&at| &pipeline.sources[at]).collect();
    // A `latest` source that drives a publish is new whenever that is due.
    let is_new = |name: &str| {
        let is_incremental = pipeline.sources.iter().any(|source| source.name == name && !source.is_full_snapshot());
        is_incremental || drivers.iter().any(|source| source.name == name && source.delivery == Delivery::Latest)
    };
    let takes_snapshots = drivers.iter().all(|source| source.is_full_snapshot());
    let matters = |repeat: &Repeat| match publish.mode {
        Mode::Append => true,
        // A history stores no unchanged row twice, but would date a snapshot's rows by the files of another source.
        Mode::History => matches!(repeat, Repeat::Source(_)) && !takes_snapshots,
        _ => false,
    };
    let Some(repeat) = table.repeats(is_new).into_iter().find(matters) else { return Ok(()) };

    let (to, mode) = (&publish.to, publish.mode);
    let when =
        drivers.first().map_or("in every run".to_owned(), |source| format!("with each new file of {}", source.name));
    let again = |rows: String| format!("the {mode} to {to} would get {rows} again {when}");
    let (message, advice) = match repeat {
        Repeat::Source(name) if drivers.iter().any(|source| source.name == name) => (
            format!("{to} would have every file of {name} appended again whenever one is new"),
            "leave `delivery` incremental, or use mode = \"replace\"",
        ),
        Repeat::Source(name) => (
            again(format!("all the rows of {name}")),
            "publish each source to a table of its own, or keep only the rows that match a new one",
        ),
        Repeat::Outside(name) => (
            again(format!("rows of {name}")),
            "give the publish a `key`, or keep only the rows that match a new one or that the target lacks",
        ),
        Repeat::Constants => (
            again("the rows that the SQL spells out".to_owned()),
            "give the publish a `key`, or keep only the rows that the target lacks",
        ),
    };
    Err(Error::usage(message).with_help(format!("{advice}; if they are meant to come again, set repeats = \"allow\"")))
}
