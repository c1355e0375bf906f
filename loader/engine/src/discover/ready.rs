//! Whether a file has finished arriving.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nybble_diagnostics::{Error, Result};
use nybble_storage::files;

use super::choose::InboxFile;
use crate::config::{Ready, Source};

/// A source's `ready`, with its manifests read.
pub(crate) struct Readiness<'a> {
    ready: &'a Ready,
    manifests: Vec<PathBuf>,
    /// The names that the manifests list, each with its size if that is given.
    listed: HashMap<String, Option<u64>>,
}

/// The marker of a file: beside it, with `{name}` and `{stem}` filled in.
pub(crate) fn marker(ready: &Ready, file: &Path) -> Option<PathBuf> {
    let (name, stem) = (file.file_name()?.to_string_lossy(), file.file_stem()?.to_string_lossy());
    let parts = ready.marker.as_ref()?.split("{name}").map(|part| part.replace("{stem}", &stem));
    Some(file.with_file_name(parts.collect::<Vec<_>>().join(&name)))
}

impl<'a> Readiness<'a> {
    pub(crate) fn of(source: &'a Source) -> Result<Self> {
        let (mut manifests, mut listed) = (Vec::new(), HashMap::new());
        if let Some(pattern) = &source.ready.manifest {
            let whole = pattern.matches()?.into_iter().filter(|found| !pattern.is_temporary(&found.name));
            manifests.extend(whole.map(|found| found.path));
        }
        for path in &manifests {
            let bytes = files::read(path)?;
            let text = encoding_rs::UTF_8.decode(&bytes).0;
            // z/OS ends lines with NEL, and DOS a file with Ctrl-Z.
            let lines = text.split(['\r', '\n', '\u{85}', '\u{1a}']);
            for line in lines.map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
                let sized =
                    line.rsplit_once([' ', '\t', ',', ';']).and_then(|(name, size)| Some((name, size.parse().ok()?)));
                let name = sized.map_or(line, |(name, _)| name).trim_end_matches([' ', '\t', ',', ';']);
                listed.insert(name.to_owned(), sized.map(|(_, size)| size));
            }
        }
        Ok(Self { ready: &source.ready, manifests, listed })
    }

    /// Whether a file that the pattern matches is a marker or a manifest, and so no data.
    pub(crate) fn is_signal(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_marker = self.ready.marker.as_ref().is_some_and(|marker| {
            let marker = marker.rsplit('/').next().unwrap_or_default().replace("{stem}", "{name}");
            match marker.split_once("{name}") {
                Some(("", "")) => false,
                Some((before, after)) => name.starts_with(before) && name.ends_with(after),
                None => name == marker,
            }
        });
        is_marker || self.manifests.iter().any(|manifest| manifest == path)
    }

    /// The names that a manifest promises.
    pub(crate) fn promised(&self) -> impl Iterator<Item = &str> {
        self.listed.keys().map(String::as_str)
    }

    /// Why the file may not be read yet, if it may not.
    pub(crate) fn objection(&self, file: &InboxFile) -> Result<Option<String>> {
        if let Some(marker) = marker(self.ready, &file.path) {
            let name = marker.file_name().unwrap_or_default().display();
            match files::status(&marker).map(|status| status.modified) {
                Ok(marked) if marked >= file.modified => {}
                Ok(_) => return Ok(Some(format!("it has changed since its marker {name} was written"))),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    return Ok(Some(format!("there is no {name} yet")));
                }
                Err(error) => return Err(Error::cannot("read", &marker, error)),
            }
        }
        if self.ready.manifest.is_some() {
            match self.listed.get(&file.name) {
                None => return Ok(Some("no manifest lists it yet".into())),
                Some(Some(size)) if *size != file.size => {
                    return Ok(Some(format!("it has {} bytes, and its manifest says {size}", file.size)));
                }
                Some(_) => {}
            }
        }
        let age = file.modified.elapsed().unwrap_or_default();
        Ok(self.ready.min_age.filter(|min_age| age < *min_age).map(|min_age| {
            let [age, min_age] = [Duration::from_secs(age.as_secs()), min_age].map(humantime::format_duration);
            format!("it was written {age} ago, and min_age is {min_age}")
        }))
    }
}
