//! The files that other processes hold open for writing, on this host or through a share.

use std::fs::File;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;

use windows_sys::Win32::Foundation::ERROR_SHARING_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{FILE_SHARE_DELETE, FILE_SHARE_READ};

use super::files::is_one_of;
use crate::Writer;

#[derive(Default)]
pub struct OpenFiles(());

impl OpenFiles {
    /// A file that somebody writes cannot be opened on the terms that nobody does.
    pub fn writer(&self, path: &Path) -> Option<Writer> {
        let refusal = File::options().read(true).share_mode(FILE_SHARE_READ | FILE_SHARE_DELETE).open(path).err()?;
        is_one_of(&refusal, &[ERROR_SHARING_VIOLATION]).then_some(Writer { process: None })
    }
}
