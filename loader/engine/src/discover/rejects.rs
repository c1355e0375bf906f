//! Files of rejected records: their names, which lead back to the ledger, and where mended records came from.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::path::Path;

use nybble_diagnostics::{Error, Result};
use nybble_storage::paths::absolute;
use nybble_warehouse::LedgerEntry;

use super::Selection;
use super::choose::{FileAction, InboxFile};
use crate::config::Pipeline;
use crate::report::Unmended;
use crate::state::{StateEntry, StateKey};

const SUFFIX: &str = ".rejects";
/// The end of the name of the file that explains them.
pub(crate) const REASONS: &str = ".rejects.reasons";

/// The name for the rejects of the ledger entry `id`. The hash tells apart the entries of different warehouses.
pub(crate) fn file_name(origin: &str, id: u64, hash: &str) -> String {
    let origin = origin.rsplit('/').next().unwrap_or_default();
    // Most file systems end a name at 255 bytes.
    format!("{}.{id}-{}{SUFFIX}", &origin[..origin.floor_char_boundary(200)], &hash[..hash.len().min(8)])
}

/// The entry whose rejects a file of this name holds. `ledger` is in the order of ids.
pub(crate) fn origin<'l>(name: &str, ledger: &[&'l LedgerEntry]) -> Option<&'l LedgerEntry> {
    let (id, hash) =
        crate::discover::choose::plain_name(name).strip_suffix(SUFFIX)?.rsplit_once('.')?.1.split_once('-')?;
    let entry = ledger[ledger.binary_search_by_key(&id.parse().ok()?, |entry| entry.id).ok()?];
    (entry.rejects > 0 && !hash.is_empty() && entry.hash.starts_with(hash)).then_some(entry)
}

/// The hash of the rejects of the ledger entry `id`, as they were written.
pub(crate) fn state_entry(id: u64, path: &Path) -> Result<StateEntry> {
    let mut hasher = blake3::Hasher::new();
    File::open(path)
        .and_then(|file| hasher.update_reader(file).map(drop))
        .map_err(|why| Error::cannot("read", path, why))?;
    Ok(StateKey::Rejects(id).entry(hasher.finalize().to_hex()))
}

/// Whether this is a file of rejects that is still as it was written.
pub(crate) fn is_unmended(file: &InboxFile, state: &BTreeMap<String, String>) -> bool {
    file.mends.is_some_and(|id| StateKey::Rejects(id).value_in(state) == Some(&file.hash))
}

/// Oldest first within each source, and without those that this run's files mend or supersede.
pub(crate) fn unmended(pipeline: &Pipeline, selection: &Selection) -> Vec<Unmended> {
    let mut all = Vec::new();
    for (at, source) in pipeline.sources.iter().enumerate() {
        let past = &selection.past[at];
        let mut completed: HashSet<u64> = past.iter().filter(|it| it.run.is_some()).filter_map(|it| it.mends).collect();
        for choice in &selection.files[at] {
            if let FileAction::Load { supersedes, .. } = &choice.action {
                completed.extend(supersedes.iter().chain(&choice.file.mends));
            }
        }
        let mut current: HashSet<_> = selection
            .staged(at)
            .filter(|choice| choice.action == FileAction::Restage)
            .map(|choice| &choice.file.hash)
            .collect();
        for entry in
            past.iter().filter(|it| it.rejects > 0 && it.superseded_by.is_none() && !completed.contains(&it.id))
        {
            if source.is_full_snapshot() && !current.remove(&entry.hash) {
                continue;
            }
            let lineage = std::iter::successors(Some(*entry), |entry| selection.entry(at, entry.mends?));
            let name = lineage.last().unwrap_or(entry).name.clone();
            let path = absolute(&source.rejects.join(file_name(&name, entry.id, &entry.hash)));
            let rejects_file = (!source.is_full_snapshot()).then(|| path.display().to_string());
            all.push(Unmended { source: source.name.clone(), name, rejects: entry.rejects, rejects_file });
        }
    }
    all
}
