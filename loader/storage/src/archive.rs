//! Putting a file in an archive, where no copy ever replaces another file.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

/// A name that is used every night gets the start of the content's hash behind it.
pub fn second_name(name: &str, hash: &str) -> String {
    format!("{name}.{}", &hash[..hash.len().min(12)])
}

/// Fails with `AlreadyExists` rather than overwrite.
pub fn link_or_copy(from: &Path, to: &Path, folder: &Path) -> io::Result<()> {
    if to.symlink_metadata().is_ok() {
        return Err(ErrorKind::AlreadyExists.into());
    }
    if !from.is_symlink() && fs::hard_link(from, to).is_ok() {
        return Ok(());
    }
    let (mut original, mut copy) = (File::open(from)?, tempfile::NamedTempFile::new_in(folder)?);
    io::copy(&mut original, &mut copy)?;
    let metadata = original.metadata()?;
    copy.as_file().set_permissions(metadata.permissions())?;
    copy.as_file().set_modified(metadata.modified()?)?;
    copy.as_file().sync_all()?;
    copy.persist_noclobber(to).map(drop).map_err(|error| error.error)
}
