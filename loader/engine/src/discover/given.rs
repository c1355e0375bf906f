//! Which source each file of `--reload` and `--mended` is meant for. Sources often share file names, and a file
//! given to the wrong one would take the place of that one's rows.

use std::path::{Path, PathBuf};

use nybble_diagnostics::{Error, Result};
use nybble_storage::archive::second_name;
use nybble_storage::files::is_file;
use nybble_storage::paths::{absolute, canonical};
use nybble_warehouse::LedgerEntry;

use super::choose::InboxFile;
use super::{listing, rejects};
use crate::RunOptions;
use crate::config::{Files, Source};

/// The files that the command line gives to one source.
#[derive(Clone, Default)]
pub(crate) struct Given {
    /// Each with its name in the ledger, if it is in the archive.
    pub(crate) reload: Vec<(PathBuf, Option<String>)>,
    pub(crate) mended: Vec<PathBuf>,
}

/// For each source, its files. `past` holds each source's part of the ledger, and `ever_seen` what was taken back too.
pub(crate) fn share_out(
    sources: &[Source],
    (past, ever_seen): (&[Vec<&LedgerEntry>], &[Vec<&LedgerEntry>]),
    options: &RunOptions,
) -> Result<Vec<Given>> {
    if matches!(sources, [Source { files: Files::Named(_), .. }]) {
        let reload = options.reload.iter().map(|path| (path.clone(), None)).collect();
        return Ok(vec![Given { reload, mended: options.mended.clone() }]);
    }
    let mut given = vec![Given::default(); sources.len()];
    if options.reload.is_empty() && options.mended.is_empty() {
        return Ok(given);
    }
    let listed =
        sources.iter().map(|source| Ok(listing::list(source, |_| false)?.files)).collect::<Result<Vec<_>>>()?;
    let owners = Owners { sources, past, ever_seen, listed };
    for path in &options.reload {
        for at in owners.of_reload(path)? {
            given[at].reload.push((unmistakable(path), owners.name_of_archived(at, path)));
        }
    }
    for path in &options.mended {
        given[owners.of_mended(path)?].mended.push(unmistakable(path));
    }
    Ok(given)
}

/// A bare name means an inbox's file only if there is no such file here.
fn unmistakable(path: &Path) -> PathBuf {
    if path.is_file() { absolute(path) } else { path.to_owned() }
}

pub(crate) fn is_same_file(a: &Path, b: &Path) -> bool {
    a.file_name() == b.file_name() && canonical(a).is_some_and(|a| canonical(b) == Some(a))
}

pub(crate) fn no_source_to_reload(path: &Path) -> Error {
    Error::usage(format!("--reload: no source matches {}, or has loaded its name", path.display()))
}

pub(crate) fn not_rejects(path: &Path) -> Error {
    Error::usage(format!("--mended: {} is not a file of rejects of this pipeline", path.display()))
        .with_help("keep the name that it was given; `nybble history --file` shows it")
}

struct Owners<'a> {
    sources: &'a [Source],
    past: &'a [Vec<&'a LedgerEntry>],
    ever_seen: &'a [Vec<&'a LedgerEntry>],
    listed: Vec<Vec<InboxFile>>,
}

impl Owners<'_> {
    fn those(&self, holds: impl Fn(usize) -> bool) -> Vec<usize> {
        (0..self.sources.len()).filter(|&at| holds(at)).collect()
    }

    fn has_in_inbox(&self, at: usize, path: &Path) -> bool {
        self.listed[at].iter().any(|file| is_same_file(&file.path, path))
    }

    fn has_loaded(&self, at: usize, name: &Path) -> bool {
        self.ever_seen[at].iter().any(|entry| entry.run.is_some() && Path::new(&entry.name) == name)
    }

    /// Its path below a source's archive, if it is there.
    fn archived_as(&self, at: usize, path: &Path) -> Option<PathBuf> {
        let archive = canonical(self.sources[at].archive.as_ref()?)?;
        Some(canonical(path)?.strip_prefix(archive).ok()?.to_owned())
    }

    /// The name under which a source saw a file that is now in its archive.
    fn name_of_archived(&self, at: usize, path: &Path) -> Option<String> {
        let archived = self.archived_as(at, path)?;
        let is_it = |entry: &&&LedgerEntry| {
            archived == Path::new(&entry.name) || archived == Path::new(&second_name(&entry.name, &entry.hash))
        };
        self.ever_seen[at].iter().rfind(is_it).map(|entry| entry.name.clone())
    }

    /// One source, unless the patterns of several match this very file, so that each loads it on any night.
    fn of_reload(&self, path: &Path) -> Result<Vec<usize>> {
        let matching = self.those(|at| self.has_in_inbox(at, path));
        if !matching.is_empty() {
            return Ok(matching);
        }
        let name = Path::new(path.file_name().unwrap_or_default());
        let archiving = self.those(|at| self.archived_as(at, path).is_some());
        let help = "put it in the inbox of the source that it is for, and give --reload its path there";
        let owners = match is_file(path)? {
            true if archiving.is_empty() => self.those(|at| self.has_loaded(at, name)),
            true => self.those(|at| {
                archiving.contains(&at) && (self.name_of_archived(at, path).is_some() || self.has_loaded(at, name))
            }),
            false => self.those(|at| self.listed[at].iter().any(|file| Path::new(&file.name) == path)),
        };
        match owners[..] {
            [] => Err(no_source_to_reload(path)),
            [_] => Ok(owners),
            [a, b, ..] => Err(self.ambiguous("--reload", path, [a, b]).with_help(help)),
        }
    }

    fn of_mended(&self, path: &Path) -> Result<usize> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match self.those(|at| rejects::origin(&name, &self.past[at]).is_some())[..] {
            [] => Err(not_rejects(path)),
            [owner] => Ok(owner),
            [a, b, ..] => {
                let earlier = rejects::origin(&name, &self.past[a]).map_or("", |entry| &entry.source);
                let help = format!("set name = \"{earlier}\" on the source that rejected them, as it was called then");
                Err(self.ambiguous("--mended", path, [a, b]).with_help(help))
            }
        }
    }

    fn ambiguous(&self, flag: &str, path: &Path, owners: [usize; 2]) -> Error {
        let [a, b] = owners.map(|at| &self.sources[at].name);
        Error::usage(format!("{flag}: {} could be for the source {a} or for {b}", path.display()))
    }
}
