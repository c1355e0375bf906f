//! The immutable Parquet files that hold a table's rows, and those that say which rows are deleted.

pub(super) mod bounds;
pub(super) mod read;
pub(super) mod write;

use std::path::Path;

use crate::Result;
use crate::error::Doing;

/// Makes a folder's entries durable. Windows has no such call, and needs none.
pub(super) fn sync_folder(folder: &Path) -> Result<()> {
    if cfg!(unix) {
        std::fs::File::open(folder).and_then(|folder| folder.sync_all()).doing("sync", folder)?;
    }
    Ok(())
}
