//! Moving loaded files out of the inbox. The moves are committed with the run as pending tasks, and may be retried
//! at any point: a file leaves the inbox only once its copy is durable, and no copy ever replaces another file.

mod expiry;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use nybble_codecs::Input;
use nybble_diagnostics::{Error, Result};
use nybble_storage::archive::{link_or_copy, second_name};
use nybble_storage::disk::sync_folder;
use nybble_storage::files::{self, in_parallel};
use nybble_storage::paths::{absolute, canonical, is_object};
use nybble_warehouse::{Commit, PendingTask, Warehouse, Writer};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Context;
use crate::config::{Delivery, Source};
use crate::discover::plan::Plan;
use crate::discover::{Selection, ready};
use crate::report::Report;
use crate::task::{PostCommitTask, Published};

const KIND: &str = "archive";

/// One file to move, as the warehouse stores it.
#[derive(Serialize, Deserialize)]
struct Move {
    source: String,
    tables: Vec<String>,
    from: PathBuf,
    /// Its path below the archive.
    name: String,
    stamp: String,
    hash: String,
    marker: Option<PathBuf>,
}

/// The moves that this pipeline has pending, each with its id and the source whose archive it goes to.
fn pending_moves(plan: &Plan, pending: &[PendingTask]) -> Vec<(u64, usize, Move)> {
    let claims: Vec<_> = (0..plan.pipeline.sources.len()).map(|at| plan.claims(at)).collect();
    let ours = |pending: &PendingTask| {
        let file = Move::deserialize(&pending.detail).ok()?;
        let source = claims.iter().position(|claims| claims(&file.source, &file.tables))?;
        plan.pipeline.sources[source].archive.as_ref().map(|_| (pending.id, source, file))
    };
    pending.iter().filter(|pending| pending.kind == KIND).filter_map(ours).collect()
}

/// The paths and hashes of files that are loaded, and in the inbox only because their move is still pending.
pub(crate) fn leaving(plan: &Plan, pending: &[PendingTask]) -> HashSet<(PathBuf, String)> {
    pending_moves(plan, pending).into_iter().map(|(.., file)| (file.from, file.hash)).collect()
}

pub(crate) struct ArchiveTask<'a> {
    pub(crate) plan: &'a Plan<'a>,
    pub(crate) selection: &'a Selection<'a>,
    pub(crate) leaving: &'a HashSet<(PathBuf, String)>,
    pub(crate) warehouse: &'a dyn Warehouse,
    pub(crate) context: &'a Context,
}

#[async_trait(?Send)]
impl PostCommitTask for ArchiveTask<'_> {
    async fn enqueue(&self, commit: &mut Commit, _published: Option<Published<'_>>) -> Result<()> {
        commit.pending.extend(new_tasks(self.plan, self.selection, self.leaving)?);
        Ok(())
    }

    async fn run(&self, writer: &mut Option<Box<dyn Writer>>, earlier: Result<()>, report: &mut Report) -> Result<()> {
        let Some(writer) = writer else { return earlier };
        let moved = complete(self.plan, self.warehouse, writer.as_mut(), self.context, report).await;
        let expired = expiry::expire(self.plan, self.warehouse, report).await.map_err(|error| {
            Error::new(
                nybble_diagnostics::ErrorKind::AfterCommit,
                format!("the files are loaded, but `keep` failed: {error}"),
            )
        });
        earlier.and(moved).and(expired)
    }
}

