//! Where a source's files are.

use std::path::{Path, PathBuf};

use nybble_codecs::Input;
use nybble_diagnostics::{Error, Result};
use nybble_storage::Pattern;

use super::resolve;

pub enum Files {
    Matching(Vec<Pattern>),
    /// From the command line. A pipe has been drained, so that it can be read twice.
    Named(Vec<(PathBuf, Input)>),
}

pub(super) fn parse_pattern(directory: &Path, text: &str) -> Result<Pattern> {
    let fixed = &text[..text.find(['*', '?', '[']).unwrap_or(text.len())];
    if fixed == text && (text.is_empty() || text.ends_with('/') || directory.join(text).is_dir()) {
        let everything = Path::new(text).join("*");
        return Err(Error::usage(format!("`{text}` names a folder, not files"))
            .with_help(format!("write \"{}\" for every file in it", everything.display())));
    }
    if text.contains('\\') {
        return Err(Error::usage(format!("`{text}` has a backslash")).with_help("separate folders with /"));
    }
    let (folder, wildcards) = text.split_at(fixed.rfind('/').map_or(0, |slash| slash + 1));
    let wildcards = glob::Pattern::new(wildcards).map_err(|error| Error::usage(format!("`{text}`: {}", error.msg)))?;
    let folder = if folder.is_empty() { directory.to_owned() } else { resolve(directory, folder) };
    Ok(Pattern { folder: folder.components().collect(), wildcards, prefix: String::new() })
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
