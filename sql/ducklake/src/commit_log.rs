//! A record of the commits outside the catalog, by which a catalog that has gone back in time is found out.
//!
//! A data file that the catalog does not name is a killed run's leftover only if the log does not name it either.
//! The log follows the catalog: it is extended after each commit, and again by the next writer in case that failed.
//! Each line is one JSON [`Entry`]. Add keys, but never rename or reuse one.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};
use nybble_codecs::durable::PartialFile;
use nybble_diagnostics::{Doing, Error, Result};
use nybble_warehouse::Commit;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use crate::catalog::{Folder, expiry, parse_timestamp, rows};
use crate::files::{self, read, sync_folder};
use crate::permissions;

const FORMAT: u32 = 1;
/// How many files a message lists.
const MOST_LISTED: usize = 5;

/// How far a catalog has come.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Position {
    next_file_id: i64,
    last_ledger_entry: i64,
}

/// What the catalog gained since the line before.
#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    position: Position,
    /// The names of data and delete files.
    files: Vec<String>,
    /// The name and hash of each input file that was loaded.
    loaded: Vec<(String, String)>,
}

impl Position {
    fn of(db: &Connection) -> Result<Self> {
        let sql = "SELECT next_file_id, (SELECT coalesce(max(id), 0) FROM nybble_file) FROM ducklake_snapshot
                   ORDER BY snapshot_id DESC LIMIT 1";
        Ok(db.query_row(sql, [], |row| Ok(Self { next_file_id: row.get(0)?, last_ledger_entry: row.get(1)? }))?)
    }
}

impl Entry {
    fn since(db: &Connection, start: Position) -> Result<Self> {
        let sql = "SELECT path FROM ducklake_data_file WHERE data_file_id >= ?1
                   UNION ALL SELECT path FROM ducklake_delete_file WHERE delete_file_id >= ?1";
        let files = rows(db, sql, [start.next_file_id], |row| Ok(row.get(0)?))?;
        let sql = "SELECT name, hash FROM nybble_file WHERE id > ? AND run IS NOT NULL";
        let loaded = rows(db, sql, [start.last_ledger_entry], |row| Ok(row.try_into()?))?;
        Ok(Self { version: FORMAT, position: Position::of(db)?, files, loaded })
    }

    /// It starts with a line end, so that a line which a crash cut short spoils no other.
    fn line(&self) -> Result<String> {
        Ok(format!("\n{}\n", serde_json::to_string(self)?))
    }
}

pub(super) struct CommitLog {
    folder: Folder,
    path: PathBuf,
    /// That of the last line, if there is one.
    position: Option<Position>,
}

impl CommitLog {
    /// Only for the holder of the lock.
    pub(super) fn open(folder: &Folder) -> Result<Self> {
        let mut log = Self { folder: folder.clone(), path: folder.0.join("commits.jsonl"), position: None };
        if let Some(last) = entries(&log.read()?).next_back() {
            if last.version > FORMAT {
                let message =
                    format!("{} has format {}, and this nybble knows {FORMAT}", log.path.display(), last.version);
                return Err(Error::storage(message).with_help("use the newer nybble that wrote it"));
            }
            log.position = Some(last.position);
        }
        Ok(log)
    }

