//! Forgetting old snapshots, and the files that only they used.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};
use nybble_diagnostics::Result;
use rusqlite::{Connection, params};

use super::commit::finish;
use super::tables::table_folder;
use super::{checksums, parse_timestamp, rows, timestamp};

/// Drops the snapshots that had been replaced by `cutoff`, and schedules their files for deletion.
pub(crate) fn expire(db: &mut Connection, cutoff: DateTime<Utc>) -> Result<u64> {
    let db = db.transaction()?;
    let snapshots = rows(&db, "SELECT snapshot_id, snapshot_time FROM ducklake_snapshot ORDER BY 1", [], |row| {
        Ok((row.get::<_, i64>(0)?, parse_timestamp(&row.get::<_, String>(1)?)?))
    })?;
    let Some(&(oldest_kept, _)) = snapshots.iter().take_while(|(_, time)| *time <= cutoff).last() else {
        return Ok(0);
    };
    for (files, id) in [("ducklake_data_file", "data_file_id"), ("ducklake_delete_file", "delete_file_id")] {
        let sql = format!(
            "SELECT {id}, max(s.path), max(t.path), f.path FROM {files} f JOIN ducklake_table t USING (table_id)
             JOIN ducklake_schema s USING (schema_id) WHERE f.end_snapshot <= ? GROUP BY {id}"
        );
        rows(&db, &sql, [oldest_kept], |row| {
            let path = table_folder(Path::new(""), row.get(1)?, row.get(2)?).join(row.get::<_, String>(3)?);
            db.execute(
                "INSERT INTO ducklake_files_scheduled_for_deletion VALUES (?, ?, ?, ?)",
                params![row.get::<_, i64>(0)?, path.to_string_lossy(), path.is_relative(), timestamp(Utc::now())],
            )?;
            Ok(())
        })?;
        db.execute(&format!("DELETE FROM {files} WHERE end_snapshot <= ?"), [oldest_kept])?;
    }
    db.execute(
        "DELETE FROM ducklake_file_column_stats WHERE data_file_id NOT IN (SELECT data_file_id FROM ducklake_data_file)",
        [],
    )?;
    checksums::forget_expired(&db)?;
    // Maintenance changes no row, so the snapshot that it made stands for the runs just before it.
    db.execute(
        "UPDATE nybble_run SET snapshot_id = ?1
         WHERE snapshot_id < ?1 AND snapshot_id IN (SELECT snapshot_id FROM ducklake_snapshot)
           AND snapshot_id >= (SELECT coalesce(max(snapshot_id), 0) FROM ducklake_snapshot_changes
                               WHERE snapshot_id <= ?1 AND commit_message IS NOT 'maintain')",
        [oldest_kept],
    )?;
    db.execute("DELETE FROM ducklake_snapshot_changes WHERE snapshot_id < ?", [oldest_kept])?;
    let expired = db.execute("DELETE FROM ducklake_snapshot WHERE snapshot_id < ?", [oldest_kept])?;
    finish(db)?;
    Ok(expired as u64)
}

/// A file that no snapshot uses.
pub(crate) struct Scheduled {
    row: i64,
    /// Relative to the data folder.
    pub(crate) path: PathBuf,
    pub(crate) since: DateTime<Utc>,
}

pub(crate) fn scheduled(db: &Connection) -> Result<Vec<Scheduled>> {
    rows(db, "SELECT rowid, path, schedule_start FROM ducklake_files_scheduled_for_deletion", [], |row| {
        let (path, since): (String, String) = (row.get(1)?, row.get(2)?);
        Ok(Scheduled { row: row.get(0)?, path: path.into(), since: parse_timestamp(&since)? })
    })
}

pub(crate) fn forget(db: &mut Connection, removed: &[Scheduled]) -> Result<()> {
    let db = db.transaction()?;
    for file in removed {
        db.execute("DELETE FROM ducklake_files_scheduled_for_deletion WHERE rowid = ?", [file.row])?;
    }
    finish(db)
}

/// The name of every file that the catalog mentions.
pub(crate) fn known_files(db: &Connection) -> Result<HashSet<OsString>> {
    let sql = "SELECT path FROM ducklake_data_file UNION ALL SELECT path FROM ducklake_delete_file
               UNION ALL SELECT path FROM ducklake_files_scheduled_for_deletion";
    let paths = rows(db, sql, [], |row| Ok(PathBuf::from(row.get::<_, String>(0)?)))?;
    Ok(paths.iter().filter_map(|path| path.file_name()).map(OsString::from).collect())
}
