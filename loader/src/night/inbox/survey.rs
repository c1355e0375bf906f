//! Looking at a source's files, so that choosing among them needs no disk. A file that the ledger knows by its
//! name and stamp is not opened.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use hashbrown::HashMap;
use nybble_warehouse::LedgerEntry;
use rayon::prelude::*;

use super::disk::{cannot, stamp};
use super::given::Given;
use super::listing;
use super::ready::Readiness;
use crate::failure::{Failure, Result};
use crate::interrupt;
use crate::night::choose::{Found, plain_name};
use crate::night::{reader, rejects};
use crate::pipeline::sequence::Position;
use crate::pipeline::{Files, Source};

/// Hashes and lengths by path and stamp, so that waiting for one file does not read the others again and again.
#[derive(Default)]
pub(crate) struct Hashes(Mutex<HashMap<(PathBuf, String), (String, u64)>>);

impl Hashes {
    fn of(&self, file: &Found, source: &Source) -> Result<(String, u64)> {
        let key = (file.path.clone(), file.stamp.clone());
        if let Some(known) = self.0.lock().ok().and_then(|hashes| hashes.get(&key).cloned()) {
            return Ok(known);
        }
        let content = file.input()?.hash(source.options.compression)?;
        let content = (content.hash, content.length);
        self.0.lock().into_iter().for_each(|mut hashes| _ = hashes.insert(key.clone(), content.clone()));
        Ok(content)
    }
}

/// Fails if the file is no longer as it was when it was listed.
pub(crate) fn check_unchanged(file: &Found) -> Result<()> {
    if file.piped.is_some() || fs::metadata(&file.path).is_ok_and(|metadata| stamp(&metadata) == file.stamp) {
        return Ok(());
    }
    Err(Failure::failed(format!("{} changed while it was being read", file.path.display()))
        .help("run again once it has arrived; a source's `ready` says how to tell"))
}

/// Lists a source's files and learns what choosing needs. The files of `--reload` and `--mended` that turn out
/// to be this source's are added to `claimed`.
pub(crate) fn survey<'o>(
    source: &Source,
    ledger: &[&LedgerEntry],
    options: &'o Given,
    claimed: &mut HashSet<&'o Path>,
    hashes: &Hashes,
) -> Result<Vec<Found>> {
    let readiness = Readiness::of(source)?;
    let mut files = listing::list(source, |path| readiness.is_signal(path))?;
    let by_stamp: HashMap<_, _> = ledger.iter().map(|entry| ((&*entry.name, &*entry.stamp), *entry)).collect();
    let loaded = ledger.iter().filter(|entry| entry.run.is_some());
    let by_name: HashMap<_, _> = loaded.map(|entry| (&*entry.name, *entry)).collect();

    for path in &options.reload {
        if claim(&mut files, path, |name| by_name.contains_key(name))?.map(|file| file.reload = true).is_some() {
            claimed.insert(path);
        }
    }
    for path in &options.mended {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if rejects::origin(&name, ledger).is_some() && claim(&mut files, path, |_| true)?.is_some() {
            claimed.insert(path);
        }
    }

    let unknown = files.iter().filter(|file| file.reload || !by_stamp.contains_key(&(&*file.name, &*file.stamp)));
    let mut namesakes: HashMap<_, _> = unknown.map(|file| (plain_name(&file.name).to_owned(), Vec::new())).collect();
    for entry in ledger.iter().filter(|entry| entry.run.is_some() && entry.superseded_by.is_none()) {
        namesakes.get_mut(plain_name(&entry.name)).into_iter().for_each(|entries| entries.push(*entry));
    }
    let look = |file: &mut Found| {
        interrupt::check()?;
        if let Some(entry) = by_stamp.get(&(&*file.name, &*file.stamp)).filter(|_| !file.reload) {
            (file.known, file.hash, file.bytes) = (Some(entry.id), entry.hash.clone(), entry.bytes);
            (file.position, file.mends) = (position_of(source, entry), entry.mends);
            return Ok(());
        }
        if let Some(mended) = rejects::origin(&file.name, ledger) {
            if source.is_whole_truth() {
                let message = format!("{} holds rejects, and cannot be the whole truth of {}", file.name, source.name);
                return Err(Failure::failed(message).help("mend the whole file, and send it again"));
            }
            (file.mends, file.position) = (Some(mended.id), position_of(source, mended));
        } else if !file.outside {
            file.unready = readiness.objection(file)?;
        }
        if file.unready.is_some() {
            return Ok(());
        }
        (file.hash, file.bytes) = hashes.of(file, source)?;
        if file.piped.is_some() {
            file.name = format!("pipe-{}", &file.hash[..12]);
        }
        file.extends = extended(source, file, namesakes.get(plain_name(&file.name)).map_or(&[], Vec::as_slice))?;
        check_unchanged(file)
    };
    let outcomes: Vec<Result<()>> = files.par_iter_mut().map(look).collect();
    outcomes.into_iter().collect::<Result<()>>()?;

    // Not in parallel: a header is decoded on the threads that would be waiting for it.
    for file in files.iter_mut().filter(|file| file.known.is_none() && file.mends.is_none()) {
        file.position = match position(source, file) {
            Err(_) if file.unready.is_some() => None,
            position => position?,
        };
    }
    let missing = promised_but_missing(source, &readiness, &files, ledger);
    files.extend(missing);
    Ok(files)
}

