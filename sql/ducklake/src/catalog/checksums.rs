//! The checksums of the data and delete files.

use std::path::Path;

use nybble_diagnostics::Result;
use rusqlite::{Connection, OptionalExtension, params};

use super::tables::table_folder;
use super::{Folder, rows, unsigned};
use crate::files::checksum::{Checksums, METHOD, StoredFile};

/// A catalog of release 0.1.0 lacks the table until it is next written.
pub(super) const CREATE: &str =
    "CREATE TABLE IF NOT EXISTS nybble_checksum(path TEXT PRIMARY KEY, method TEXT NOT NULL, sums BLOB NOT NULL)";

/// Finds files' checksums by their paths as the catalog spells them.
pub(super) struct Lookup<'a>(Option<&'a Connection>);

impl<'a> Lookup<'a> {
    pub(super) fn new(db: &'a Connection) -> Result<Self> {
        Ok(Self(db.table_exists(None, "nybble_checksum")?.then_some(db)))
    }

    pub(super) fn file(&self, folder: &Path, path: &str, bytes: u64) -> Result<StoredFile> {
        let find = |db: &Connection| {
            let mut query = db.prepare_cached("SELECT sums FROM nybble_checksum WHERE path = ? AND method = ?")?;
            query.query_row([path, METHOD], |row| row.get::<_, Vec<u8>>(0)).optional()
        };
        let checksums = self.0.map(find).transpose()?.flatten().map(Checksums::from);
        Ok(StoredFile { path: folder.join(path), bytes, checksums })
    }
}

pub(crate) fn add(db: &Connection, path: &str, checksums: &[u8]) -> Result<()> {
    db.prepare_cached("INSERT OR REPLACE INTO nybble_checksum VALUES (?, ?, ?)")?
        .execute(params![path, METHOD, checksums])?;
    Ok(())
}

/// Drops those of files that no snapshot has any more.
pub(super) fn forget_expired(db: &Connection) -> Result<()> {
    let sql = "DELETE FROM nybble_checksum
               WHERE path NOT IN (SELECT path FROM ducklake_data_file UNION ALL SELECT path FROM ducklake_delete_file)";
    Ok(db.execute(sql, []).map(drop)?)
}

/// The files of every snapshot, each with its path as the catalog spells it.
pub(crate) fn every_file(db: &Connection, folder: &Folder) -> Result<Vec<(String, StoredFile)>> {
    files_where(db, folder, "TRUE")
}

pub(crate) fn files_without(db: &Connection, folder: &Folder) -> Result<Vec<(String, StoredFile)>> {
    files_where(db, folder, "f.path NOT IN (SELECT path FROM nybble_checksum)")
}

fn files_where(db: &Connection, folder: &Folder, condition: &str) -> Result<Vec<(String, StoredFile)>> {
    let select = |files| {
        format!(
            "SELECT f.path, f.file_size_bytes, max(s.path), max(t.path) FROM {files} f
             JOIN ducklake_table t USING (table_id) JOIN ducklake_schema s USING (schema_id)
             WHERE {condition} GROUP BY f.path"
        )
    };
    let lookup = Lookup::new(db)?;
    rows(db, &["ducklake_data_file", "ducklake_delete_file"].map(select).join(" UNION ALL "), [], |row| {
        let path: String = row.get(0)?;
        let file = lookup.file(&table_folder(&folder.data(), row.get(2)?, row.get(3)?), &path, unsigned(row, 1)?)?;
        Ok((path, file))
    })
}
