//! The ledger's tables.

use std::collections::BTreeMap;

use nybble_diagnostics::{Error, Result};
use nybble_warehouse::{Commit, Ledger, LedgerEntry, PendingTask, Run, TableStates, table_state};
use rusqlite::{Connection, OptionalExtension, params};
use serde_json::Value;

use super::{DEFAULT_SCHEMA, parse_timestamp, rows, tables, timestamp, unsigned};

fn json<T: serde::de::DeserializeOwned>(row: &rusqlite::Row, column: usize) -> Result<T> {
    Ok(serde_json::from_str(row.get_ref(column)?.as_str().map_err(Error::storage)?)?)
}

pub(crate) fn read(db: &Connection) -> Result<Ledger> {
    let sql = "SELECT id, run, source, tables, name, hash, bytes, stamp, sequence, revision, layout, mends,
                      superseded_by, records, rejects FROM nybble_file ORDER BY id";
    let files = rows(db, sql, [], |row| {
        let id = |column| row.get::<_, Option<i64>>(column).map(|id| id.map(i64::cast_unsigned));
        Ok(LedgerEntry {
            id: unsigned(row, 0)?,
            run: id(1)?,
            source: row.get(2)?,
            tables: json(row, 3)?,
            name: row.get(4)?,
            hash: row.get(5)?,
            bytes: unsigned(row, 6)?,
            stamp: row.get(7)?,
            sequence: row.get(8)?,
            revision: row.get(9)?,
            layout: row.get(10)?,
            mends: id(11)?,
            superseded_by: id(12)?,
            records: unsigned(row, 13)?,
            rejects: unsigned(row, 14)?,
        })
    })?;
    let last_run = db.query_row_and_then("SELECT coalesce(max(id), 0) FROM nybble_run", [], |row| unsigned(row, 0))?;
    Ok(Ledger { files, state: state(db, "")?, last_run })
}

pub(crate) fn state(db: &Connection, prefix: &str) -> Result<BTreeMap<String, String>> {
    let sql = "SELECT name, value FROM nybble_mark WHERE substr(name, 1, length(?1)) = ?1";
    Ok(rows(db, sql, [prefix], |row| Ok((row.get(0)?, row.get(1)?)))?.into_iter().collect())
}

pub(crate) fn table_states(db: &Connection) -> Result<TableStates> {
    let sql = "SELECT max(snapshot_id) FROM ducklake_snapshot_changes WHERE snapshot_id > 0 AND author IS NOT 'nybble'";
    let by_another: Option<i64> = db.query_row(sql, [], |row| row.get(0))?;
    let states = TableStates::new(DEFAULT_SCHEMA, state(db, table_state::KEY_PREFIX)?)?;
    Ok(states.seeing_other_writers(by_another.map(|snapshot| format!("+{snapshot}")).unwrap_or_default()))
}

pub(crate) fn pending(db: &Connection) -> Result<Vec<PendingTask>> {
    rows(db, "SELECT id, kind, detail FROM nybble_owed ORDER BY id", [], |row| {
        Ok(PendingTask { id: unsigned(row, 0)?, kind: row.get(1)?, detail: json(row, 2)? })
    })
}

pub(crate) fn details(db: &Connection, entries: &[u64]) -> Result<Vec<Value>> {
    let detail = |id: &u64| {
        let found =
            rows(db, "SELECT detail FROM nybble_file_detail WHERE id = ?", [id.cast_signed()], |row| json(row, 0))?;
        Ok(found.into_iter().next().unwrap_or_default())
    };
    entries.iter().map(detail).collect()
}

pub(crate) fn runs(db: &Connection) -> Result<Vec<Run>> {
    rows(db, "SELECT id, started, finished, command, summary FROM nybble_run ORDER BY id", [], |row| {
        Ok(Run {
            id: unsigned(row, 0)?,
            started: parse_timestamp(&row.get::<_, String>(1)?)?,
            finished: parse_timestamp(&row.get::<_, String>(2)?)?,
            command: row.get(3)?,
            summary: json(row, 4)?,
        })
    })
}

/// The snapshot that a run left.
pub(crate) fn snapshot_of(db: &Connection, run: u64) -> Result<i64> {
    let sql = "SELECT snapshot_id FROM nybble_run WHERE id = ?";
    let Some(snapshot) = db.query_row(sql, [run.cast_signed()], |row| row.get(0)).optional()? else {
        return Err(no_such_run(run));
    };
    if !tables::snapshot_exists(db, snapshot)? {
        return Err(Error::refused(format!("the tables as run {run} left them have expired"))
            .with_help("`nybble maintain --keep` says how long earlier nights stay readable"));
    }
    Ok(snapshot)
}

pub(crate) fn no_such_run(run: u64) -> Error {
    Error::refused(format!("there is no run {run}")).with_help("`nybble history` lists the runs")
}

/// The ids of runs and files are primary keys, so a writer that somehow lost its lock fails here.
pub(super) fn add(db: &Connection, commit: &Commit) -> Result<()> {
    let signed = |id: Option<u64>| id.map(u64::cast_signed);
    if let Some(run) = &commit.run {
        db.execute(
            "INSERT INTO nybble_run SELECT ?, ?, ?, ?, ?, max(snapshot_id) FROM ducklake_snapshot",
            params![
                run.id.cast_signed(),
                timestamp(run.started),
                timestamp(run.finished),
                run.command,
                run.summary.to_string()
            ],
        )?;
    }
    for (file, detail) in &commit.files {
        db.prepare_cached("INSERT INTO nybble_file VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?.execute(
            params![
                file.id.cast_signed(),
                signed(file.run),
                file.source,
                serde_json::to_string(&file.tables)?,
                file.name,
                file.hash,
                file.bytes.cast_signed(),
                file.stamp,
                file.sequence,
                file.revision,
                file.layout,
                signed(file.mends),
                signed(file.superseded_by),
                file.records.cast_signed(),
                file.rejects.cast_signed(),
            ],
        )?;
        db.prepare_cached("INSERT INTO nybble_file_detail VALUES (?, ?)")?
            .execute(params![file.id.cast_signed(), detail.to_string()])?;
    }
    for (old, new) in &commit.superseded {
        db.prepare_cached("UPDATE nybble_file SET superseded_by = ? WHERE id = ?")?
            .execute([new.cast_signed(), old.cast_signed()])?;
    }
    for (id, stamp) in &commit.restamped {
        db.prepare_cached("UPDATE nybble_file SET stamp = ? WHERE id = ?")?
            .execute(params![stamp, id.cast_signed()])?;
    }
    for state_key in &commit.state {
        db.prepare_cached("INSERT OR REPLACE INTO nybble_mark VALUES (?, ?)")?.execute(state_key)?;
    }
    for pending in &commit.pending {
        db.prepare_cached("INSERT INTO nybble_owed(kind, detail) VALUES (?, ?)")?
            .execute(params![pending.kind, pending.detail.to_string()])?;
    }
    for id in &commit.completed {
        db.prepare_cached("DELETE FROM nybble_owed WHERE id = ?")?.execute([id.cast_signed()])?;
    }
    Ok(())
}
