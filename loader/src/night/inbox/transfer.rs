//! Signs that a file is still being written, for a source whose sender gives no signal.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::night::choose::Found;

/// A file is still once nothing has been written to it for this long.
const QUIET: Duration = Duration::from_secs(2);

/// What transfer tools and editors put behind the name of a file that they have not finished.
const TEMPORARY_ENDS: [&str; 6] = [".filepart", ".part", ".partial", ".tmp", ".crdownload", "~"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::night) enum Transfer {
    /// It was just written to, and is still if it stays as it is for this much longer.
    Recent(Duration),
    /// This process holds it open for writing.
    Open(u32),
}

impl Transfer {
    pub(super) fn describe(self) -> String {
        match self {
            Self::Recent(_) => "it is still being written".to_owned(),
            Self::Open(process) => format!("process {process} holds it open for writing"),
        }
    }
}

/// What marks a part of `path` as a temporary name, unless a part of `pattern` asks for that very mark.
pub(super) fn temporary_mark(path: &str, pattern: &str) -> Option<&'static str> {
    let has = |text: &str, mark: &str| {
        let ends_with_it = |part: &str| {
            let start = part.len().checked_sub(mark.len());
            start.and_then(|start| part.get(start..)).is_some_and(|end| end.eq_ignore_ascii_case(mark))
        };
        text.split('/').any(|part| ends_with_it(part) || (mark == "~" && part.starts_with(mark)))
    };
    TEMPORARY_ENDS.into_iter().find(|mark| has(path, mark) && !has(pattern, mark))
}

/// When each path was first seen with each stamp. A file from a host whose clock is ahead has no age to go by.
#[derive(Default)]
pub(in crate::night) struct Sightings(Mutex<HashMap<(PathBuf, String), Instant>>);

impl Sightings {
    fn quiet_for(&self, file: &Found) -> Duration {
        let age = file.modified.elapsed().unwrap_or_default();
        let Some(mut sightings) = self.0.lock().ok().filter(|_| age < QUIET) else { return age };
        let first_seen = sightings.entry((file.path.clone(), file.stamp.clone())).or_insert_with(Instant::now);
        age.max(first_seen.elapsed())
    }
}

/// Notes on each of `files` whether it is being written. Only with `watches` does a recent write count.
pub(super) fn detect(files: Vec<&mut Found>, watches: bool, sightings: &Sightings) {
    if files.is_empty() {
        return;
    }
    let writers = open_for_writing(&files.iter().filter_map(|file| real_name(&file.path)).collect());
    for file in files {
        let left = if watches { QUIET.saturating_sub(sightings.quiet_for(file)) } else { Duration::ZERO };
        let metadata = (!writers.is_empty()).then(|| fs::metadata(&file.path).ok()).flatten();
        let writer = metadata.and_then(|metadata| writers.get(&(metadata.dev(), metadata.ino())));
        file.transfer = if left.is_zero() { writer.copied().map(Transfer::Open) } else { Some(Transfer::Recent(left)) };
        file.unready = file.transfer.map(Transfer::describe);
    }
}

fn real_name(path: &Path) -> Option<OsString> {
    let target = path.is_symlink().then(|| path.canonicalize().ok()).flatten();
    Some(target.as_deref().unwrap_or(path).file_name()?.to_owned())
}

/// By device and inode, a process that holds a file of one of these names open for writing. Linux shows a user's own
/// processes, and root all of them. Other names are not followed, as one could lead to a mount that hangs.
fn open_for_writing(names: &HashSet<OsString>) -> HashMap<(u64, u64), u32> {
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
