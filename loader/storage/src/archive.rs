//! Putting a file in an archive, where no copy ever replaces another file.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use nybble_codecs::durable::PartialFile;
use nybble_platform::Access;

use crate::files::{self, Status};
use crate::object::{self, Address};

/// A name that is used every night gets the start of the content's hash behind it.
pub fn second_name(name: &str, hash: &str) -> String {
    format!("{name}.{}", &hash[..hash.len().min(12)])
}

/// Copies the version of `from` that has this `status`, and returns its stamp afterwards, which a link changes.
/// Fails with `AlreadyExists` rather than overwrite. On a disk, the caller syncs the folder.
pub fn link_or_copy(from: &Path, status: &Status, to: &Path) -> io::Result<String> {
    let fill = |mut file: &File| status.open(from).and_then(|input| input.copy_to(&mut file)).map_err(io::Error::other);
    if let Some(address) = Address::of(to) {
        let file = tempfile::tempfile()?;
        fill(&file)?;
        return object::upload(&address, file, false).map(|()| status.stamp.clone());
    }
    if to.symlink_metadata().is_ok() {
        return Err(ErrorKind::AlreadyExists.into());
    }
    let is_on_disk = status.object.is_none();
    if is_on_disk && !from.is_symlink() && fs::hard_link(from, to).is_ok() {
        return Ok(files::status(from)?.stamp);
    }
    let copy = PartialFile::create(to, if is_on_disk { Access::Like(from) } else { Access::Group })?;
    fill(copy.file())?;
    copy.file().set_modified(status.modified)?;
    if is_on_disk {
        // Whatever the umask says.
        copy.file().set_permissions(fs::metadata(from)?.permissions())?;
    }
    copy.finish_new().map(|()| status.stamp.clone())
}
