//! Permissions, as modes. The umask applies to them.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nix::sys::statvfs::{FsFlags, statvfs};

use crate::{Access, Exposure};

fn mode(access: Access, everything: u32) -> io::Result<u32> {
    Ok(match access {
        Access::Owner => everything & 0o700,
        Access::Group => everything & 0o770,
        Access::Default => everything,
        Access::Like(other) => fs::metadata(other)?.mode() & 0o777,
    })
}

/// Fails with `AlreadyExists` rather than replace a file.
pub fn create_file(path: &Path, access: Access) -> io::Result<File> {
    File::options().mode(mode(access, 0o666)?).read(true).write(true).create_new(true).open(path)
}

pub fn create_folder(path: &Path, access: Access) -> io::Result<()> {
    DirBuilder::new().mode(mode(access, 0o777)?).create(path)
}

/// Gives a folder that exists no more than [`Access::Group`].
pub fn close_to_others(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(fs::metadata(folder)?.mode() & !0o007))
}

/// How a file of secrets is open to others, if that could be changed. A container's secrets are mounted read-only,
/// with permissions that its user cannot choose.
pub fn exposure(path: &Path) -> Option<Exposure> {
    let mode = fs::metadata(path).ok().filter(|file| file.is_file())?.mode() & 0o777;
    let is_read_only = || statvfs(path).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_RDONLY));
    (mode & 0o077 != 0 && !is_read_only())
        .then(|| Exposure { how: format!("with mode {mode:03o}"), remedy: format!("chmod 600 {}", path.display()) })
}
