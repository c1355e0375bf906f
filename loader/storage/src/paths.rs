//! Paths that may be the URLs of objects.

use std::path::{Path, PathBuf};

use nybble_diagnostics::{Error, Result};

use crate::object::Address;

pub fn is_object(path: &Path) -> bool {
    Address::of(path).is_some()
}

/// `path` as seen from `directory`, as short as it can be shown.
pub fn resolve(directory: &Path, path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    if directory == Path::new(".") || is_object(path) { path.to_owned() } else { directory.join(path) }
}

pub fn absolute(path: &Path) -> PathBuf {
    match Address::of(path) {
        Some(address) => address.url().into(),
        None => std::path::absolute(path).unwrap_or_else(|_| path.to_owned()),
    }
}

/// One spelling for all the paths that lead to a place. On a disk, the place must exist.
pub fn canonical(path: &Path) -> Option<PathBuf> {
    if is_object(path) { Some(absolute(path)) } else { nybble_platform::canonicalize(path).ok() }
}

/// Refuses a URL that cannot be read, or that holds a secret, which messages and the ledger would repeat.
pub fn check(path: &Path) -> Result<()> {
    let text = path.to_string_lossy();
    let Some((scheme, rest)) = text.split_once("://") else { return Ok(()) };
    if scheme.len() < 2 || !scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Ok(());
    }
    if !is_object(path) {
        return Err(Error::usage(format!("nybble cannot reach {scheme}:// addresses"))
            .with_help("give a path, or an s3://, az:// or gs:// URL"));
    }
    let has_password =
        rest.split_once('@').is_some_and(|(user, _)| user.split('/').next().is_some_and(|it| it.contains(':')));
    let query = rest.split_once('?').map(|(_, query)| query.to_lowercase()).unwrap_or_default();
    if has_password || query.contains("sig=") || query.contains("signature=") {
        return Err(Error::usage(format!("this {scheme}:// URL holds a key or a signature"))
            .with_help("put it in the environment, as in AWS_SECRET_ACCESS_KEY or AZURE_STORAGE_SAS_TOKEN"));
    }
    Ok(())
}