    fn read(&self) -> Result<Vec<u8>> {
        match fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            outcome => outcome.doing("read", &self.path),
        }
    }

    /// Makes durable what the catalog has gained since the last line.
    pub(super) fn follow(&mut self, db: &Connection) -> Result<()> {
        if self.position == Some(Position::of(db)?) {
            return Ok(());
        }
        let mut entry = Entry::since(db, self.position.unwrap_or_default())?;
        if self.position.is_none() {
            entry.files.extend(self.possibly_committed(db)?);
        }
        permissions::create_file(&self.path)?;
        let mut file = File::options().append(true).open(&self.path).doing("write", &self.path)?;
        file.write_all(entry.line()?.as_bytes()).doing("write", &self.path)?;
        // A line that names nothing is not worth a wait for the disk. A commit with files syncs the folder.
        if !(entry.files.is_empty() && entry.loaded.is_empty()) {
            file.sync_data().doing("write", &self.path)?;
            if self.position.is_none() {
                sync_folder(&self.folder.0)?;
            }
        }
        self.position = Some(entry.position);
        Ok(())
    }

    /// Before there was a log, a whole file that is younger than the catalog's last commit may be from a later one.
    fn possibly_committed(&self, db: &Connection) -> Result<Vec<String>> {
        let last: String = db.query_row("SELECT max(snapshot_time) FROM ducklake_snapshot", [], |row| row.get(0))?;
        let last = parse_timestamp(&last)?;
        let is_later = |path: &PathBuf| created(path).is_some_and(|time| time > last) && read::is_whole(path);
        let unknown = files::unknown(&self.folder.data(), &expiry::known_files(db)?)?;
        Ok(unknown.into_iter().filter(is_later).map(|path| name(&path).to_owned()).collect())
    }

    /// Refuses if a commit that the catalog lacks wrote any of the `unknown` files, or loaded any input.
    pub(super) fn refuse_lost_files(&self, db: &Connection, unknown: &[PathBuf]) -> Result<()> {
        self.refuse_lost_loads(db, &Commit::default())?;
        let committed: HashSet<String> = entries(&self.read()?).flat_map(|entry| entry.files).collect();
        let lost: Vec<_> = unknown.iter().map(|path| name(path)).filter(|name| committed.contains(*name)).collect();
        self.refuse("wrote", &lost)
    }

    /// Refuses if a commit that the catalog lacks loaded an input which `commit` does not load again.
    pub(super) fn refuse_lost_loads(&self, db: &Connection, commit: &Commit) -> Result<()> {
        let known = rows(db, "SELECT name, hash FROM nybble_file", [], |row| Ok(row.try_into()?))?;
        let mut known: HashSet<(String, String)> = known.into_iter().collect();
        known.extend(commit.files.iter().map(|(file, _)| (file.name.clone(), file.hash.clone())));
        let lost: Vec<_> =
            entries(&self.read()?).flat_map(|entry| entry.loaded).filter(|file| known.insert(file.clone())).collect();
        self.refuse("loaded", &lost.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>())
    }

    fn refuse(&self, verb: &str, lost: &[&str]) -> Result<()> {
        let listed = match lost.len() {
            0 => return Ok(()),
            1..=MOST_LISTED => lost.join(", "),
            count => format!("{} and {} more", lost[..MOST_LISTED].join(", "), count - MOST_LISTED),
        };
        let catalog = self.folder.catalog();
        Err(Error::storage(format!(
            "{} is older than the rest of the warehouse: it lacks the commits that {verb} {listed}",
            catalog.display()
        ))
        .with_help(
            "put the newest catalog back. To go on from this one, load the later nights again if you want them; \
             then `nybble maintain --accept-catalog` deletes what the lost commits wrote",
        ))
    }

    /// Starts again with one line, for all that the catalog has now.
    pub(super) fn restart(&mut self, db: &Connection) -> Result<()> {
        let entry = Entry::since(db, Position::default())?;
        let next = PartialFile::create(&self.path, nybble_platform::Access::Group).doing("write", &self.path)?;
        next.file().write_all(entry.line()?.as_bytes()).and_then(|()| next.finish()).doing("write", &self.path)?;
        self.position = Some(entry.position);
        Ok(())
    }
}

fn entries(log: &[u8]) -> impl DoubleEndedIterator<Item = Entry> {
    log.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The time in the UUID of a file's name, which survives copying as its time of modification may not.
fn created(path: &Path) -> Option<DateTime<Utc>> {
    let id = name(path).strip_prefix(files::write::PREFIX)?.get(..uuid::fmt::Hyphenated::LENGTH)?;
    let (seconds, nanoseconds) = uuid::Uuid::try_parse(id).ok()?.get_timestamp()?.to_unix();
    DateTime::from_timestamp(seconds.cast_signed(), nanoseconds)
}
