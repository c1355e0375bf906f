//! One publication's folder of zips.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use nybble_diagnostics::{Error, Result};
use nybble_storage::disk::{create_folder, sync_folder};

use super::manifest::{Manifest, Owner, Unreadable};
use super::names;
use crate::config::replication::Snapshot;

pub(super) fn folder(snapshot: &Snapshot) -> PathBuf {
    snapshot.to.join(names::safe(&snapshot.publication))
}

pub(super) struct Outbox {
    folder: PathBuf,
    /// Every `.zip` in it, by name.
    zips: BTreeMap<String, Result<Manifest, Unreadable>>,
    _lock: Option<File>,
}

/// Where a partition's zip goes, and what is there now.
pub(super) struct Place<'a> {
    pub(super) path: PathBuf,
    found: Option<&'a Result<Manifest, Unreadable>>,
}

impl Place<'_> {
    pub(super) fn manifest(&self) -> Option<&Manifest> {
        self.found?.as_ref().ok()
    }

    pub(super) fn is_damaged(&self) -> bool {
        matches!(self.found, Some(Err(Unreadable::Damaged(_))))
    }

    /// Fails if making the zip would destroy what someone else put there.
    pub(super) fn claim(&self, force: bool) -> Result<()> {
        let path = self.path.display();
        match self.found {
            Some(Err(Unreadable::Foreign(why))) if !force || !is_regular(&self.path) => {
                Err(Error::refused(format!("{path} is in the way, and {why}; move it, or replace it with --force")))
            }
            _ => Ok(()),
        }
    }
}

fn is_regular(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.is_file())
}

impl Outbox {
    /// Reads the folder. Unless this is a dry run, it is created, and locked against another refresh.
    pub(super) fn open(snapshot: &Snapshot, dry_run: bool) -> Result<Self> {
        let folder = folder(snapshot);
        let lock = if dry_run { None } else { lock(&folder)? };
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries.and_then(Iterator::collect),
        };
        let mut zips = BTreeMap::new();
        for entry in entries.map_err(|error| Error::cannot("read", &folder, error))? {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            if name.ends_with(".zip") {
                zips.insert(name, read(&path, &snapshot.publication));
            } else if lock.is_some() && name.starts_with(".nybble-") && name.ends_with(".partial") {
                // A killed run left it. One that cannot be removed does no harm.
                let _ = fs::remove_file(path);
            }
        }
        Ok(Self { folder, zips, _lock: lock })
    }

    fn ours(&self) -> impl Iterator<Item = (&String, &Manifest)> {
        self.zips.iter().filter_map(|(name, found)| Some((name, found.as_ref().ok()?)))
    }

    fn place(&self, name: &str) -> Place<'_> {
        Place { path: self.folder.join(name), found: self.zips.get(name) }
    }

    pub(super) fn places(&self, owners: &[Owner]) -> Vec<Place<'_>> {
        let held = self.ours().map(|(name, manifest)| (manifest.owner.clone(), name.clone())).collect();
        names::assign(owners.iter(), &held).iter().map(|name| self.place(name)).collect()
    }

    /// The zips that nybble made for partitions that are gone.
    pub(super) fn orphans(&self, owners: &[Owner]) -> Vec<(Place<'_>, &Owner)> {
        let owners: HashSet<_> = owners.iter().collect();
        let gone = self.ours().filter(|(_, manifest)| !owners.contains(&manifest.owner));
        gone.map(|(name, manifest)| (self.place(name), &manifest.owner)).collect()
    }

    pub(super) fn withdraw(&self, Place { path, .. }: &Place) -> Result<()> {
        fs::remove_file(path).map_err(|error| Error::cannot("withdraw", path, error))?;
        sync_folder(&self.folder)
    }
}

/// A zip counts as nybble's only under a name that nybble would give it: a copy that someone keeps is theirs.
fn read(path: &Path, publication: &str) -> Result<Manifest, Unreadable> {
    if !is_regular(path) {
        return Err(Unreadable::Foreign("it is not a plain file".into()));
    }
    let (manifest, _) = Manifest::read(path)?;
    let is_its_name = |name: &String| path.file_name().is_some_and(|own| own == name.as_str());
    if manifest.publication.to_lowercase() != publication.to_lowercase() {
        Err(Unreadable::Foreign(format!("it belongs to the publication {}", manifest.publication)))
    } else if !names::candidates(&manifest.owner).iter().any(is_its_name) {
        Err(Unreadable::Foreign(format!("it holds the partition {}", manifest.owner.partition)))
    } else {
        Ok(manifest)
    }
}

/// Gives nothing where a folder cannot be locked, as on NFS.
fn lock(folder: &Path) -> Result<Option<File>> {
    let is_new = !folder.exists();
    create_folder(folder)?;
    if is_new {
        // The zips hold rows. Some shares have no modes to set, and go by their own rules.
        let _ = nybble_platform::close_to_others(folder);
    }
    match nybble_platform::lock_folder(folder) {
        Ok(handle) => Ok(Some(handle)),
        Err(TryLockError::Error(_)) => Ok(None),
        Err(TryLockError::WouldBlock) => {
            Err(Error::refused(format!("another process is refreshing {}", folder.display()))
                .with_help("run again once it has finished"))
        }
    }
}
