//! Files and folders.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use crate::{FileKind, FileStatus};

pub fn file_status(path: &Path) -> io::Result<FileStatus> {
    let file = fs::metadata(path)?;
    Ok(FileStatus {
        kind: FileKind::of(&file),
        identity: (file.dev(), file.ino()),
        size: file.len(),
        modified: file.modified()?,
        changed: (file.ctime(), file.ctime_nsec()),
    })
}

pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
    file.write_at(bytes, offset)
}

/// Standard output, without a buffer.
pub fn standard_output() -> io::Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

/// Makes a folder's entries durable.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Keeps other callers out of a folder while the file is open, and until its process ends at the latest.
pub fn lock_folder(folder: &Path) -> Result<File, TryLockError> {
    let handle = File::open(folder).map_err(TryLockError::Error)?;
    handle.try_lock().map(|()| handle)
}
