//! What a night adds to the ledger. Its JSON is stored for good: add keys, but never rename or reuse one.

use std::collections::BTreeMap;

use nybble_diagnostics::{Error, Result};
use nybble_warehouse::{Commit, Ledger, LedgerEntry, Mode};
use serde::{Deserialize, Serialize};

use super::choose::{Choice, Fate};
use super::inbox::disk::stamp_is_lasting;
use super::inbox::{Chosen, changed_layout, extension};
use super::plan::Plan;
use super::reader::Staged;
use super::rejects;
use super::report::{TableReport, status};
use crate::pipeline::Source;

/// What `history` shows of a run.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Summary {
    pub(super) tables: Vec<TableReport>,
}

/// What is kept about a file beyond that which choosing needs.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Detail {
    /// Why it was loaded, or was not.
    pub(super) reason: Option<String>,
    pub(super) sequence: Option<String>,
    /// By stage table.
    pub(super) rows: BTreeMap<String, u64>,
    pub(super) nulled: u64,
    /// Values that are null because they were invalid in an alternative that no rule chose.
    pub(super) invalid_in_alternatives: u64,
    pub(super) control_totals: BTreeMap<String, String>,
    pub(super) rejects_file: Option<String>,
    /// The number that each rejected record had in the file that it first came in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) rejected_records: Vec<u64>,
}

impl Detail {
    pub(super) fn of(source: &Source, choice: &Choice) -> Self {
        let sequence = source.sequence.as_ref().zip(choice.file.position).map(|(sequence, at)| sequence.show(at));
        Self { reason: Some(status(choice).1.into_owned()), sequence, ..Self::default() }
    }
}

pub(super) fn stored(value: &impl Serialize) -> Result<serde_json::Value> {
    serde_json::to_value(value).map_err(Error::external)
}

fn stamp(choice: &Choice) -> String {
    if stamp_is_lasting(choice.file.modified) { choice.file.stamp.clone() } else { String::new() }
}

fn entry(id: u64, source: &Source, tables: &[String], choice: &Choice) -> LedgerEntry {
    let file = &choice.file;
    LedgerEntry {
        id,
        source: source.name.clone(),
        tables: tables.to_vec(),
        name: file.name.clone(),
        hash: file.hash.clone(),
        bytes: file.bytes,
        stamp: stamp(choice),
        sequence: file.position.map(|position| position.value),
        revision: file.position.map_or(0, |position| position.revision),
        mends: file.mends,
        ..LedgerEntry::default()
    }
}

/// Notes the files that will never load, and the new stamps of known ones, so that neither is read again.
pub(super) fn of_unloaded(plan: &Plan, chosen: &Chosen) -> Result<Commit> {
    let (mut commit, mut ids) = (Commit::default(), chosen.next_id..);
    for (at, source) in plan.pipeline.sources.iter().enumerate() {
        let is_settled = |choice: &&Choice| choice.fate.is_done() && !choice.fate.is_new();
        let tables = plan.tables_of(at);
        for choice in chosen.files[at].iter().filter(is_settled).filter(|choice| choice.file.known.is_none()) {
            match choice.entry {
                Some(id) => commit.restamped.push((id, stamp(choice))),
                None => {
                    let entry = entry(ids.next().unwrap_or_default(), source, &tables, choice);
                    commit.files.push((entry, stored(&Detail::of(source, choice))?));
                }
            }
        }
    }
    Ok(commit)
}

/// Adds the files that run number `run` loads.
pub(super) fn add_loaded(
    commit: &mut Commit,
    plan: &Plan,
    staged: &[Vec<Staged>],
    ledger: &Ledger,
    run: u64,
) -> Result<()> {
    for (at, source) in plan.pipeline.sources.iter().enumerate() {
        let tables = plan.tables_of(at);
        for file in &staged[at] {
            let Fate::Load { id, supersedes, .. } = &file.choice.fate else { continue };
            let mut entry = entry(*id, source, &tables, file.choice);
            (entry.run, entry.layout) = (Some(run), file.layout.fingerprint.clone());
            (entry.records, entry.rejects) = (file.records, file.rejects);
            commit.files.push((entry, stored(&file.detail)?));
            if let Some(path) = &file.rejects_path {
                commit.marks.extend([rejects::mark(*id, path)?]);
            }
            commit.superseded.extend(supersedes.iter().map(|old| (*old, *id)));
        }
        if plan.driven_by(at).any(|publish| publish.mode == Mode::Append) {
            let loaded = staged[at].iter().map(|file| file.choice).filter(|choice| choice.fate.is_new());
            commit.marks.extend(extension::mark(source, loaded.map(|choice| &choice.file), &ledger.marks));
        }
        let is_used = |layout: &&_| staged[at].iter().any(|file| std::ptr::eq(file.layout, *layout));
        commit.marks.extend(source.layouts.iter().filter(is_used).map(changed_layout::mark));
    }
    Ok(())
}
