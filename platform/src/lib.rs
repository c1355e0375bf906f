//! What nybble asks of the operating system. Each item keeps one promise, in one way on Unix and another on Windows.
#![cfg_attr(not(test), warn(unused_crate_dependencies))]

#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

/// As [`std::fs::canonicalize`], but in the form that other programs on Windows understand.
pub use dunce::canonicalize;
pub use system::access::{close_to_others, create_file, create_folder, exposure};
pub use system::files::{file_status, lock_folder, read_at, standard_output, sync_folder};
pub use system::mapping::Mapping;
pub use system::process::ProcessGroup;
pub use system::writers::OpenFiles;

/// What is known of a file without reading it. Links are followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileStatus {
    pub kind: FileKind,
    /// The device, and the file's number on it, which a write in place leaves as they are.
    pub identity: (u64, u64),
    pub size: u64,
    pub modified: SystemTime,
    /// Of the last change to it or its attributes, in seconds and nanoseconds since 1970. Transfers do not set it back.
    pub changed: (i64, i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileKind {
    Plain,
    Folder,
    /// A pipe or a device.
    Other,
}

impl FileKind {
    fn of(metadata: &std::fs::Metadata) -> Self {
        match metadata {
            _ if metadata.is_file() => Self::Plain,
            _ if metadata.is_dir() => Self::Folder,
            _ => Self::Other,
        }
    }
}

/// Who may use a new file or folder.
#[derive(Clone, Copy)]
pub enum Access<'a> {
    /// Its owner alone.
    Owner,
    /// Its owner and those whom the folder is shared with, but never every user.
    Group,
    /// Whoever may use any new file there.
    Default,
    /// Whoever may use this file.
    Like(&'a Path),
}

/// How a file is open to other users.
pub struct Exposure {
    /// Such as `with mode 644`.
    pub how: String,
    /// The command that closes it.
    pub remedy: String,
}

/// A process that holds a file open for writing. Windows does not say which.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Writer {
    pub process: Option<u32>,
}

/// Whether two names that differ only in letter case are two files.
pub const NAMES_HAVE_CASE: bool = cfg!(unix);

/// A path as its user typed it, with `/` between its folders.
pub fn with_slashes(path: &str) -> String {
    path.replace(std::path::MAIN_SEPARATOR, "/")
}

/// Fills `buffer` from `offset`. Threads may share the file.
pub fn read_exact_at(file: &File, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
    while !buffer.is_empty() {
        match read_at(file, buffer, offset) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => (buffer, offset) = (&mut buffer[count..], offset + count as u64),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Writes all of `bytes` at `offset`. Threads may share the file.
pub fn write_all_at(file: &File, mut bytes: &[u8], mut offset: u64) -> io::Result<()> {
    while !bytes.is_empty() {
        match system::files::write_at(file, bytes, offset) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(count) => (bytes, offset) = (&bytes[count..], offset + count as u64),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Sets `flag` at Ctrl-C or a request to end. A second one ends the process at once.
pub fn catch_stop_signals(flag: &Arc<AtomicBool>) {
    for signal in system::process::STOP_SIGNALS {
        // Registering fails only for signals that cannot be caught.
        let _ = signal_hook::flag::register_conditional_default(signal, Arc::clone(flag));
        let _ = signal_hook::flag::register(signal, Arc::clone(flag));
    }
}
