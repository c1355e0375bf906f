//! The files of an inbox, by what their names have in common.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use nybble_codecs::tabular::column_name;
use nybble_diagnostics::{Error, Result};
use nybble_storage::transfer::temporary_mark;
use regex::regex;
use serde::Deserialize;

use super::{comment, quoted};
use crate::config::sequence::Order;

const MARKERS: [&str; 5] = [".done", ".ok", ".trg", ".ready", ".end"];
/// Parts of a name that say what kind of file it is.
const EXTENSIONS: [&str; 15] =
    ["dat", "data", "bin", "txt", "ps", "gz", "csv", "tsv", "xlsx", "xlsm", "xls", "ods", "parquet", "jsonl", "ndjson"];

pub(super) struct File {
    pub(super) name: String,
    pub(super) path: PathBuf,
    pub(super) size: u64,
}

pub(super) struct Series {
    /// For its source and its table.
    pub(super) name: String,
    pub(super) pattern: String,
    /// By name.
    pub(super) files: Vec<File>,
    /// Its files' names have a date or a number.
    pub(super) is_numbered: bool,
    marker: Option<String>,
}

/// The part of a name that changes from file to file.
fn serial(name: &str) -> Vec<regex::Match<'_>> {
    let found = regex!(r"(?i)G\d{4}V\d\d|\d{4}[-_.]\d\d[-_.]\d\d|\d{4,}|\b\d+\b|\d+$").find_iter(name);
    found.collect()
}

/// A name with `wildcard` for each such part.
fn with_wildcards(name: &str, wildcard: impl Fn(&str) -> String) -> String {
    let (mut pattern, mut end) = (String::new(), 0);
    for part in serial(name) {
        pattern += &(glob::Pattern::escape(&name[end..part.start()]) + &wildcard(part.as_str()));
        end = part.end();
    }
    pattern + &glob::Pattern::escape(&name[end..])
}

pub(super) fn in_folder(inbox: &Path) -> Result<Vec<Series>> {
    let mut files = Vec::new();
    nybble_storage::disk::refuse_object(inbox)?;
    for entry in std::fs::read_dir(inbox).map_err(|error| Error::cannot("list", inbox, error))? {
        let path = entry.map_err(|error| Error::cannot("list", inbox, error))?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_data =
            !name.starts_with('.') && temporary_mark(&name, "").is_none() && !super::reading::is_copybook(&path);
        let size = std::fs::metadata(&path).ok().filter(|it| it.is_file() && is_data).map(|it| it.len());
        files.extend(size.map(|size| File { name, path, size }));
    }
    let names: Vec<_> = files.iter().map(|file| file.name.clone()).sorted().collect();
    let marker_of = |name: &str| {
        let suffixes = MARKERS.iter().flat_map(|suffix| [suffix.to_string(), suffix.to_uppercase()]);
        suffixes.into_iter().find(|suffix| names.binary_search(&format!("{name}{suffix}")).is_ok())
    };
    let markers: Vec<_> = names.iter().filter_map(|name| Some(format!("{name}{}", marker_of(name)?))).collect();
    let mut groups = BTreeMap::<String, Vec<File>>::new();
    for file in files.into_iter().filter(|file| !markers.contains(&file.name)).sorted_by(|a, b| a.name.cmp(&b.name)) {
        groups.entry(with_wildcards(&file.name, |_| "*".into())).or_default().push(file);
    }
    let mut words: Vec<Vec<String>> = groups.values().map(|files| words_of(&files[0].name)).collect();
    // Qualifiers that every data set has, as in PROD.BANK.SALES, tell none from the others.
    while words.len() > 1 && words.iter().all(|own| own.len() > 1 && own[0] == words[0][0]) {
        words.iter_mut().for_each(|own| _ = own.remove(0));
    }
    let mut all = Vec::<Series>::new();
    for ((pattern, files), words) in groups.into_iter().zip(words) {
        let is_foreign = |name: &String| !markers.contains(name) && files.iter().all(|file| file.name != *name);
        let takes_others =
            glob::Pattern::new(&pattern).is_ok_and(|it| names.iter().any(|name| it.matches(name) && is_foreign(name)));
        let exact = || with_wildcards(&files[0].name, |part| regex!(r"\d").replace_all(part, "[0-9]").into_owned());
        let base = Some(words.join("_")).filter(|name| !name.is_empty()).unwrap_or("data".into());
        let numbered = (2..).map(|number| format!("{base}_{number}"));
        let name = std::iter::once(base.clone()).chain(numbered).find(|name| all.iter().all(|it| it.name != *name));
        all.push(Series {
            name: name.unwrap_or(base),
            is_numbered: !serial(&files[0].name).is_empty(),
            marker: files.iter().find_map(|file| marker_of(&file.name)),
            pattern: if takes_others { exact() } else { pattern },
            files,
        });
    }
    if all.is_empty() { Err(Error::refused(format!("{} has no files", inbox.display()))) } else { Ok(all) }
}

fn words_of(name: &str) -> Vec<String> {
    let plain = column_name(&with_wildcards(name, |_| " ".into()));
    let mut words: Vec<_> = plain.split('_').filter(|word| !word.is_empty()).map(str::to_owned).collect();
    while words.len() > 1 && words.last().is_some_and(|last| EXTENSIONS.contains(&last.as_str())) {
        words.pop();
    }
    words
}

impl Series {
    /// The last that is not empty.
    pub(super) fn newest(&self) -> &File {
        self.files.iter().rfind(|file| file.size > 0).unwrap_or(&self.files[0])
    }

    /// Whether this `sequence` places every file, and if so whether none is missing between them.
    fn fits(&self, value: &str) -> Option<bool> {
        let order = Order::deserialize(value.parse::<toml::Value>().ok()?).ok()?;
        let sequence = order.sequence()?;
        let places: Vec<_> =
            self.files.iter().map(|file| Some(sequence.find(&file.name).ok()?.value)).collect::<Option<_>>()?;
        Some(places.into_iter().sorted().tuple_windows().all(|(a, b)| sequence.missing_between(a, b).is_none()))
    }

    /// The lines for `sequence` and `ready`.
    pub(super) fn keys(&self) -> String {
        let every = ["weekday", "week", "month"].map(|every| format!("{{ kind = \"date\", every = \"{every}\" }}"));
        let kinds =
            [vec![quoted("generation")], [quoted("date")].into_iter().chain(every).collect(), vec![quoted("number")]];
        let mut text = String::new();
        if let Some(values) = kinds.iter().find(|values| self.is_numbered && self.fits(&values[0]).is_some()) {
            let unbroken = values.iter().find(|value| self.fits(value) == Some(true));
            text += &comment("GUESS: their names put them in order, and a run stops if one is missing.");
            text += &format!("sequence = {}\n", unbroken.unwrap_or(&values[0]));
            if unbroken.is_none() {
                text += &comment("GUESS: some are missing already. Remove this once the sequence is whole.");
                text += "on_gap = \"allow\"\n";
            }
        }
        text.extend(self.marker.iter().map(|marker| format!("ready = {{ marker = {} }}\n", quoted(marker))));
        text
    }
}
