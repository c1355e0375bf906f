//! Finding the files that earlier runs loaded, in the inbox or the archive. Only their content proves them.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use nybble_diagnostics::Result;
use nybble_platform::FileKind;
use nybble_storage::archive::second_name;
use nybble_storage::paths::is_object;
use nybble_storage::{Pattern, files};
use nybble_warehouse::{Ledger, LedgerEntry};

use super::choose::{COMPRESSED, Choice, InboxFile, plain_name};
use super::listing;
use crate::config::{Files, Source};

/// Each name that a file may have been archived under, and then compressed.
pub(crate) fn archived_names(entry: &LedgerEntry) -> impl Iterator<Item = String> + use<> {
    let names = [second_name(&entry.name, &entry.hash), plain_name(&entry.name).to_owned(), entry.name.clone()];
    names.into_iter().flat_map(|name| COMPRESSED.map(|end| format!("{name}.{end}")).into_iter().chain([name]))
}

/// Where one source's files may be.
pub(super) struct Finder<'a> {
    source: &'a Source,
    /// By hash, as are the others.
    inbox: HashMap<&'a str, &'a InboxFile>,
    /// A duplicate that was skipped will do as well as the file that was loaded.
    entries: HashMap<&'a str, Vec<&'a LedgerEntry>>,
}

impl<'a> Finder<'a> {
    pub(super) fn new(source: &'a Source, inbox: &'a [Choice], past: &[&'a LedgerEntry]) -> Self {
        let mut entries = HashMap::<_, Vec<_>>::new();
        past.iter().for_each(|entry| entries.entry(entry.hash.as_str()).or_default().push(*entry));
        Self { source, inbox: inbox.iter().map(|it| (it.file.hash.as_str(), &it.file)).collect(), entries }
    }

    pub(super) fn find(&self, hash: &str) -> Result<Option<InboxFile>> {
        if let Some(&file) = self.inbox.get(hash) {
            return Ok(Some(file.clone()));
        }
        self.find_put_away(hash)
    }

    /// In the archive, or for mended rejects where they were written.
    pub(super) fn find_put_away(&self, hash: &str) -> Result<Option<InboxFile>> {
        for entry in self.entries.get(hash).into_iter().flatten() {
            let folders = self.source.archive.iter().chain(entry.mends.map(|_| &self.source.rejects));
            let paths = folders.flat_map(|folder| archived_names(entry).map(|name| folder.join(name)));
            for path in paths {
                let Some(file) = files::is_file(&path)?.then(|| listing::named(&path)).transpose()? else { continue };
                if file.input()?.hash(self.source.options.compression)?.hash == hash {
                    return Ok(Some(file));
                }
            }
        }
        Ok(None)
    }

    /// A file in the archive that the source's `files` would match, and that no entry of `ledger` accounts for.
    pub(super) fn stranger(&self, ledger: &Ledger) -> Result<Option<PathBuf>> {
        let (Files::Matching(patterns), Some(archive)) = (&self.source.files, &self.source.archive) else {
            return Ok(None);
        };
        let known: HashSet<String> = ledger.all_entries().flat_map(archived_names).collect();
        for Pattern { wildcards, prefix, .. } in
            patterns.iter().filter(|it| is_object(archive) || archive.join(&it.prefix).is_dir())
        {
            let there = Pattern { folder: archive.join(prefix), wildcards: wildcards.clone(), prefix: prefix.clone() };
            for found in there.matches()?.into_iter().filter(|found| !known.contains(&found.name)) {
                // Reading a pipe would wait for ever.
                let Some(status) = found.status().ok().filter(|status| status.kind == FileKind::Plain) else {
                    continue;
                };
                let hash = status.open(&found.path)?.hash(self.source.options.compression)?.hash;
                if !self.inbox.contains_key(hash.as_str()) && ledger.all_entries().all(|entry| entry.hash != hash) {
                    return Ok(Some(found.path));
                }
            }
        }
        Ok(None)
    }
}
