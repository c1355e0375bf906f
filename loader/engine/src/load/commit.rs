//! What a run adds to the ledger.

use nybble_diagnostics::{Error, Result};
use nybble_storage::stamp::is_lasting;
use nybble_warehouse::{Commit, Ledger, LedgerEntry, Mode};
use serde::Serialize;

use super::reader::StagedFile;
use crate::config::Source;
use crate::discover::choose::{Choice, FileAction};
use crate::discover::plan::Plan;
use crate::discover::status::status;
use crate::discover::{Selection, changed_layout, extension, rejects};
use crate::report::Detail;

impl Detail {
    pub(crate) fn of(source: &Source, choice: &Choice) -> Self {
        let sequence = source.sequence.as_ref().zip(choice.file.position).map(|(sequence, at)| sequence.show(at));
        Self { reason: Some(status(choice).1.into_owned()), sequence, ..Self::default() }
    }
}

pub(crate) fn stored(value: &impl Serialize) -> Result<serde_json::Value> {
    serde_json::to_value(value).map_err(Error::external)
}

fn stamp(choice: &Choice) -> String {
    let file = &choice.file;
    if file.object.is_some() || is_lasting(file.modified) { file.stamp.clone() } else { String::new() }
}

pub(super) fn entry(id: u64, source: &Source, tables: &[String], choice: &Choice) -> LedgerEntry {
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
pub(crate) fn of_unloaded(plan: &Plan, selection: &Selection) -> Result<Commit> {
    let (mut commit, mut ids) = (Commit::default(), selection.next_id..);
    for (at, source) in plan.pipeline.sources.iter().enumerate() {
        let is_settled = |choice: &&Choice| choice.action.is_done() && !choice.action.is_new();
        let tables = plan.tables_of(at);
        for choice in selection.files[at].iter().filter(is_settled).filter(|choice| choice.file.known.is_none()) {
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
pub(crate) fn add_loaded(
    commit: &mut Commit,
    plan: &Plan,
    staged: &[Vec<StagedFile>],
    ledger: &Ledger,
    run: u64,
) -> Result<()> {
    for (at, source) in plan.pipeline.sources.iter().enumerate() {
        let tables = plan.tables_of(at);
        for file in &staged[at] {
            let FileAction::Load { id, supersedes, .. } = &file.choice.action else { continue };
            let mut entry = entry(*id, source, &tables, file.choice);
            (entry.run, entry.layout) = (Some(run), file.layout.fingerprint.clone());
            (entry.records, entry.rejects) = (file.records, file.rejects);
            commit.files.push((entry, stored(&file.detail)?));
            if let Some(path) = &file.rejects_path {
                commit.state.extend([rejects::state_entry(*id, path)?]);
            }
            commit.superseded.extend(supersedes.iter().map(|old| (*old, *id)));
        }
        if plan.driven_by(at).any(|publish| publish.mode == Mode::Append) {
            let loaded = staged[at].iter().map(|file| file.choice).filter(|choice| choice.action.is_new());
            commit.state.extend(extension::state_entry(source, loaded.map(|choice| &choice.file), &ledger.state));
        }
        let is_used = |layout: &&_| staged[at].iter().any(|file| std::ptr::eq(file.layout, *layout));
        commit.state.extend(source.layouts.iter().filter(is_used).map(changed_layout::state_entry));
    }
    Ok(())
}