/// The moves that this run's commit will leave pending, beside those of the files that are `leaving` already.
fn new_tasks(plan: &Plan, selection: &Selection, leaving: &HashSet<(PathBuf, String)>) -> Result<Vec<PendingTask>> {
    let sources = &plan.pipeline.sources;
    if sources.iter().all(|source| source.archive.is_none()) {
        return Ok(Vec::new());
    }
    // Two sources can match one file, and two files can share a marker.
    let mut needed = HashSet::new();
    for (at, source) in sources.iter().enumerate() {
        let kept = match source.delivery {
            Delivery::Latest => 1,
            Delivery::All if source.archive.is_none() => usize::MAX,
            _ => 0,
        };
        let waiting = selection.files[at].iter().filter(|choice| !choice.action.is_done());
        for path in waiting.chain(selection.staged(at).rev().take(kept)).map(|choice| absolute(&choice.file.path)) {
            needed.extend(ready::marker(&source.ready, &path).into_iter().chain([path]));
        }
    }
    let mut all = Vec::new();
    for (at, source) in sources.iter().enumerate().filter(|(_, source)| source.archive.is_some()) {
        let has_own_marker = source.ready.marker.as_ref().is_some_and(|marker| marker.contains('{'));
        for file in selection.files[at].iter().map(|choice| &choice.file).filter(|file| !file.outside) {
            let from = absolute(&file.path);
            if needed.contains(&from) || leaving.contains(&(from.clone(), file.hash.clone())) {
                continue;
            }
            let marker =
                ready::marker(&source.ready, &from).filter(|marker| has_own_marker && !needed.contains(marker));
            let (name, stamp, hash) = (file.name.clone(), file.stamp.clone(), file.hash.clone());
            let detail =
                Move { source: source.name.clone(), tables: plan.tables_of(at), from, name, stamp, hash, marker };
            let detail = serde_json::to_value(detail).map_err(|error| Error::cannot("archive", &file.path, error))?;
            all.push(PendingTask::new(KIND, detail));
        }
    }
    Ok(all)
}

/// Makes the moves that are pending. One that fails does not stop the others.
pub(crate) async fn complete(
    plan: &Plan<'_>,
    warehouse: &dyn Warehouse,
    writer: &mut dyn Writer,
    context: &Context,
    report: &mut Report,
) -> Result<()> {
    if plan.pipeline.sources.iter().all(|source| source.archive.is_none()) {
        return Ok(());
    }
    let (mut commit, mut failures) = (Commit::default(), Vec::new());
    let pending = warehouse.pending().await.map_err(|error| failures.push(error)).unwrap_or_default();
    let (mut copied, mut folders, mut places) = (Vec::new(), BTreeSet::new(), HashMap::new());
    let (moves, sources) = (pending_moves(plan, &pending), &plan.pipeline.sources);
    let has_objects = moves
        .iter()
        .any(|(_, at, file)| is_object(&file.from) || sources[*at].archive.as_deref().is_some_and(is_object));
    let copies =
        each(has_objects, &moves, |(_, at, file)| context.check().and_then(|()| copy_out(file, &sources[*at])));
    for ((id, _, file), copy) in moves.into_iter().zip(copies) {
        match copy {
            Ok(Some((copy, stamp))) => {
                folders.extend(copy.parent().filter(|_| !is_object(&copy)).map(Path::to_owned));
                places.insert((file.name.clone(), file.hash.clone()), copy);
                copied.push((id, file, stamp));
            }
            Ok(None) => commit.completed.push(id),
            Err(failure) => failures.push(failure),
        }
    }
    if let Err(failure) = folders.iter().try_for_each(|folder| sync_folder(folder)) {
        failures.push(failure);
        copied.clear();
    }
    let removals = each(has_objects, &copied, |(_, file, stamp)| remove(file, stamp));
    for ((id, file, _), removal) in copied.into_iter().zip(removals) {
        match removal {
            Ok(removed) => {
                report.archived += u64::from(removed);
                commit.completed.push(id);
            }
            Err(error) => failures.push(Error::cannot("archive", &file.from, error)),
        }
    }
    if !commit.completed.is_empty() {
        let committed = match with_places(&plan.pipeline.directory, warehouse, &places).await {
            Ok(redetailed) => writer.commit(Commit { redetailed, ..commit }).await,
            Err(error) => Err(error),
        };
        failures.extend(committed.err());
    }
    report.lap("archive");
    let [first, more @ ..] = &failures[..] else { return Ok(()) };
    let others = if more.is_empty() { String::new() } else { format!(" (and {} more)", more.len()) };
    let message = format!("the files are loaded, but archiving failed: {first}{others}");
    Err(Error::new(nybble_diagnostics::ErrorKind::AfterCommit, message)
        .with_help("see to the cause and run again: nothing loads twice, and the archive is finished"))
}

