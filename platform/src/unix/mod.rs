//! Linux and macOS.

pub(crate) mod access;
pub(crate) mod files;
pub(crate) mod mapping;
pub(crate) mod process;
pub(crate) mod writers;
