//! Looking at a source's files, so that choosing among them needs no disk. A file that the ledger knows by its
//! name and stamp is not opened.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use hashbrown::HashMap;
use nybble_diagnostics::{Error, Result};
use nybble_storage::files::{in_parallel, status};
use nybble_storage::paths::canonical;
use nybble_warehouse::LedgerEntry;
use rayon::prelude::*;

use super::choose::{InboxFile, Rules};
use super::extension::{self, HEAD_LENGTHS};
use super::given::Given;
use super::listing::{self, Listing};
use super::ready::Readiness;
use super::taken_back::Undone;
use super::{InboxState, peek, rejects, transfer};
use crate::Context;
use crate::config::sequence::Position;
use crate::config::{Delivery, Files, Source};

#[derive(Clone)]
struct Hashed {
    hash: String,
    bytes: u64,
    heads: Vec<String>,
}

/// By path and stamp, so that waiting for one file does not read the others again and again.
#[derive(Default)]
pub(crate) struct Hashes(Mutex<HashMap<(PathBuf, String), Hashed>>);

impl Hashes {
    fn of(&self, file: &InboxFile, source: &Source) -> Result<Hashed> {
        let key = (file.path.clone(), file.stamp.clone());
        if let Some(known) = self.0.lock().ok().and_then(|hashes| hashes.get(&key).cloned()) {
            return Ok(known);
        }
        let lengths = [&HEAD_LENGTHS[..], &[u64::MAX]].concat();
        let mut starts = file.input()?.hash_starts(source.options.compression, &lengths)?;
        let whole = starts.remove(HEAD_LENGTHS.len());
        let heads = starts.into_iter().zip(HEAD_LENGTHS).filter(|(start, length)| start.length == *length);
        let hashed = Hashed { hash: whole.hash, bytes: whole.length, heads: heads.map(|(it, _)| it.hash).collect() };
        if let Ok(mut hashes) = self.0.lock() {
            hashes.insert(key, hashed.clone());
        }
        Ok(hashed)
    }
}

/// Fails if the file is no longer as it was when it was listed.
pub(crate) fn check_unchanged(file: &InboxFile) -> Result<()> {
    // Every read of an object is of the version that was listed.
    if file.piped.is_some() || file.object.is_some() || status(&file.path).is_ok_and(|now| now.stamp == file.stamp) {
        return Ok(());
    }
    Err(Error::refused(format!("{} changed while it was being read", file.path.display()))
        .with_help("run again once it has arrived; a source's `ready` says how to tell"))
}

/// Lists a source's files and learns what choosing needs. The files of `--reload` and `--mended` that turn out
/// to be this source's are added to `claimed`.
pub(crate) fn survey<'o>(
    (source, rules): (&Source, &Rules),
    (ledger, state): (&[&LedgerEntry], &BTreeMap<String, String>),
    (given, undone): (&'o Given, &Undone),
    claimed: &mut HashSet<&'o Path>,
    (inbox, context): (&InboxState, &Context),
) -> Result<Listing> {
    let readiness = Readiness::of(source)?;
    let Listing { mut files, temporary } = listing::list(source, |path| readiness.is_signal(path))?;
    files.retain(|file| !undone.has_rejected(&file.name));
    add_given(&mut files, (ledger, undone), given, claimed)?;
    recognize(source, &mut files, ledger)?;
    hold_unready(source, &mut files, &readiness, inbox)?;

    let hash = |file: &mut InboxFile| {
        context.check()?;
        let hashed = inbox.hashes.of(file, source)?;
        (file.hash, file.bytes, file.heads) = (hashed.hash, hashed.bytes, hashed.heads);
        if file.piped.is_some() {
            file.name = format!("pipe-{}", &file.hash[..12]);
        }
        check_unchanged(file)
    };
    let has_objects = files.iter().any(|file| file.object.is_some());
    let unread = files.par_iter_mut().filter(|file| file.known.is_none() && file.unready.is_none());
    // Collected before they are checked, so that the error is always that of the same file.
    in_parallel(has_objects, || unread.map(hash).collect::<Vec<_>>()).into_iter().collect::<Result<()>>()?;

    // Not in parallel: a header is decoded on the threads that would be waiting for it.
    for file in files.iter_mut().filter(|file| file.known.is_none() && file.mends.is_none()) {
        file.position = match position(source, file, context) {
            Err(_) if file.unready.is_some() => None,
            position => position?,
        };
    }
    if rules.append.is_some() {
        let starts = extension::find(source, ledger, state, &files, context)?;
        files.iter_mut().zip(starts).for_each(|(file, starts)| file.starts_with = starts);
    }
    if rules.append.is_some() || source.delivery == Delivery::All {
        find_duplicates_without_rows(source, &mut files, ledger, context);
    }
    let missing = promised_but_missing(source, &readiness, &files, ledger);
    files.extend(missing);
    Ok(Listing { files, temporary })
}

