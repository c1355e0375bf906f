//! A source's `keep`: removing archived files, and rejects that have been mended, once they are old enough.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use chrono::Utc;
use nybble_diagnostics::{Doing, Result};
use nybble_storage::{RejectsFile, files};
use nybble_warehouse::{LedgerEntry, Warehouse};

use crate::discover::archived::archived_names;
use crate::discover::plan::Plan;
use crate::discover::rejects;
use crate::report::Report;

/// It removes only files that the ledger knows, by their content.
pub(super) async fn expire(plan: &Plan<'_>, warehouse: &dyn Warehouse, report: &mut Report) -> Result<()> {
    let sources = &plan.pipeline.sources;
    if sources.iter().all(|source| source.keep.is_none()) {
        return Ok(());
    }
    let (runs, ledger, now) = (warehouse.runs().await?, warehouse.ledger().await?, Utc::now());
    let ages: HashMap<_, _> =
        runs.iter().map(|run| (run.id, (now - run.finished).to_std().unwrap_or_default())).collect();
    let mut all: Vec<_> = ledger.all_entries().collect();
    all.sort_by_key(|entry| entry.id);
    let mends: HashMap<u64, u64> =
        ledger.files.iter().filter(|it| it.run.is_some()).filter_map(|it| Some((it.mends?, it.id))).collect();
    for (at, source, keep) in sources.iter().enumerate().filter_map(|(at, source)| Some((at, source, source.keep?))) {
        // A file that was only noted is no younger than the next one that was loaded.
        let last_old =
            all.iter().rfind(|entry| entry.run.and_then(|run| ages.get(&run)).is_some_and(|age| *age >= keep));
        let is_old = |id: u64| last_old.is_some_and(|last| id <= last.id);
        let claims = plan.claims(at);
        let own: Vec<&LedgerEntry> = all.iter().copied().filter(|entry| claims(&entry.source, &entry.tables)).collect();
        let (old, recent): (Vec<&LedgerEntry>, Vec<_>) = own.iter().partition(|entry| is_old(entry.id));
        let mut expired: HashSet<_> = old.iter().map(|entry| &entry.hash).collect();
        expired.retain(|hash| recent.iter().all(|entry| entry.hash != **hash));

        let in_archive =
            |entry: &&LedgerEntry| archived_names(entry).filter_map(|name| Some(source.archive.as_ref()?.join(name)));
        let mut due = Vec::new();
        let names: HashSet<PathBuf> = old.iter().flat_map(in_archive).collect();
        for path in files::existing(names.into_iter().collect())? {
            due.extend(expired.contains(&files::open(&path)?.hash(source.options.compression)?.hash).then_some(path));
        }
        for entry in own.iter().filter(|it| {
            it.rejects > 0 && mends.get(&it.id).or(it.superseded_by.as_ref()).is_some_and(|id| is_old(*id))
        }) {
            let lineage =
                std::iter::successors(Some(*entry), |entry| own.iter().copied().find(|it| Some(it.id) == entry.mends));
            let path =
                source.rejects.join(rejects::file_name(&lineage.last().unwrap_or(entry).name, entry.id, &entry.hash));
            due.extend([RejectsFile::reasons_path(&path), path].into_iter().filter(|path| path.is_file()));
        }
        for path in due {
            files::remove(&path).doing("remove", &path)?;
            report.expired += 1;
        }
    }
    Ok(())
}