/// Objects are moved several at a time. Files are moved in order, as a link changes the stamp that another move checks.
fn each<T: Sync, R: Send>(has_objects: bool, items: &[T], work: impl Fn(&T) -> R + Sync + Send) -> Vec<R> {
    if has_objects {
        in_parallel(true, || items.par_iter().map(work).collect())
    } else {
        items.iter().map(work).collect()
    }
}

/// The details of the entries of these names and hashes, which now say where their files are.
async fn with_places(
    directory: &Path,
    warehouse: &dyn Warehouse,
    places: &HashMap<(String, String), PathBuf>,
) -> Result<Vec<(u64, serde_json::Value)>> {
    let entries = if places.is_empty() { Vec::new() } else { warehouse.ledger().await?.files };
    let found = entries.into_iter().filter_map(|entry| Some((entry.id, places.get(&(entry.name, entry.hash))?)));
    let (ids, paths): (Vec<_>, Vec<_>) = found.unzip();
    let mut details = warehouse.details(ids.clone()).await?;
    for (detail, path) in details.iter_mut().zip(paths) {
        detail["archived_as"] = path.strip_prefix(directory).unwrap_or(path).display().to_string().into();
    }
    Ok(ids.into_iter().zip(details).collect())
}

/// Puts the file in the archive, and returns the copy's path and the original's stamp.
/// Gives nothing if the loaded file is no longer there.
fn copy_out(file: &Move, source: &Source) -> Result<Option<(PathBuf, String)>> {
    let Some(archive) = &source.archive else { return Ok(None) };
    let unreadable = |error| Error::cannot("archive", &file.from, error);
    let has_content = |input: Input| Ok(input.hash(source.options.compression)?.hash == file.hash);
    let status = match files::status(&file.from) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Ok(status) if status.stamp != file.stamp && !has_content(status.open(&file.from)?)? => return Ok(None),
        status => status.map_err(unreadable)?,
    };
    let wanted = archive.join(&file.name);
    let folder = wanted.parent().unwrap_or(archive);
    files::create_folder(folder)?;
    if file.from.parent().and_then(canonical) == canonical(folder) {
        return Err(Error::cannot("archive", &file.from, "the archive is the folder that it is in"));
    }
    // A symbolic link to the original is no copy of it.
    let is_copy = |path: &Path| match files::open(path).and_then(has_content) {
        Err(error) if is_object(path) => Err(error),
        same => Ok(!path.is_symlink() && same.unwrap_or(false)),
    };
    for copy in [wanted.clone(), archive.join(second_name(&file.name, &file.hash))] {
        match link_or_copy(&file.from, &status, &copy) {
            Ok(stamp) => return Ok(Some((copy, stamp))),
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(Error::cannot("write", &copy, error)),
            Err(_) if is_copy(&copy)? => return Ok(Some((copy, status.stamp))),
            Err(_) => {}
        }
    }
    Err(Error::cannot("archive", &file.from, format!("{} exists, with other content", wanted.display())))
}

/// Removes the original and its marker, unless a new file has just taken its name. Says whether it did.
fn remove(file: &Move, copied_stamp: &str) -> io::Result<bool> {
    let is_unchanged = || match files::status(&file.from) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        status => Ok::<_, io::Error>(status?.stamp == copied_stamp),
    };
    // The marker goes first: left behind, it could vouch for the next file of this name.
    if let Some(marker) = &file.marker
        && is_unchanged()?
        && let Err(error) = files::remove(marker)
        && error.kind() != ErrorKind::NotFound
    {
        return Err(error);
    }
    is_unchanged()?.then(|| files::remove(&file.from)).transpose().map(|removed| removed.is_some())
}
