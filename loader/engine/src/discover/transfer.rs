//! Signs that a file is still being written, for a source whose sender gives no signal.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nybble_platform::{OpenFiles, Writer};

use super::choose::InboxFile;

/// A file is still once nothing has been written to it for this long.
const QUIET: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, derive_more::Display)]
pub(crate) enum Transfer {
    /// It was just written to, and is still if it stays as it is for this much longer.
    #[display("it is still being written")]
    Recent(Duration),
    #[display("{} holds it open for writing", _0.process.map_or("a program".into(), |id| format!("process {id}")))]
    Open(Writer),
}

/// When each path was first seen with each stamp. A file from a host whose clock is ahead has no age to go by.
#[derive(Default)]
pub(crate) struct Sightings(Mutex<HashMap<(PathBuf, String), Instant>>);

impl Sightings {
    fn quiet_for(&self, file: &InboxFile) -> Duration {
        let age = file.modified.elapsed().unwrap_or_default();
        let Some(mut sightings) = self.0.lock().ok().filter(|_| age < QUIET) else { return age };
        let first_seen = sightings.entry((file.path.clone(), file.stamp.clone())).or_insert_with(Instant::now);
        age.max(first_seen.elapsed())
    }
}

/// Notes on each of `files` whether it is being written. Only with `watches` does a recent write count.
pub(crate) fn detect(files: Vec<&mut InboxFile>, watches: bool, sightings: &Sightings, open_files: &OpenFiles) {
    // An object appears whole.
    for file in files.into_iter().filter(|file| file.object.is_none()) {
        let left = if watches { QUIET.saturating_sub(sightings.quiet_for(file)) } else { Duration::ZERO };
        file.transfer = if left.is_zero() {
            open_files.writer(&file.path).map(Transfer::Open)
        } else {
            Some(Transfer::Recent(left))
        };
        file.unready = file.transfer.map(|transfer| transfer.to_string());
    }
}
