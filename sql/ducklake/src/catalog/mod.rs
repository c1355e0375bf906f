//! The SQLite database that says which files make up each table, and that holds the ledger.

pub(super) mod checksums;
pub(super) mod commit;
pub(super) mod erasure;
pub(super) mod expiry;
pub(super) mod ledger;
pub(super) mod past;
mod statistics;
pub(super) mod tables;

use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::{DateTime, Utc};
use nybble_diagnostics::{Doing, Error, Result, explain_sqlite};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, params};

use crate::files::sync_folder;
use crate::{DEFAULT_SCHEMA, permissions};

/// The version of the `nybble_` tables, and of the bookkeeping column in data files.
const FORMAT_VERSION: i64 = 1;
const DUCKLAKE_VERSION: &str = "1.0";

/// A warehouse's folder.
#[derive(Clone, Debug)]
pub(super) struct Folder(pub(super) PathBuf);

impl Folder {
    pub(super) fn catalog(&self) -> PathBuf {
        self.0.join("catalog.sqlite")
    }

    pub(super) fn data(&self) -> PathBuf {
        self.0.join("data")
    }

    /// Runs `read` on one state of the catalog. Gives nothing if there is no warehouse yet.
    pub(super) fn read<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<Option<T>> {
        let path = self.catalog();
        if !path.try_exists().doing("open", &path)? {
            return Ok(None);
        }
        // Recovering from a crash takes writing. SQLite opens for reading alone where that is all we may do.
        let db = connect(&path).doing("open", &path)?;
        db.execute_batch("PRAGMA query_only = ON; BEGIN")?;
        self.is_set_up(&db)?.then(|| read(&db)).transpose()
    }

    /// Opens the catalog for the holder of the lock, creating it if need be.
    pub(super) fn open_for_writing(&self) -> Result<Connection> {
        let (path, data) = (self.catalog(), self.data());
        // With a new catalog, those files would look like leftovers, and every file would load again.
        if data.read_dir().is_ok_and(|mut entries| entries.next().is_some()) && self.read(|_| Ok(()))?.is_none() {
            return Err(Error::storage(format!(
                "{} holds files, but {} is missing or empty",
                data.display(),
                path.display()
            ))
            .with_help("restore the catalog from a backup, or choose another folder for the warehouse"));
        }
        if !path.exists() {
            permissions::create_contents(&path, &data)?;
        }
        let mut db = connect(&path).doing("open", &path)?;
        let is_set_up = self.is_set_up(&db)?;
        // With a write-ahead log, no reader can hold up a commit.
        db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
            .doing("write", &path)?;
        let data_path =
            format!("{}/", nybble_platform::canonicalize(&self.0).doing("open", &self.0)?.join("data").display());
        if is_set_up {
            // Only other readers use this path. It goes stale when the folder moves.
            let update = "UPDATE ducklake_metadata SET value = ?1 WHERE key = 'data_path' AND value <> ?1";
            db.execute(update, [data_path]).doing("write", &path)?;
            db.execute_batch(checksums::CREATE).doing("write", &path)?;
        } else {
            set_up(&mut db, &data_path).map_err(explain_sqlite).doing("create", &path)?;
            sync_folder(&self.0)?;
            sync_folder(&self.0.join(".."))?;
        }
        Ok(db)
    }

    /// Whether the catalog has its tables. Refuses one that this release might misread.
    fn is_set_up(&self, db: &Connection) -> Result<bool> {
        let path = self.catalog();
        let tables = "SELECT count(*), count(*) FILTER (WHERE name = 'nybble_format') FROM sqlite_schema";
        let (any, ours): (bool, bool) = db
            .query_row(tables, [], |row| Ok((row.get(0)?, row.get(1)?)))
            .map_err(explain_sqlite)
            .doing("read", &path)?;
        if !any {
            return Ok(false);
        }
        if !ours {
            return Err(Error::storage(format!("{} is not the catalog of a nybble warehouse", path.display())));
        }
        let versions = "SELECT version, (SELECT value FROM ducklake_metadata WHERE key = 'version') FROM nybble_format";
        let (format, ducklake): (i64, String) = db.query_row(versions, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        if format > FORMAT_VERSION || ducklake != DUCKLAKE_VERSION {
            let message = format!(
                "the warehouse {} has format {format} on DuckLake {ducklake}, and this nybble knows format \
                 {FORMAT_VERSION} on DuckLake {DUCKLAKE_VERSION}",
                self.0.display()
            );
            return Err(Error::storage(message).with_help("use the newer nybble that wrote it"));
        }
        Ok(true)
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.busy_timeout(Duration::from_secs(30))?;
    // The log's files then outlive us, which readers who may not write in the folder depend on.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    Ok(db)
}

fn set_up(db: &mut Connection, data_path: &str) -> rusqlite::Result<()> {
    let db = db.transaction()?;
    db.execute_batch(include_str!("schema.sql"))?;
    ledger::create(&db)?;
    db.execute_batch(checksums::CREATE)?;
    for entry in [
        ("version", DUCKLAKE_VERSION),
        ("created_by", concat!("nybble ", env!("CARGO_PKG_VERSION"))),
        ("data_path", data_path),
        ("encrypted", "false"),
        // Should DuckDB write here, it must use Parquet files too, and not keep small changes in the catalog.
        ("data_inlining_row_limit", "0"),
    ] {
        db.execute("INSERT INTO ducklake_metadata(key, value) VALUES (?, ?)", entry)?;
    }
    db.execute("INSERT INTO nybble_format VALUES (?)", [FORMAT_VERSION])?;
    db.execute("INSERT INTO ducklake_snapshot VALUES (0, ?, 0, 1, 0)", [timestamp(Utc::now())])?;
    db.execute(
        "INSERT INTO ducklake_snapshot_changes(snapshot_id, changes_made) VALUES (0, ?)",
        [format!("created_schema:\"{DEFAULT_SCHEMA}\"")],
    )?;
    db.execute(
        "INSERT INTO ducklake_schema VALUES (0, ?1, 0, NULL, ?2, ?2 || '/', 1)",
        params![uuid::Uuid::new_v4().to_string(), DEFAULT_SCHEMA],
    )?;
    db.commit()
}

/// A time as DuckDB writes it into a SQLite catalog.
fn timestamp(time: DateTime<Utc>) -> String {
    time.format("%Y-%m-%d %H:%M:%S%.6f+00").to_string()
}

pub(super) fn parse_timestamp(text: &str) -> Result<DateTime<Utc>> {
    DateTime::parse_from_str(text, "%Y-%m-%d %H:%M:%S%.f%#z")
        .map(|time| time.to_utc())
        .map_err(|error| Error::storage(format!("the warehouse's catalog holds the time {text:?}: {error}")))
}

/// Every row of a query.
pub(super) fn rows<T>(
    db: &Connection,
    sql: &str,
    parameters: impl rusqlite::Params,
    convert: impl FnMut(&rusqlite::Row) -> Result<T>,
) -> Result<Vec<T>> {
    db.prepare_cached(sql)?.query_and_then(parameters, convert)?.collect()
}

/// SQLite's integers are signed.
fn unsigned(row: &rusqlite::Row, column: usize) -> Result<u64> {
    Ok(row.get::<_, i64>(column)?.cast_unsigned())
}
