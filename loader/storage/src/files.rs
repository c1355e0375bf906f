//! Looking at, opening and removing one file or object.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nybble_codecs::Input;
use nybble_diagnostics::{Error, Result};
use nybble_platform::{FileKind, file_status};

use crate::object::{self, Address};
use crate::{paths, stamp};

/// What is known of a file without reading it.
#[derive(Clone)]
pub struct Status {
    pub kind: FileKind,
    pub size: u64,
    pub modified: SystemTime,
    /// See [`stamp`].
    pub stamp: String,
    /// This very version, if it is an object.
    pub object: Option<Input>,
}

impl From<object::Found> for Status {
    fn from(found: object::Found) -> Self {
        let object::Found { size, modified, stamp, input } = found;
        Self { kind: FileKind::Plain, size, modified, stamp, object: Some(input) }
    }
}

impl Status {
    /// As the stamp, but the same on every machine that has the file mounted.
    pub fn version(&self) -> String {
        let parts = if self.object.is_some() { 4 } else { 2 };
        self.stamp.split('.').take(parts).collect::<Vec<_>>().join(".")
    }

    /// `path` is the one that this is the status of.
    pub fn open(&self, path: &Path) -> Result<Input> {
        self.object.clone().map_or_else(|| Input::open(path), Ok)
    }
}

/// Fails with `NotFound` if there is nothing at `path`.
pub fn status(path: &Path) -> io::Result<Status> {
    if let Some(address) = Address::of(path) {
        return object::head(&address).map(Status::from);
    }
    let file = file_status(path)?;
    Ok(Status { kind: file.kind, size: file.size, modified: file.modified, stamp: stamp::of_file(&file), object: None })
}

/// A store that cannot be reached is an error, and no sign that the object has gone.
pub fn is_file(path: &Path) -> Result<bool> {
    let Some(address) = Address::of(path) else { return Ok(path.is_file()) };
    object::exists(&address).map_err(|error| Error::cannot("read", path, error))
}

/// Those of `paths` that are files. For many objects, one listing of their folder takes the place of a request each.
pub fn existing(mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    const MOST_REQUESTS: usize = 64;
    let objects: Vec<Address> = paths.iter().filter_map(|path| Address::of(path)).collect();
    if objects.len() <= MOST_REQUESTS {
        let if_file = |path: PathBuf| is_file(&path).map(|is_file| is_file.then_some(path)).transpose();
        return paths.into_iter().filter_map(if_file).collect();
    }
    let mut there = HashSet::new();
    for folder in objects.iter().map(Address::parent).collect::<BTreeSet<_>>() {
        let listing = object::list(&folder).map_err(|error| Error::cannot("list", folder.url().as_ref(), error))?;
        there.extend(listing.objects.into_iter().map(|(name, _)| folder.child(&name)));
    }
    paths.retain(|path| Address::of(path).map_or_else(|| path.is_file(), |address| there.contains(&address)));
    Ok(paths)
}

/// A file, an object or a pipe. `-` is standard input.
pub fn open(path: &Path) -> Result<Input> {
    paths::check(path)?;
    match Address::of(path) {
        Some(address) => Ok(object::head(&address).map_err(|error| unreadable(path, &error))?.input),
        None => Input::open(path),
    }
}

/// The error for a file whose [`status`] cannot be had.
pub fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::reading(path.display(), error).in_file(path.display())
}

/// All of a small file.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.copy_to(&mut bytes).map(|()| bytes)
}

/// An object that is not there counts as removed.
pub fn remove(path: &Path) -> io::Result<()> {
    Address::of(path).map_or_else(|| fs::remove_file(path), |address| object::delete(&address))
}

/// Makes a folder durably. An object store needs none.
pub fn create_folder(folder: &Path) -> Result<()> {
    if paths::is_object(folder) { Ok(()) } else { crate::disk::create_folder(folder) }
}

/// Runs `work`, which has parallel iterators. If it deals with objects it gets more threads, as they mostly wait.
pub fn in_parallel<T: Send>(has_objects: bool, work: impl FnOnce() -> T + Send) -> T {
    match has_objects.then(object::waiting_threads).flatten() {
        Some(pool) => pool.install(work),
        None => work(),
    }
}
