//! Where copybooks and their members are read from.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::limits;

/// A place that holds copybooks, such as a disk or an object store.
pub trait Library {
    /// A file's first `most` bytes.
    fn read(&self, path: &Path, most: usize) -> io::Result<Vec<u8>>;

    /// Whether there is a file at `path`.
    fn is_file(&self, path: &Path) -> io::Result<bool>;

    /// The paths of the files and folders in a folder, which need not exist.
    fn entries(&self, folder: &Path) -> io::Result<Vec<PathBuf>>;
}

/// The file system, as a [`Library`].
pub struct Disk;

impl Library for Disk {
    fn read(&self, path: &Path, most: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        File::open(path)?.take(most as u64).read_to_end(&mut bytes).map(|_| bytes)
    }

    fn is_file(&self, path: &Path) -> io::Result<bool> {
        Ok(path.is_file())
    }

    fn entries(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let listed = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        Ok(fs::read_dir(listed).into_iter().flatten().flatten().map(|entry| folder.join(entry.file_name())).collect())
    }
}

/// A copybook file's text, or an error if it is past the limit.
pub(super) fn read_text(library: &dyn Library, path: &Path) -> io::Result<String> {
    let bytes = library.read(path, limits::COPYBOOK_SIZE + 1)?;
    if bytes.len() > limits::COPYBOOK_SIZE {
        return Err(io::Error::other(format!("a copybook may be at most {} MiB", limits::COPYBOOK_SIZE >> 20)));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
