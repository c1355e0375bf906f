//! Which files a source's patterns match, and the names by which the ledger knows them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nybble_codecs::Input;
use nybble_diagnostics::{Error, Result};
use nybble_platform::FileKind;
use nybble_storage::Match;
use nybble_storage::files::{self, Status};
use nybble_storage::paths::{absolute, is_object};
use nybble_storage::transfer::temporary_mark;
use rayon::prelude::*;

use super::choose::InboxFile;
use crate::config::{Files, Source};

pub(crate) struct Listing {
    /// In no order, and not yet opened.
    pub(crate) files: Vec<InboxFile>,
    /// The temporary names that were left out.
    pub(crate) temporary: BTreeSet<String>,
}

pub(crate) fn list(source: &Source, is_signal: impl Fn(&Path) -> bool) -> Result<Listing> {
    let patterns = match &source.files {
        Files::Matching(patterns) => patterns,
        Files::Named(inputs) => {
            refuse_temporary(inputs, source.ready.is_atomic)?;
            return Ok(Listing { files: given(inputs)?, temporary: BTreeSet::new() });
        }
    };
    let (mut paths, mut temporary) = (Vec::new(), Vec::new());
    for pattern in patterns {
        for entry in pattern.matches()? {
            if pattern.is_temporary(&entry.name) { temporary.push(entry) } else { paths.push(entry) }
        }
    }
    let is_set_aside = |path: &Path, name: &str| {
        let holds_it = |folder: &PathBuf| name.contains('/') && absolute(path).starts_with(absolute(folder));
        source.archive.iter().chain([&source.rejects]).any(holds_it)
            || name.ends_with(crate::discover::rejects::REASONS)
    };
    let mut unique = HashSet::new();
    paths.retain(|Match { path, name, .. }| {
        !is_signal(path) && !is_set_aside(path, name) && (patterns.len() == 1 || unique.insert(path.clone()))
    });
    let look = |entry: Match| match entry.status() {
        Ok(status) if status.kind == FileKind::Folder => None,
        // It has gone since it was listed, as a transfer's temporary name does. A broken link has not.
        Err(error) if error.kind() == ErrorKind::NotFound && !entry.path.is_symlink() => None,
        status => Some(found(entry.path, entry.name, status)),
    };
    temporary
        .retain(|Match { path, name, .. }| !is_signal(path) && !is_set_aside(path, name) && !unique.contains(path));
    let files = paths.into_par_iter().filter_map(look).collect::<Result<_>>()?;
    Ok(Listing { files, temporary: temporary.into_iter().map(|entry| entry.name).collect() })
}

/// A shell's wildcards match temporary names too. Where all the files have one, they may be meant.
fn refuse_temporary(inputs: &[(PathBuf, Input)], are_whole: bool) -> Result<()> {
    let mark = |path: &Path| temporary_mark(&path.file_name()?.to_string_lossy(), "");
    let is_meant = |(path, _): &(PathBuf, Input)| mark(path).is_some_and(|mark| are_whole || mark == ".tmp");
    match inputs.iter().find(|(path, _)| mark(path).is_some()) {
        Some((path, _)) if !inputs.iter().all(is_meant) => {
            Err(Error::cannot("load", path, "it has the name of a transfer that has not finished")
                .with_help("leave it out; if it is whole, rename it, or load it alone with --ready atomic"))
        }
        _ => Ok(()),
    }
}

/// The files of `load`. Those that share a name are known by their paths.
fn given(inputs: &[(PathBuf, Input)]) -> Result<Vec<InboxFile>> {
    let mut uses = HashMap::<_, u32>::new();
    inputs.iter().for_each(|(path, _)| *uses.entry(path.file_name()).or_default() += 1);
    let look = |(path, input): &(PathBuf, Input)| match path {
        // `/dev/stdin` is a plain file when input is redirected, but that name says nothing of it.
        _ if path == Path::new("-")
            || path.starts_with("/dev") && !path.starts_with("/dev/shm")
            || !(is_object(path) || path.is_file()) =>
        {
            let (size, modified) = (input.size().unwrap_or_default(), SystemTime::now());
            Ok(InboxFile {
                size,
                modified,
                piped: Some(input.clone()),
                ..InboxFile::named(path.clone(), String::new())
            })
        }
        _ if uses[&path.file_name()] > 1 => Ok(InboxFile { name: path.display().to_string(), ..named(path)? }),
        _ => named(path),
    };
    files::in_parallel(inputs.iter().any(|(path, _)| is_object(path)), || inputs.par_iter().map(look).collect())
}

/// A file that the command line names.
pub(crate) fn named(path: &Path) -> Result<InboxFile> {
    found(path.to_owned(), path.file_name().unwrap_or_default().to_string_lossy().into_owned(), files::status(path))
}

fn found(path: PathBuf, name: String, status: std::io::Result<Status>) -> Result<InboxFile> {
    let Status { kind, size, modified, stamp, object } = status.map_err(|error| Error::cannot("read", &path, error))?;
    match kind {
        FileKind::Plain => Ok(InboxFile { size, stamp, modified, object, ..InboxFile::named(path, name) }),
        FileKind::Folder => Err(Error::cannot("read", &path, "it is a folder")),
        FileKind::Other => Err(Error::cannot("read", &path, "it is not a plain file")),
    }
}
