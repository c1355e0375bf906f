//! Which sources feed a publish, and whether its mode can take their rows.

use std::collections::BTreeSet;

use nybble_staging::StagedTable;
use nybble_warehouse::Mode;

use crate::failure::{Failure, Result};
use crate::pipeline::{Delivery, Pipeline, Publish};

/// The sources behind one publish, as places in the pipeline's list.
pub(super) struct Feed {
    /// Every source whose rows or values reach it.
    pub(super) sources: Vec<usize>,
    /// Those whose records it stores. The rest are only looked up.
    pub(super) drivers: Vec<usize>,
}

impl Feed {
    pub(super) fn new(pipeline: &Pipeline, publish: &Publish, table: &StagedTable) -> Result<Self> {
        let all = &pipeline.sources;
        let places = |names: &BTreeSet<String>| -> Vec<usize> {
            (0..all.len()).filter(|&at| names.contains(&all[at].name)).collect()
        };
        let incremental = |places: &[usize]| -> Vec<usize> {
            places.iter().copied().filter(|&at| !all[at].is_whole_truth()).collect()
        };
        let (sources, with_rows) = (places(table.fed_by()), places(table.rows_from()));
        let candidates = [incremental(&with_rows), with_rows, incremental(&sources), sources.clone()];
        let drivers = candidates.into_iter().find(|found| !found.is_empty()).unwrap_or_default();

        let (to, mode, name) = (&publish.to, publish.mode, |at: &usize| &all[*at].name);
        let wrong = |message: String, help: &str| Err(publish.blame(Failure::usage(message).help(help)));
        let whole_truth = drivers.iter().all(|&at| all[at].is_whole_truth());
        let mut branches = table.branches().map(places);
        let restaged = branches.find(|branch| incremental(branch).is_empty()).and_then(|it| it.first().copied());
        if let (Mode::Append | Mode::History, Some(other), false) = (mode, restaged, whole_truth) {
            let (own, other) = (name(&drivers[0]), name(&other));
            return wrong(
                format!("the {mode} to {to} would get all the rows of {other} again with each new file of {own}"),
                "publish each to a table of its own, or make both sources incremental",
            );
        }
        match (mode, &drivers[..], incremental(&sources).first()) {
            (Mode::Replace, _, Some(source)) => wrong(
                format!(
                    "{to} is replaced from the incremental source {}, so it would keep only new files",
                    name(source)
                ),
                "if each file is the whole truth, set delivery = \"latest\" or \"all\"; otherwise append or upsert",
            ),
            (Mode::Append, [source], _) if all[*source].delivery == Delivery::All => wrong(
                format!("{to} would have every file of {} appended again whenever one is new", name(source)),
                "leave `delivery` incremental, or use mode = \"replace\"",
            ),
            (Mode::Append | Mode::History, [a, b, ..], _) if whole_truth || publish.snapshot => wrong(
                format!(
                    "the {mode} to {to} has the sources {} and {}, and either could set its pace",
                    name(a),
                    name(b)
                ),
                "publish from one source's own table, and bring the other in with an UPDATE",
            ),
            (Mode::History, ..) if publish.version.is_some() && (whole_truth || publish.snapshot) => wrong(
                format!("the snapshots of {to} cannot be dated by a `version` column, as a key that is gone has none"),
                "give the source a `sequence` instead",
            ),
            _ => Ok(Self { sources, drivers }),
        }
    }
}