fn add_given<'o>(
    files: &mut Vec<InboxFile>,
    (ledger, undone): (&[&LedgerEntry], &Undone),
    given: &'o Given,
    claimed: &mut HashSet<&'o Path>,
) -> Result<()> {
    let was_loaded = |name: &str| {
        ledger.iter().copied().chain(undone.entries()).any(|entry| entry.run.is_some() && entry.name == name)
    };
    for (path, archived_name) in &given.reload {
        if let Some(name) = archived_name {
            files.push(InboxFile { name: name.clone(), outside: true, reload: true, ..listing::named(path)? });
            claimed.insert(path);
        } else if let Some(file) = claim(files, path, was_loaded)? {
            file.reload = true;
            claimed.insert(path);
        }
    }
    for path in &given.mended {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if rejects::origin(&name, ledger).is_some() && claim(files, path, |_| true)?.is_some() {
            claimed.insert(path);
        }
    }
    Ok(())
}

/// Fills in what the ledger knows: of a file by its name and stamp, and of rejects by their name.
fn recognize(source: &Source, files: &mut [InboxFile], ledger: &[&LedgerEntry]) -> Result<()> {
    let by_stamp: HashMap<_, _> = ledger.iter().map(|entry| ((&*entry.name, &*entry.stamp), *entry)).collect();
    files.par_iter_mut().try_for_each(|file| {
        if let Some(entry) = by_stamp.get(&(&*file.name, &*file.stamp)).filter(|_| !file.reload) {
            (file.known, file.hash, file.bytes) = (Some(entry.id), entry.hash.clone(), entry.bytes);
            (file.position, file.mends) = (position_of(source, entry), entry.mends);
        } else if let Some(mended) = rejects::origin(&file.name, ledger) {
            if source.is_full_snapshot() {
                let message =
                    format!("{} holds rejects, and cannot be the full snapshot of {}", file.name, source.name);
                return Err(Error::refused(message).with_help("mend the whole file, and send it again"));
            }
            (file.mends, file.position) = (Some(mended.id), position_of(source, mended));
        }
        Ok(())
    })
}

fn hold_unready(source: &Source, files: &mut [InboxFile], readiness: &Readiness, inbox: &InboxState) -> Result<()> {
    let is_delivery = |file: &&mut InboxFile| file.known.is_none() && file.mends.is_none() && file.piped.is_none();
    let mut new: Vec<&mut InboxFile> = files.iter_mut().filter(is_delivery).collect();
    let hold = |file: &mut &mut InboxFile| {
        file.unready = match inbox.later_nights.contains(&file.path) {
            true => Some("it belongs to a later night, and the run has --one-night".to_owned()),
            false => readiness.objection(file)?,
        };
        Ok::<_, Error>(())
    };
    let has_objects = new.iter().any(|file| file.object.is_some());
    in_parallel(has_objects, || new.par_iter_mut().filter(|file| !file.outside).try_for_each(hold))?;
    if !source.ready.is_signalled() {
        new.retain(|file| file.unready.is_none());
        transfer::detect(new, source.ready.min_age.is_none(), &inbox.sightings, &inbox.open_files);
    }
    Ok(())
}

