//! Files and folders.

use std::fs::{File, TryLockError};
use std::io;
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::path::Path;
use std::time::UNIX_EPOCH;

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED, ERROR_SHARING_VIOLATION, WIN32_ERROR,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_DELETE_ON_CLOSE,
    FILE_READ_ATTRIBUTES, FILE_TYPE_DISK, FileBasicInfo, GetFileInformationByHandle, GetFileInformationByHandleEx,
    GetFileType,
};

use super::checked;
use crate::{FileKind, FileStatus};

/// Windows counts times in steps of 100 nanoseconds, from 1601.
const STEPS_IN_SECOND: i64 = 10_000_000;
const SECONDS_BEFORE_1970: i64 = 11_644_473_600;

pub(super) fn is_one_of(error: &io::Error, codes: &[WIN32_ERROR]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&code.cast_unsigned()))
}

/// Opens a file or folder with these rights alone, and so whoever else has it open.
pub(super) fn open_for(path: &Path, rights: u32) -> io::Result<File> {
    File::options().access_mode(rights).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

pub fn file_status(path: &Path) -> io::Result<FileStatus> {
    let other = FileStatus { kind: FileKind::Other, identity: (0, 0), size: 0, modified: UNIX_EPOCH, changed: (0, 0) };
    // Opening a pipe would connect to it.
    if crate::with_slashes(&path.to_string_lossy()).to_lowercase().starts_with("//./pipe/") {
        return Ok(other);
    }
    let file = open_for(path, FILE_READ_ATTRIBUTES)?;
    let handle = file.as_raw_handle();
    let (mut place, mut times) = (BY_HANDLE_FILE_INFORMATION::default(), FILE_BASIC_INFO::default());
    // SAFETY: the handle is open, and each call fills the structure that it is given.
    unsafe {
        if GetFileType(handle) != FILE_TYPE_DISK {
            return Ok(other);
        }
        checked(GetFileInformationByHandle(handle, &mut place))?;
        let size = size_of_val(&times) as u32;
        checked(GetFileInformationByHandleEx(handle, FileBasicInfo, (&raw mut times).cast(), size))?;
    }
    let metadata = file.metadata()?;
    let number = u64::from(place.nFileIndexHigh) << 32 | u64::from(place.nFileIndexLow);
    // FAT keeps no time of change.
    let changed = if times.ChangeTime == 0 { times.LastWriteTime } else { times.ChangeTime };
    Ok(FileStatus {
        kind: FileKind::of(&metadata),
        identity: (place.dwVolumeSerialNumber.into(), number),
        size: metadata.len(),
        modified: metadata.modified()?,
        changed: (changed / STEPS_IN_SECOND - SECONDS_BEFORE_1970, changed % STEPS_IN_SECOND * 100),
    })
}

pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.seek_read(buffer, offset)
}

pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
    file.seek_write(bytes, offset)
}

/// Standard output, without a buffer.
pub fn standard_output() -> io::Result<File> {
    Ok(io::stdout().as_handle().try_clone_to_owned()?.into())
}

/// Makes a folder's entries durable.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    let opened = File::options().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(folder);
    match opened.and_then(|folder| folder.sync_all()) {
        // Shares cannot flush a folder, and a user may add to a folder such as C:\ without the right to flush it.
        Err(error) if is_one_of(&error, &[ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED, ERROR_ACCESS_DENIED]) => Ok(()),
        outcome => outcome,
    }
}

/// Keeps other callers out of a folder while the file is open, and until its process ends at the latest.
pub fn lock_folder(folder: &Path) -> Result<File, TryLockError> {
    let mut options = File::options();
    options.write(true).create(true).truncate(false).share_mode(0).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
    options.open(folder.join(".nybble-lock")).map_err(|error| match is_one_of(&error, &[ERROR_SHARING_VIOLATION]) {
        true => TryLockError::WouldBlock,
        false => TryLockError::Error(error),
    })
}
