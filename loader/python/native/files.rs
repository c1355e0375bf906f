//! Finding and opening files.

use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use nybble_codecs::{Input, Split};
use nybble_diagnostics::{Error, ErrorKind, Result};
use nybble_platform::{FileKind, OpenFiles};
use nybble_storage::files::{self, Status, unreadable};
use nybble_storage::{Pattern, paths};
use pyo3::prelude::*;
use serde_json::json;

use crate::threads::interruptible;

/// Inputs, each in the version that it had when it was opened.
#[pyclass(frozen, module = "nybble._native")]
pub(crate) struct Files {
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) inputs: Vec<Input>,
    /// The number of the first among all the files of a Spark job.
    pub(crate) first_id: i32,
}

#[pymethods]
impl Files {
    #[staticmethod]
    fn open(py: Python<'_>, patterns: Vec<PathBuf>) -> PyResult<Self> {
        interruptible(py, move |_| {
            let (paths, inputs) = Pattern::open_distinct(&patterns)?.into_iter().unzip();
            Ok(Self { paths, inputs, first_id: 0 })
        })
    }

    /// One split of a file that must still be as `list_files` found it. No split is the whole.
    #[staticmethod]
    #[pyo3(signature = (path, version, id, split = None))]
    fn split(py: Python<'_>, path: PathBuf, version: String, id: i32, split: Option<String>) -> PyResult<Self> {
        interruptible(py, move |_| {
            let split: Option<Split> = split.as_deref().map(serde_json::from_str).transpose().map_err(Error::usage)?;
            let input = split.into_iter().fold(open_version(&path, &version)?, Input::with_split);
            Ok(Self { paths: vec![path], inputs: vec![input], first_id: id })
        })
    }
}

pub(crate) fn open_version(path: &Path, version: &str) -> Result<Input> {
    let status = files::status(path).map_err(|error| unreadable(path, &error))?;
    if status.version() != version {
        let error = Error::new(ErrorKind::Io, format!("{} has changed since the job listed it", path.display()));
        return Err(error.with_help("wait until the transfer has finished, then run again").in_file(path.display()));
    }
    status.open(path)
}

/// As Hadoop reads a path: the files that it matches, and those in the folders that it matches.
fn listed(text: &str) -> Result<Vec<(PathBuf, Status)>> {
    let path = Path::new(text);
    paths::check(path)?;
    let has_wildcards = text.contains(['*', '?', '[']);
    let mut found = Vec::new();
    match files::status(path) {
        Ok(status) if status.kind != FileKind::Folder && !text.ends_with('/') => {
            return Ok(vec![(path.into(), status)]);
        }
        Err(_) if has_wildcards => found = Pattern::parse(Path::new("."), text)?.files()?,
        Err(error) if !paths::is_object(path) || error.kind() != io::ErrorKind::NotFound => {
            return Err(unreadable(path, &error));
        }
        _ => {}
    }
    found.extend(Pattern::parse(Path::new("."), &format!("{}/*", text.trim_end_matches('/')))?.files()?);
    // Such as `_SUCCESS`.
    found.retain(|(path, _)| !path.file_name().is_some_and(|name| name.to_string_lossy().starts_with('_')));
    Ok(found)
}

/// A JSON array with an object for each file.
#[pyfunction]
pub(crate) fn list_files(py: Python<'_>, path: String) -> PyResult<String> {
    interruptible(py, move |_| {
        let open_files = OpenFiles::default();
        let describe = |(path, status): (PathBuf, Status)| {
            let is_object = status.object.is_some();
            json!({
                "path": paths::absolute(&path).to_string_lossy(),
                "version": status.version(),
                "size": status.size,
                "modified": status.modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
                "is_object": is_object,
                "has_writer": !is_object && open_files.writer(&path).is_some(),
            })
        };
        Ok(serde_json::Value::from_iter(listed(&path)?.into_iter().map(describe)).to_string())
    })
}

#[pyfunction]
pub(crate) fn create_folder(py: Python<'_>, path: PathBuf) -> PyResult<()> {
    interruptible(py, move |_| paths::check(&path).and_then(|()| files::create_folder(&path)))
}
