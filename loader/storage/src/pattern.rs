//! Which files a pattern matches.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use glob::MatchOptions;
use nybble_codecs::Input;
use nybble_diagnostics::{Error, Result};
use nybble_platform::{FileKind, NAMES_HAVE_CASE};

use crate::files::{self, Status};
use crate::object::{self, Address};
use crate::paths::{self, is_object, resolve};
use crate::transfer::temporary_mark;

const WILDCARDS: [char; 3] = ['*', '?', '['];
/// How far `**` descends, so that a loop of links ends.
const MAX_DEPTH: usize = 16;

#[derive(Debug)]
pub struct Pattern {
    /// The part before the first wildcard. On a disk, it must exist.
    pub folder: PathBuf,
    pub wildcards: glob::Pattern,
    /// Goes before the names of its matches, to tell them from those of the source's other folders.
    pub prefix: String,
}

pub struct Match {
    pub path: PathBuf,
    /// Its path below the pattern's folder, after the prefix.
    pub name: String,
    /// A store's listing gives it.
    status: Option<Status>,
}

impl Match {
    pub fn status(&self) -> io::Result<Status> {
        self.status.clone().map_or_else(|| files::status(&self.path), Ok)
    }
}

impl Pattern {
    /// `text` is relative to `directory`.
    pub fn parse(directory: &Path, text: &str) -> Result<Self> {
        paths::check(text.as_ref())?;
        let text = nybble_platform::with_slashes(text);
        let fixed = &text[..text.find(WILDCARDS).unwrap_or(text.len())];
        let (folder, wildcards) = text.split_at(fixed.rfind('/').map_or(0, |slash| slash + 1));
        if folder.ends_with("://") {
            return Err(Error::usage(format!(
                "`{text}` needs a bucket's whole name, and then files, as in s3://bucket/*"
            )));
        }
        let wildcards =
            glob::Pattern::new(wildcards).map_err(|error| Error::usage(format!("`{text}`: {}", error.msg)))?;
        let folder = if folder.is_empty() { directory.to_owned() } else { resolve(directory, folder) };
        let folder = if is_object(&folder) { paths::absolute(&folder) } else { folder.components().collect() };
        Ok(Self { folder, wildcards, prefix: String::new() })
    }

