//! Copybooks and their members, on a disk or in an object store.

use std::io;
use std::path::{Path, PathBuf};

use nybble_codecs::{Copybook, Disk, Library, ReadOptions};
use nybble_diagnostics::Result;

use crate::object::{self, Address};
use crate::paths;

/// The [`Library`] that takes any path or URL.
pub struct Anywhere;

impl Library for Anywhere {
    fn read(&self, path: &Path, most: usize) -> io::Result<Vec<u8>> {
        Address::of(path).map_or_else(|| Disk.read(path, most), |address| object::read_start(&address, most as u64))
    }

    fn is_file(&self, path: &Path) -> io::Result<bool> {
        Address::of(path).map_or_else(|| Disk.is_file(path), |address| object::exists(&address))
    }

    fn entries(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let Some(address) = Address::of(folder) else { return Disk.entries(folder) };
        let listing = object::list(&address)?;
        let names = listing.objects.into_iter().map(|(name, _)| name).chain(listing.folders);
        Ok(names.map(|name| folder.join(name)).collect())
    }
}

/// As [`Copybook::open`], from anywhere.
pub fn open_copybook(path: &Path, options: &ReadOptions) -> Result<Copybook> {
    options.copy_path.iter().chain(&options.ddl).map(PathBuf::as_path).chain([path]).try_for_each(paths::check)?;
    Copybook::open_in(&Anywhere, path, options)
}
