//! Where a source's files are.

use std::path::{Path, PathBuf};

use nybble_codecs::Input;
use nybble_diagnostics::{Error, Result};
use nybble_storage::Pattern;

pub enum Files {
    Matching(Vec<Pattern>),
    /// From the command line. A pipe has been drained, so that it can be read twice.
    Named(Vec<(PathBuf, Input)>),
}

pub(super) fn parse_pattern(directory: &Path, text: &str) -> Result<Pattern> {
    nybble_storage::paths::check(text.as_ref())?;
    if text.is_empty() || text.ends_with(std::path::is_separator) || directory.join(text).is_dir() {
        let everything = Path::new(text).join("*");
        return Err(Error::usage(format!("`{text}` names a folder, not files"))
            .with_help(format!("write \"{}\" for every file in it", everything.display())));
    }
    if nybble_platform::with_slashes(text).contains('\\') {
        return Err(Error::usage(format!("`{text}` has a backslash")).with_help("separate folders with /"));
    }
    Pattern::parse(directory, text)
}

pub(super) fn parse_patterns(directory: &Path, texts: &[String]) -> Result<Vec<Pattern>> {
    let mut patterns = texts.iter().map(|text| parse_pattern(directory, text)).collect::<Result<Vec<_>>>()?;
    let first = patterns.first().ok_or_else(|| Error::usage("`files` is empty"))?.folder.clone();
    // As typed, so that names do not depend on where the pipeline file is, or where it is run from.
    let typed = |pattern: &Pattern| pattern.folder.strip_prefix(directory).unwrap_or(&pattern.folder).to_owned();
    if patterns.iter().any(|pattern| pattern.folder != first) {
        let folders: Vec<PathBuf> = patterns.iter().map(typed).collect();
        let common = folders[0].ancestors().find(|above| folders.iter().all(|folder| folder.starts_with(above)));
        for (pattern, folder) in patterns.iter_mut().zip(&folders) {
            let own = common.and_then(|common| folder.strip_prefix(common).ok()).unwrap_or(folder);
            let parts = own.components().filter(|part| matches!(part, std::path::Component::Normal(_)));
            pattern.prefix = parts.map(|part| format!("{}/", part.as_os_str().display())).collect();
        }
    }
    Ok(patterns)
}