    /// In no order. Folders may be among them.
    pub fn matches(&self) -> Result<Vec<Match>> {
        let Self { folder, wildcards, .. } = self;
        // An inbox that is not mounted must not pass for a night with no files.
        if !is_object(folder) && folder.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return Err(Error::refused(format!("the folder {} does not exist", folder.display()))
                .with_help("create or mount it; paths in a pipeline are relative to its file"));
        }
        let depth = if wildcards.as_str().contains("**") { MAX_DEPTH } else { wildcards.as_str().matches('/').count() };
        self.walk(folder, "", depth)
    }

    /// The matches in `folder`, whose own name is `above`, and `depth` levels below it.
    fn walk(&self, folder: &Path, above: &str, depth: usize) -> Result<Vec<Match>> {
        let mut found = Vec::new();
        for (entry, is_folder) in entries(folder, depth > 0).map_err(|error| Error::cannot("list", folder, error))? {
            let name = format!("{above}{}", entry.name);
            if is_folder {
                if self.may_lead_to_match(&name) {
                    found.extend(self.walk(&entry.path, &format!("{name}/"), depth - 1)?);
                }
            } else if self.wildcards.matches_with(&name, self.options()) {
                found.push(Match { name: format!("{}{name}", self.prefix), ..entry });
            }
        }
        Ok(found)
    }

    /// As in a shell, `*` passes over the hidden names that transfers in progress often have.
    fn options(&self) -> MatchOptions {
        let case_sensitive = NAMES_HAVE_CASE || is_object(&self.folder);
        MatchOptions { case_sensitive, require_literal_separator: true, require_literal_leading_dot: true }
    }

    /// A folder that cannot be listed is an error, so only those that the pattern leads through are entered.
    fn may_lead_to_match(&self, folder: &str) -> bool {
        let fixed_depth = self.wildcards.as_str().split('/').take_while(|part| *part != "**");
        let matches = |(part, name)| glob::Pattern::new(part).is_ok_and(|part| part.matches_with(name, self.options()));
        fixed_depth.zip(folder.split('/')).all(matches)
    }

    /// Whether a match has a name under which a transfer tool writes, where the pattern does not ask for one.
    pub fn is_temporary(&self, name: &str) -> bool {
        temporary_mark(&name[self.prefix.len()..], self.wildcards.as_str()).is_some()
    }

    /// The files that it matches, but for those with temporary names, with `SALES.9` before `SALES.10`.
    pub fn files(&self) -> Result<Vec<(PathBuf, Status)>> {
        let mut files = Vec::new();
        for found in self.matches()?.into_iter().filter(|found| !self.is_temporary(&found.name)) {
            let status = found.status().map_err(|error| files::unreadable(&found.path, &error))?;
            let path = found.path.strip_prefix(".").unwrap_or(&found.path).to_owned();
            files.extend((status.kind != FileKind::Folder).then_some((path, status)));
        }
        files.sort_by(|a, b| natord::compare(&a.0.to_string_lossy(), &b.0.to_string_lossy()));
        Ok(files)
    }

    /// Opens each file, or those that its wildcards match: no shell expands them in a URL, on Windows or in a script.
    pub fn open_all(
        directory: &Path,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Vec<(PathBuf, Input)>> {
        let mut all = Vec::new();
        for path in paths {
            all.extend(Self::open(directory, path.as_ref())?);
        }
        Ok(all)
    }

    /// As [`open_all`](Self::open_all), but each file only once, however it is named. A pipe is drained, so that it can
    /// be read twice.
    pub fn open_distinct(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<(PathBuf, Input)>> {
        let mut seen = HashSet::new();
        let all = Self::open_all(Path::new("."), paths)?;
        let distinct = all.into_iter().filter(|(path, _)| seen.insert(paths::absolute(path)));
        distinct.map(|(path, input)| Ok((path, input.spooled()?))).collect()
    }

    fn open(directory: &Path, path: &Path) -> Result<Vec<(PathBuf, Input)>> {
        let whole = resolve(directory, path);
        let Some(text) = path.to_str().filter(|text| text.contains(WILDCARDS) && (is_object(path) || !whole.exists()))
        else {
            return Ok(vec![(whole.clone(), files::open(&whole)?)]);
        };
        let pattern = Self::parse(directory, text)?;
        let files = if is_object(path) || pattern.folder.exists() { pattern.files()? } else { Vec::new() };
        if files.is_empty() {
            return Err(Error::new(nybble_diagnostics::ErrorKind::Io, format!("no file matches {text}")));
        }
        files.into_iter().map(|(path, status)| status.open(&path).map(|input| (path, input))).collect()
    }
}

/// What a folder holds, each with whether it is a folder. That takes time to tell, and is false unless `tells_folders`.
fn entries(folder: &Path, tells_folders: bool) -> io::Result<Vec<(Match, bool)>> {
    let Some(address) = Address::of(folder) else {
        let entry = |entry: fs::DirEntry| {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            let is_folder = tells_folders && path.is_dir();
            (Match { path, name, status: None }, is_folder)
        };
        return fs::read_dir(folder)?.map(|found| found.map(entry)).collect();
    };
    let listing = object::list(&address)?;
    let entry = |name: String, status| Match { path: address.child(&name).url().into(), name, status };
    let objects = listing.objects.into_iter().map(|(name, found)| (entry(name, Some(found.into())), false));
    let folders = listing.folders.into_iter().filter(|_| tells_folders).map(|name| (entry(name, None), true));
    Ok(objects.chain(folders).collect())
}
