//! Windows.

#![allow(unsafe_code)]

pub(crate) mod access;
pub(crate) mod files;
pub(crate) mod mapping;
pub(crate) mod process;
pub(crate) mod writers;

/// The outcome of a call that returns 0 when it fails.
fn checked(outcome: i32) -> std::io::Result<()> {
    if outcome == 0 { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}
