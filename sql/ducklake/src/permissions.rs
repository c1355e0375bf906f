//! Keeping a new warehouse closed to other users. What exists already keeps the modes that its owner gave it.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, ErrorKind};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nybble_diagnostics::{Doing, Result};

use crate::catalog::Folder;

/// A file created with these is closed to all but its owner and, as the umask allows, its group.
pub(super) fn file_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    options.mode(0o660);
    options
}

fn unless_there<T>(created: io::Result<T>) -> io::Result<()> {
    match created {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        created => created.map(drop),
    }
}

fn create_folder(path: &Path, #[cfg_attr(not(unix), expect(unused))] mode: u32) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(mode);
    unless_there(builder.create(path))
}

/// Creates the warehouse's folder for its owner alone. One that was made for it, and is still empty, is closed to
/// all but its owner and group.
pub(super) fn create_root(Folder(root): &Folder) -> Result<()> {
    let Ok(mut entries) = root.read_dir() else {
        let above = root.parent().map_or(Ok(()), fs::create_dir_all);
        return above.and_then(|()| create_folder(root, 0o700)).doing("create the warehouse", root);
    };
    #[cfg(unix)]
    if entries.next().is_none()
        && let Ok(metadata) = root.metadata()
    {
        // Only its owner may do this. The catalog and the data are closed in any case.
        let _ = fs::set_permissions(root, fs::Permissions::from_mode(metadata.permissions().mode() & !0o007));
    }
    Ok(())
}

/// Creates an empty catalog and data folder, as the warehouse's folder may be one that others use too.
/// SQLite gives its log the catalog's mode.
pub(super) fn create_contents(folder: &Folder) -> Result<()> {
    let (catalog, data) = (folder.catalog(), folder.data());
    unless_there(file_options().write(true).create_new(true).open(&catalog)).doing("create", &catalog)?;
    create_folder(&data, 0o770).doing("create", &data)
}
