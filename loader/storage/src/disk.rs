//! Folders on a disk.

use std::path::Path;

use nybble_diagnostics::{Error, Result};

use crate::paths::{absolute, is_object};

/// Makes a folder's entries durable.
pub fn sync_folder(folder: &Path) -> Result<()> {
    nybble_platform::sync_folder(folder).map_err(|error| Error::cannot("sync", folder, error))
}

/// Creates a folder and those above it, durably.
pub fn create_folder(folder: &Path) -> Result<()> {
    refuse_object(folder)?;
    let full = absolute(folder);
    let missing = full.ancestors().take_while(|above| !above.exists()).count();
    std::fs::create_dir_all(folder).map_err(|error| Error::cannot("create", folder, error))?;
    full.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

/// For what only a disk can hold.
pub fn refuse_object(folder: &Path) -> Result<()> {
    match is_object(folder) {
        true => {
            Err(Error::usage(format!("{} is in an object store, and this needs a folder on a disk", folder.display())))
        }
        false => Ok(()),
    }
}