/// The longest of `namesakes` whose whole content `file` starts with.
fn extended(source: &Source, file: &Found, namesakes: &[&LedgerEntry]) -> Result<Option<u64>> {
    let mut shorter: Vec<_> = namesakes.iter().filter(|earlier| (1..file.bytes).contains(&earlier.bytes)).collect();
    if shorter.is_empty() {
        return Ok(None);
    }
    shorter.sort_by_key(|earlier| earlier.bytes);
    let lengths: Vec<_> = shorter.iter().map(|earlier| earlier.bytes).collect();
    let starts = file.input()?.hash_starts(source.options.compression, &lengths)?;
    Ok(shorter.iter().zip(starts).rfind(|(earlier, start)| earlier.hash == start.hash).map(|(earlier, _)| earlier.id))
}

/// The listed file that the command line means by `path`. One from elsewhere is added, if its name `belongs`.
fn claim<'f>(files: &'f mut Vec<Found>, path: &Path, belongs: impl Fn(&str) -> bool) -> Result<Option<&'f mut Found>> {
    let is_same = |file: &Found| {
        let is_namesake = file.path.file_name() == path.file_name();
        Path::new(&file.name) == path || (is_namesake && file.path.canonicalize().ok() == path.canonicalize().ok())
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
        return Err(Failure::usage(message).help("put the one that is right in the inbox, and name it there"));
    }
    files.push(Found { outside: true, ..listing::named(path)? });
    Ok(files.last_mut())
}

fn position_of(source: &Source, entry: &LedgerEntry) -> Option<Position> {
    source.sequence.as_ref().and(entry.sequence).map(|value| Position { value, revision: entry.revision })
}

/// A file's place in its source's sequence. An empty file has no header to give one.
fn position(source: &Source, file: &Found) -> Result<Option<Position>> {
    let Some(sequence) = &source.sequence else { return Ok(None) };
    let unplaced = |why| cannot("find the sequence of", &file.path, why);
    let Some(field) = &sequence.field else {
        let help = "say where it stands with sequence = { kind, pattern, format }, or narrow `files`";
        return sequence.find(&file.name).map(Some).map_err(|why| unplaced(why).help(help));
    };
    // The header says which layout applies, so each is tried on it.
    let (mut first_failure, mut misfit) = (None, None);
    for layout in source.layouts.iter().rev() {
        let found = reader::header_field(layout, file, field).and_then(|value| {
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
    files: &[Found],
    ledger: &[&LedgerEntry],
) -> Vec<Found> {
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
        (!readiness.is_signal(&path)).then(|| Found { unready, position, ..Found::named(path, name.to_owned()) })
    };
    readiness.promised().filter(|name| !have.contains(name)).filter_map(missing).collect()
}