/// Files that hold only a header and a trailer are often alike, and that raises no doubt.
fn find_duplicates_without_rows(source: &Source, files: &mut [InboxFile], ledger: &[&LedgerEntry], context: &Context) {
    let is_compared = |file: &InboxFile| file.bytes > 0 && (file.known.is_none() || source.delivery == Delivery::All);
    let mut copies = HashMap::<String, u32>::new();
    files.iter().filter(|file| is_compared(file)).for_each(|file| *copies.entry_ref(&file.hash).or_default() += 1);
    if source.delivery != Delivery::All {
        for entry in ledger {
            copies.get_mut(&entry.hash).into_iter().for_each(|copies| *copies += 1);
        }
    }
    for file in files.iter_mut().filter(|file| is_compared(file) && copies[&file.hash] > 1) {
        file.has_no_rows = peek::first_row(source, file, context).is_none();
    }
}

/// The listed file that the command line means by `path`. One from elsewhere is added, if its name `belongs`.
fn claim<'f>(
    files: &'f mut Vec<InboxFile>,
    path: &Path,
    belongs: impl Fn(&str) -> bool,
) -> Result<Option<&'f mut InboxFile>> {
    let is_same = |file: &InboxFile| {
        let is_namesake = file.path.file_name() == path.file_name();
        Path::new(&file.name) == path || (is_namesake && canonical(&file.path) == canonical(path))
    };
    if let Some(at) = files.iter().position(is_same) {
        return Ok(files.get_mut(at));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if !belongs(&name) {
        return Ok(None);
    }
    if let Some(namesake) = files.iter().find(|file| file.name == name) {
        let message = format!("{} and {} have the same name", path.display(), namesake.path.display());
        return Err(Error::usage(message).with_help("put the one that is right in the inbox, and name it there"));
    }
    files.push(InboxFile { outside: true, ..listing::named(path)? });
    Ok(files.last_mut())
}

pub(super) fn position_of(source: &Source, entry: &LedgerEntry) -> Option<Position> {
    source.sequence.as_ref().and(entry.sequence).map(|value| Position { value, revision: entry.revision })
}

/// A file's place in its source's sequence. An empty file has no header to give one.
fn position(source: &Source, file: &InboxFile, context: &Context) -> Result<Option<Position>> {
    let Some(sequence) = &source.sequence else { return Ok(None) };
    let unplaced = |why| Error::cannot("find the sequence of", &file.path, why);
    let Some(field) = &sequence.field else {
        let help = "say where it stands with sequence = { kind, pattern, format }, or narrow `files`";
        return sequence.find(&file.name).map(Some).map_err(|why| unplaced(why).with_help(help));
    };
    // The header says which layout applies, so each is tried on it.
    let (mut first_failure, mut misfit) = (None, None);
    for layout in source.layouts.iter().rev() {
        let found = peek::header_field(layout, file, field, context).and_then(|value| {
            value
                .map(|value| sequence.find_in_field(&value).map_err(|why| unplaced(format!("{field}: {why}"))))
                .transpose()
        });
        match found {
            Ok(position) if layout.from > position.map(|at| at.value) && position.is_some() => misfit = position,
            Ok(position) => return Ok(position),
            Err(failure) => _ = first_failure.get_or_insert(failure),
        }
    }
    first_failure.filter(|_| misfit.is_none()).map_or(Ok(misfit), Err)
}

/// The files of this source that a manifest lists, but that are neither here nor in the ledger.
fn promised_but_missing(
    source: &Source,
    readiness: &Readiness,
    files: &[InboxFile],
    ledger: &[&LedgerEntry],
) -> Vec<InboxFile> {
    let (Files::Matching(patterns), Some(_)) = (&source.files, &source.ready.manifest) else { return Vec::new() };
    let have: HashSet<&str> =
        files.iter().map(|file| &*file.name).chain(ledger.iter().map(|entry| &*entry.name)).collect();
    let missing = |name: &str| {
        let path = patterns.iter().find_map(|pattern| {
            let own = name.strip_prefix(&pattern.prefix).filter(|own| pattern.wildcards.matches(own))?;
            Some(pattern.folder.join(own))
        })?;
        let position =
            source.sequence.as_ref().filter(|sequence| sequence.field.is_none()).and_then(|it| it.find(name).ok());
        let unready = Some("a manifest lists it, but it is not here".into());
        (!readiness.is_signal(&path)).then(|| InboxFile {
            unready,
            position,
            ..InboxFile::named(path, name.to_owned())
        })
    };
    readiness.promised().filter(|name| !have.contains(name)).filter_map(missing).collect()
}
