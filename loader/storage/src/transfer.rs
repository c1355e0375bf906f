//! Signs that a file is still being written.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// What transfer tools and editors put behind the name of a file that they have not finished.
const TEMPORARY_ENDS: [&str; 6] = [".filepart", ".part", ".partial", ".tmp", ".crdownload", "~"];

/// What marks a part of `path` as a temporary name, unless a part of `pattern` asks for that very mark.
pub fn temporary_mark(path: &str, pattern: &str) -> Option<&'static str> {
    let has = |text: &str, mark: &str| {
        let ends_with_it = |part: &str| {
            let start = part.len().checked_sub(mark.len());
            start.and_then(|start| part.get(start..)).is_some_and(|end| end.eq_ignore_ascii_case(mark))
        };
        text.split('/').any(|part| ends_with_it(part) || (mark == "~" && part.starts_with(mark)))
    };
    TEMPORARY_ENDS.into_iter().find(|mark| has(path, mark) && !has(pattern, mark))
}

/// The name of the file itself, if `path` is a link.
pub fn real_name(path: &Path) -> Option<OsString> {
    let target = path.is_symlink().then(|| path.canonicalize().ok()).flatten();
    Some(target.as_deref().unwrap_or(path).file_name()?.to_owned())
}

/// By device and inode, a process that holds a file of one of these names open for writing. Linux shows a user's own
/// processes, and root all of them. Other names are not followed, as one could lead to a mount that hangs.
pub fn open_for_writing(names: &HashSet<OsString>) -> HashMap<(u64, u64), u32> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let mut writers = HashMap::new();
    for process in entries(Path::new("/proc")) {
        let id = process.file_name().to_str().and_then(|name| name.parse().ok());
        let Some(id) = id.filter(|id| *id != std::process::id()) else { continue };
        for descriptor in entries(&process.path().join("fd")) {
            let link = descriptor.path();
            let is_named = fs::read_link(&link).is_ok_and(|to| to.file_name().is_some_and(|name| names.contains(name)));
            // A descriptor's link has the owner's write bit if it was opened for writing.
            if is_named && descriptor.metadata().is_ok_and(|link| link.mode() & 0o200 != 0) {
                writers.extend(fs::metadata(&link).map(|file| ((file.dev(), file.ino()), id)));
            }
        }
    }
    writers
}
