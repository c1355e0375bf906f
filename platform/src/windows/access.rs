//! Permissions, as access control lists. They are handled as text, in Windows's own notation, SDDL.

use std::fs::{self, File};
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSecurityDescriptorToStringSecurityDescriptorW, ConvertStringSecurityDescriptorToSecurityDescriptorW,
    SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetKernelObjectSecurity, OWNER_SECURITY_INFORMATION, SetKernelObjectSecurity,
};
use windows_sys::Win32::Storage::FileSystem::{READ_CONTROL, WRITE_DAC};

use super::checked;
use super::files::{is_one_of, open_for};
use crate::{Access, Exposure};

/// The groups that every user is in, as SDDL writes them and as people know them.
const ALL_USERS: [(&str, &str); 5] =
    [("WD", "Everyone"), ("AU", "Authenticated Users"), ("BU", "Users"), ("IU", "Interactive"), ("DU", "Domain Users")];
/// A list has at most 64 KiB.
const LARGEST_DESCRIPTOR: usize = 66 << 10;

/// One part of a file's security descriptor.
fn read(path: &Path, part: u32) -> io::Result<String> {
    let file = open_for(path, READ_CONTROL)?;
    let mut descriptor = vec![0u64; LARGEST_DESCRIPTOR / 8];
    let descriptor = descriptor.as_mut_ptr().cast();
    let (mut needed, mut text, mut length) = (0, null_mut(), 0);
    // SAFETY: the buffer has the stated size. The text has `length` units, and is freed once it is copied.
    unsafe {
        checked(GetKernelObjectSecurity(
            file.as_raw_handle(),
            part,
            descriptor,
            LARGEST_DESCRIPTOR as u32,
            &mut needed,
        ))?;
        checked(ConvertSecurityDescriptorToStringSecurityDescriptorW(
            descriptor,
            SDDL_REVISION_1,
            part,
            &mut text,
            &mut length,
        ))?;
        let copy = String::from_utf16_lossy(std::slice::from_raw_parts(text, length as usize));
        LocalFree(text.cast());
        Ok(copy.split('\0').next().unwrap_or_default().to_owned())
    }
}

fn write(path: &Path, list: &str) -> io::Result<()> {
    let file = open_for(path, WRITE_DAC)?;
    let text: Vec<u16> = list.encode_utf16().chain([0]).collect();
    let mut descriptor = null_mut();
    // SAFETY: the text ends in 0, and the descriptor is freed after its one use.
    unsafe {
        checked(ConvertStringSecurityDescriptorToSecurityDescriptorW(
            text.as_ptr(),
            SDDL_REVISION_1,
            &mut descriptor,
            null_mut(),
        ))?;
        let outcome = checked(SetKernelObjectSecurity(file.as_raw_handle(), DACL_SECURITY_INFORMATION, descriptor));
        LocalFree(descriptor);
        outcome
    }
}

/// A group of all users that a file's list lets in.
fn open_to(path: &Path) -> io::Result<Option<&'static str>> {
    let list = read(path, DACL_SECURITY_INFORMATION)?;
    let entries = || list.split(['(', ')']).filter(|entry| entry.starts_with("A;"));
    let is_let_in = |group: &str| entries().any(|entry| entry.split(';').nth(5) == Some(group));
    Ok(ALL_USERS.into_iter().find(|(group, _)| is_let_in(group)).map(|(_, name)| name))
}

fn restrict(path: &Path, access: Access) -> io::Result<()> {
    let set = || {
        let list = match access {
            Access::Default => return Ok(()),
            Access::Group if open_to(path)?.is_none() => return Ok(()),
            Access::Like(other) => read(other, DACL_SECURITY_INFORMATION)?,
            // The system and administrators stay, as root does on Unix. What a folder holds inherits the list.
            Access::Owner | Access::Group => {
                let owner = read(path, OWNER_SECURITY_INFORMATION)?;
                let entry = |who| format!("(A;OICI;FA;;;{who})");
                format!("D:P{}", [owner.trim_start_matches("O:"), "SY", "BA"].map(entry).concat())
            }
        };
        write(path, &list)
    };
    match set() {
        // FAT has no lists, and a share may keep them to its administrators.
        Err(error) if is_one_of(&error, &[ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED, ERROR_ACCESS_DENIED]) => Ok(()),
        outcome => outcome,
    }
}

/// Fails with `AlreadyExists` rather than replace a file.
pub fn create_file(path: &Path, access: Access) -> io::Result<File> {
    let file = File::options().read(true).write(true).create_new(true).open(path)?;
    restrict(path, access).map(|()| file)
}

pub fn create_folder(path: &Path, access: Access) -> io::Result<()> {
    fs::create_dir(path)?;
    restrict(path, access)
}

/// Gives a folder that exists no more than [`Access::Group`].
pub fn close_to_others(folder: &Path) -> io::Result<()> {
    restrict(folder, Access::Group)
}

/// How a file of secrets is open to others.
pub fn exposure(path: &Path) -> Option<Exposure> {
    let group = open_to(path).ok()??;
    let path = path.display();
    Some(Exposure {
        how: format!("as its permissions name {group}"),
        remedy: format!("icacls \"{path}\" /reset && icacls \"{path}\" /inheritance:r /grant:r \"%USERNAME%\":F"),
    })
}
