//! What a zip says of itself. Receivers keep these for good: add keys, but never rename or reuse one.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
use zip::ZipArchive;

pub(super) const ENTRY: &str = "manifest.json";
const FORMAT: &str = "nybble-snapshot";
const VERSION: u64 = 1;
const MOST_BYTES: u64 = 16 << 20;

pub(super) type Archive = ZipArchive<BufReader<File>>;

/// Whose snapshot it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner {
    pub partition: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) host: Option<String>,
}

impl Owner {
    /// The owner of the rows that have this value.
    pub(super) fn of_value(partition: String) -> Self {
        Self { partition, login: None, host: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    format: String,
    version: u64,
    pub publication: String,
    #[serde(flatten)]
    pub owner: Owner,
    pub created: String,
    pub expires: Option<String>,
    /// What it is a copy of: a hash of the partition's rows, or the time at which SQL Server made the snapshot.
    pub state: String,
    pub files: Vec<Entry>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub bytes: u64,
    pub(super) sha256: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
}

/// Why a file gives no manifest.
pub(super) enum Unreadable {
    Damaged(String),
    /// It may be whole, but it is not this release's to change.
    Foreign(String),
}

fn stamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

fn seconds_since(stamp: &str, now: DateTime<Utc>) -> Option<f64> {
    DateTime::parse_from_rfc3339(stamp).ok().map(|then| now.signed_duration_since(then).as_seconds_f64())
}

impl Manifest {
    /// A manifest with no files yet, for a snapshot that is good for `lifetime` seconds from `now`.
    pub(super) fn new(
        publication: &str,
        (owner, state): (Owner, String),
        now: DateTime<Utc>,
        lifetime: Option<f64>,
    ) -> Self {
        let end = |seconds: f64| now.checked_add_signed(chrono::TimeDelta::try_milliseconds((seconds * 1e3) as i64)?);
        Self {
            format: FORMAT.to_owned(),
            version: VERSION,
            publication: publication.to_owned(),
            owner,
            created: stamp(now),
            expires: lifetime.and_then(end).map(stamp),
            state,
            files: Vec::new(),
        }
    }

    pub(super) fn age_seconds(&self, now: DateTime<Utc>) -> f64 {
        seconds_since(&self.created, now).unwrap_or_default().max(0.0)
    }

    pub(super) fn has_expired(&self, now: DateTime<Utc>) -> bool {
        self.expires.as_ref().and_then(|end| seconds_since(end, now)).is_some_and(|past| past >= 0.0)
    }

    pub fn rows(&self) -> Option<u64> {
        self.files.iter().try_fold(0, |sum: u64, file| sum.checked_add(file.rows?))
    }

    /// Opens a zip and reads its manifest.
    pub(super) fn read(path: &Path) -> Result<(Self, Archive), Unreadable> {
        let foreign = |why: &str| Unreadable::Foreign(why.to_owned());
        let unopened = |error| Unreadable::Foreign(format!("it cannot be read: {error}"));
        let damaged = |error: &dyn std::fmt::Display| Unreadable::Damaged(format!("{ENTRY} is damaged: {error}"));
        if !std::fs::metadata(path).map_err(unopened)?.is_file() {
            return Err(foreign("it is not a file"));
        }
        let mut archive = ZipArchive::new(BufReader::new(File::open(path).map_err(unopened)?))
            .map_err(|error| Unreadable::Damaged(format!("it is cut off, or no zip: {error}")))?;
        let at = archive.index_for_name(ENTRY).ok_or_else(|| foreign("it has no manifest.json"))?;
        let mut text = Vec::new();
        let entry = archive.by_index(at).map_err(|error| damaged(&error))?;
        if entry.size() > MOST_BYTES {
            return Err(foreign("its manifest.json is over 16 MB"));
        }
        entry.take(MOST_BYTES + 1).read_to_end(&mut text).map_err(|error| damaged(&error))?;
        let json: serde_json::Value = serde_json::from_slice(&text).unwrap_or_default();
        match (json["format"].as_str(), json["version"].as_u64()) {
            (Some(FORMAT), Some(VERSION)) => Ok((Self::deserialize(json).map_err(|error| damaged(&error))?, archive)),
            (Some(FORMAT), Some(version)) => Err(foreign(&format!("it has format {version}, from a newer nybble"))),
            _ => Err(foreign("its manifest.json is not nybble's")),
        }
    }
}
