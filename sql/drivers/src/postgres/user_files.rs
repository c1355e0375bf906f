//! Where libpq looks for a user's own files.

use std::path::PathBuf;

/// On Unix it is this path in the home folder. On Windows it has this name in `%APPDATA%\postgresql`.
pub(super) fn find(variable: &dyn Fn(&str) -> Option<String>, on_unix: &str, on_windows: &str) -> Option<PathBuf> {
    Some(match cfg!(windows) {
        true => PathBuf::from(variable("APPDATA")?).join("postgresql").join(on_windows),
        false => PathBuf::from(variable("HOME")?).join(on_unix),
    })
}
