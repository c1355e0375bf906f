//! A stamp tells one version of a file from another without reading it. Ledgers store stamps, so their form is fixed:
//! five numbers in hex, for the size, the time of modification, the time of change in two parts, and the identity.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nybble_platform::FileStatus;
use xxhash_rust::xxh3::xxh3_64;

/// What any write to a file, or its replacement, changes. Unlike the time of modification, the time of change
/// cannot be set back, so a transfer that keeps dates does not pass for the old file.
pub(crate) fn of_file(&FileStatus { size, modified, changed, identity, .. }: &FileStatus) -> String {
    let modified = modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    format!("{size:x}.{modified:x}.{:x}.{:x}.{:x}", changed.0, changed.1, identity.1)
}

/// An object's ETag stands where a file has nanoseconds, and its URL where a file has its identity.
pub(crate) fn of_object(url: &str, size: u64, seconds: u64, etag: &str) -> String {
    let modified = Duration::from_secs(seconds).as_nanos();
    format!("{size:x}.{modified:x}.{seconds:x}.{:x}.{:x}", xxh3_64(etag.as_bytes()), xxh3_64(url.as_bytes()))
}

fn part(stamp: &str, at: usize) -> Option<u64> {
    u64::from_str_radix(stamp.split('.').nth(at)?, 16).ok()
}

pub fn size_in(stamp: &str) -> Option<u64> {
    part(stamp, 0)
}

pub fn modified_in(stamp: &str) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::from_nanos(part(stamp, 1)?))
}

pub fn changed_in(stamp: &str) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::from_secs(part(stamp, 2)?))
}

/// The part of a stamp that a write in place leaves as it was.
pub fn inode(stamp: &str) -> &str {
    stamp.rsplit('.').next().unwrap_or_default()
}

/// Whether a stamp will tell a later write. Where times are whole seconds, one just after this would look the same.
pub fn is_lasting(modified: SystemTime) -> bool {
    let is_coarse = modified.duration_since(UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() == 0);
    !is_coarse || modified.elapsed().is_ok_and(|age| age.as_secs() > 2)
}
