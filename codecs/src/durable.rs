//! Writing a file so that a crash leaves either all of it under its name, or nothing.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use nybble_platform::{Access, create_file, sync_folder};
use tempfile::NamedTempFile;

/// A file under a temporary name in the folder of its final one. Dropping it removes it.
pub struct PartialFile {
    temporary: NamedTempFile,
    target: PathBuf,
}

impl PartialFile {
    /// Starts the file that will be `target`.
    pub fn create(target: &Path, access: Access) -> io::Result<Self> {
        let target = std::path::absolute(target)?;
        // Without this, the message would name the temporary file.
        folder_of(&target).metadata()?;
        let mut builder = tempfile::Builder::new();
        builder.prefix(".nybble-").suffix(".partial");
        Ok(Self { temporary: builder.make_in(folder_of(&target), |path| create_file(path, access))?, target })
    }

    /// Where its content goes.
    pub fn file(&self) -> &File {
        self.temporary.as_file()
    }

    /// Makes it durable under its final name, in place of any file of that name.
    pub fn finish(self) -> io::Result<()> {
        self.file().sync_all()?;
        self.temporary.persist(&self.target)?;
        sync_folder(folder_of(&self.target))
    }

    /// Fails with `AlreadyExists` rather than replace a file. The caller syncs the folder, once for many files.
    pub fn finish_new(self) -> io::Result<()> {
        self.file().sync_all()?;
        Ok(self.temporary.persist_noclobber(&self.target).map(drop)?)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
