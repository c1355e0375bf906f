//! Files that went on growing in the archive. A writer on another host cannot be seen, and follows its file there.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use nybble_codecs::Input;
use nybble_diagnostics::{Error, Result};
use nybble_storage::archive::second_name;
use nybble_storage::stamp::{changed_in, size_in};
use nybble_warehouse::LedgerEntry;
use rayon::prelude::*;

use super::choose::{Choice, FileAction};
use crate::config::{Delivery, Source};

/// The files of a source's last run are looked at, and those that arrived within this time.
const RECENT: Duration = Duration::from_secs(7 * 86_400);

/// Fails if a recently archived file is longer than what was loaded of it, unless this run's files make up for that.
pub(crate) fn check(source: &Source, past: &[&LedgerEntry], this_run: &[Choice]) -> Result<()> {
    let may_grow =
        |archive: &&PathBuf| source.delivery == Delivery::Incremental && !nybble_storage::paths::is_object(archive);
    let Some(archive) = source.archive.as_ref().filter(may_grow) else {
        return Ok(());
    };
    let last_run = past.iter().rev().find_map(|entry| entry.run);
    let is_recent = |entry: &LedgerEntry| {
        entry.run == last_run
            || changed_in(&entry.stamp).is_some_and(|time| time.elapsed().unwrap_or_default() < RECENT)
    };
    // A file that was reloaded from the archive stays under the name that it had there.
    let earlier: HashMap<_, _> = past.iter().filter_map(|entry| Some((entry.superseded_by?, &entry.hash))).collect();
    let longer = |entry: &LedgerEntry| -> Option<PathBuf> {
        let hashes = [Some(&entry.hash), earlier.get(&entry.id).copied()].into_iter().flatten();
        let names = hashes.map(|hash| second_name(&entry.name, hash)).chain([entry.name.clone()]);
        let (size, path) =
            names.map(|name| archive.join(name)).find_map(|path| Some((fs::metadata(&path).ok()?.len(), path)))?;
        (size > size_in(&entry.stamp).unwrap_or(entry.bytes)).then_some(path)
    };
    // A skipped duplicate counts too: the start of one day's file may be the whole of another's.
    let standing = past.par_iter().filter(|entry| entry.superseded_by.is_none() && is_recent(entry));
    let suspects: Vec<_> = standing.filter_map(|entry| Some((*entry, longer(entry)?))).collect();
    for (entry, path) in suspects {
        let hashes = Input::open(&path)?.hash_starts(source.options.compression, &[entry.bytes, u64::MAX])?;
        let [start, whole] = &hashes[..] else { continue };
        let makes_up = |choice: &Choice| match &choice.action {
            FileAction::Load { supersedes, .. } => supersedes.contains(&entry.id) || choice.file.hash == whole.hash,
            _ => false,
        };
        let is_loaded = past.iter().any(|other| other.run.is_some() && other.hash == whole.hash);
        if start.hash == entry.hash && whole.length > entry.bytes && !is_loaded && !this_run.iter().any(makes_up) {
            let (name, path) = (&entry.name, path.display());
            let message = format!(
                "{name} has grown since it was archived: {path} has {} bytes, and only {} were there to load",
                whole.length, entry.bytes
            );
            return Err(Error::refused(message).with_help(format!(
                "once it is whole, run with --reload {path}; a source's `ready` says how to tell when a file is whole"
            )));
        }
    }
    Ok(())
}
