//! Keeping a new warehouse closed to other users. What exists already keeps the modes that its owner gave it.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use nybble_diagnostics::{Doing, Result};
use nybble_platform::{Access, close_to_others};

fn unless_there<T>(created: io::Result<T>) -> io::Result<()> {
    match created {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        created => created.map(drop),
    }
}

fn create_folder(path: &Path, access: Access) -> io::Result<()> {
    unless_there(nybble_platform::create_folder(path, access))
}

/// Creates an empty file that is closed to all but its owner and group, unless it is there.
pub(super) fn create_file(path: &Path) -> Result<()> {
    unless_there(nybble_platform::create_file(path, Access::Group)).doing("create", path)
}

/// Creates the warehouse's folder for its owner alone. One that was made for it, and is still empty, is closed to
/// all but its owner and group.
pub(super) fn create_root(root: &Path) -> Result<()> {
    let Ok(mut entries) = root.read_dir() else {
        let above = root.parent().map_or(Ok(()), fs::create_dir_all);
        return above.and_then(|()| create_folder(root, Access::Owner)).doing("create the warehouse", root);
    };
    if entries.next().is_none() {
        // Only its owner may do this. The catalog and the data are closed in any case.
        let _ = close_to_others(root);
    }
    Ok(())
}

/// Creates an empty catalog and data folder, as the warehouse's folder may be one that others use too.
/// SQLite gives its log the catalog's mode.
pub(super) fn create_contents(catalog: &Path, data: &Path) -> Result<()> {
    create_file(catalog)?;
    create_folder(data, Access::Group).doing("create", data)
}
