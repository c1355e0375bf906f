//! The immutable Parquet files that hold a table's rows, and those that say which rows are deleted.

pub(super) mod bounds;
pub(super) mod checksum;
mod evolution;
pub(super) mod read;
pub(super) mod table;
pub(super) mod write;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use nybble_diagnostics::{Doing, Result};
use nybble_warehouse::Stop;

use self::table::{DataFile, Table};
use self::write::{FileWriter, PREFIX, Written};
use crate::columns::{Column, with_origin};

pub(super) fn sync_folder(folder: &Path) -> Result<()> {
    nybble_platform::sync_folder(folder).doing("sync", folder)
}

/// The files under `folder` that nybble wrote, and whose names are not among the `known`.
pub(super) fn unknown(folder: &Path, known: &HashSet<OsString>) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    if !folder.exists() {
        return Ok(found);
    }
    for entry in folder.read_dir().doing("list", folder)? {
        let entry = entry.doing("list", folder)?;
        let name = entry.file_name();
        let is_ours = name.to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(".parquet"));
        if entry.file_type().doing("list", folder)?.is_dir() {
            found.extend(unknown(&entry.path(), known)?);
        } else if is_ours && !known.contains(&name) {
            found.push(entry.path());
        }
    }
    Ok(found)
}

/// Writes the live rows of some files to new ones with these columns.
/// Rows keep their order, so that files keep their narrow ranges of keys.
pub(super) fn copy_rows(table: &Table, files: &[&DataFile], columns: &[Column], stop: &Stop) -> Result<Vec<Written>> {
    let mut writer = FileWriter::for_data(&table.listed.folder, columns)?;
    let columns = with_origin(columns);
    for file in files {
        for part in read::parts(table, &[file])? {
            stop.check()?;
            for batch in part.read(&columns, &part.live())? {
                writer.write(batch?.columns().to_vec())?;
            }
        }
    }
    writer.finish()
}
