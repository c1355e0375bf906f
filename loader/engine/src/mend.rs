//! Finding how a pipeline has read the records in a file of rejects.

use std::path::Path;

use itertools::Itertools;
use nybble_codecs::Mending;
use nybble_diagnostics::{Error, Result};
use nybble_storage::open_copybook;

use crate::Pipeline;
use crate::config::{Files, Source};

/// For the source of this name, or else the one whose files the rejects came from.
pub fn mending(pipeline: &Pipeline, source: Option<&str>, rejects: &Path) -> Result<Mending> {
    let name = rejects.file_stem().map(Path::new).and_then(Path::file_stem).unwrap_or_default().to_string_lossy();
    let matches = |own: &Source| match &own.files {
        Files::Matching(patterns) => patterns.iter().any(|pattern| pattern.wildcards.matches(&name)),
        Files::Named(_) => false,
    };
    let is_it = |own: &&Source| source.map_or_else(|| matches(own), |name| own.name == name.to_lowercase());
    let source = pipeline.sources.iter().filter(is_it).exactly_one().map_err(|_| {
        Error::usage(format!("nothing says which source has rejected the records in {}", rejects.display()))
            .with_help(format!("name it with --source: {}", pipeline.sources.iter().map(|it| &it.name).join(", ")))
    })?;
    let sequence = source.sequence.as_ref().and_then(|sequence| sequence.find(&name).ok());
    let layout = match &source.layouts[..] {
        [only] => Some(only),
        _ => sequence.and_then(|at| source.layout_for(Some(at.value))),
    };
    let Some(layout) = layout else {
        return Err(Error::usage(format!("{name} does not say which of the layouts of {} it has", source.name))
            .with_help("give its --copybook and reading options, in place of --pipeline"));
    };
    let Some(copybook) = &layout.copybook else {
        return Err(Error::usage(format!("{} is CSV already", rejects.display()))
            .with_help("edit it as it is, keep its name, and load it with --mended"));
    };
    Mending::new(&open_copybook(copybook, &source.options)?, &source.options)
}
