//! Checking a zip against its manifest, on the receiving side.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::Path;

use chrono::Utc;
use nybble_diagnostics::{Error, Result};
use serde::Serialize;

use super::bundle::Checksummed;
use super::manifest::{self, Archive, Entry, Manifest, Unreadable};
use crate::console::{self, counted, printable};

#[derive(Serialize)]
struct Verdict {
    zip: String,
    valid: bool,
    expired: bool,
    problems: Vec<String>,
    manifest: Option<Manifest>,
}

pub(super) fn run(path: &Path, as_json: bool) -> Result<()> {
    let (problems, manifest) = match Manifest::read(path) {
        Ok((manifest, mut archive)) => (problems(&manifest, &mut archive), Some(manifest)),
        Err(Unreadable::Damaged(why) | Unreadable::Foreign(why)) => (vec![why], None),
    };
    let expired = manifest.as_ref().is_some_and(|manifest| manifest.has_expired(Utc::now()));
    let verdict = Verdict { zip: path.display().to_string(), valid: problems.is_empty(), expired, problems, manifest };
    let printed = if as_json { console::print_json(&verdict) } else { Ok(()) };
    let Some(manifest) = verdict.manifest.filter(|_| verdict.valid) else {
        let message = format!("{} is not a whole snapshot: {}", verdict.zip, verdict.problems.join("; "));
        return Err(Error::refused(message).with_help("fetch it again, or have it remade with --force"));
    };
    if expired {
        console::note(printable(&format!("it expired at {}", manifest.expires.as_deref().unwrap_or_default())));
    }
    if as_json {
        return printed;
    }
    let rows = manifest.rows().map(|rows| format!(", {}", counted(rows, "row"))).unwrap_or_default();
    let Manifest { owner, publication, created, files, .. } = manifest;
    let (zip, partition, files) = (verdict.zip, owner.partition, counted(files.len() as u64, "file"));
    console::print(printable(&format!(
        "{zip} is whole: partition {partition} of {publication}, {files}{rows}, made {created}"
    )))
}

fn problems(manifest: &Manifest, archive: &mut Archive) -> Vec<String> {
    let mut listed = HashSet::from([manifest::ENTRY.as_bytes()]);
    let mut problems = Vec::new();
    for file in &manifest.files {
        let is_first = listed.insert(file.name.as_bytes());
        let problem = if is_first { check(file, archive).err() } else { Some("is listed twice".to_owned()) };
        problems.extend(problem.map(|why| format!("{} {why}", file.name)));
    }
    let unlisted = archive.file_names_raw().filter(|name| !listed.contains(name));
    problems.extend(unlisted.map(|name| format!("{} is not in the manifest", String::from_utf8_lossy(name))));
    problems.extend(archive.has_duplicate_names().then(|| "two files have one name".to_owned()));
    problems
}

fn check(file: &Entry, archive: &mut Archive) -> Result<(), String> {
    if file.name.contains(':') || file.name.split(['/', '\\']).any(|part| matches!(part, "" | "..")) {
        return Err("would be unpacked outside its folder".into());
    }
    let at = archive.index_for_name(&file.name).ok_or("is missing")?;
    let entry = archive.by_index(at).map_err(|error| format!("is damaged: {error}"))?;
    if entry.size() != file.bytes {
        return Err(format!("has {}, not {}", counted(entry.size(), "byte"), console::count(file.bytes)));
    }
    let mut sum = Checksummed::new(io::sink());
    io::copy(&mut entry.take(file.bytes.saturating_add(1)), &mut sum)
        .map_err(|error| format!("is damaged: {error}"))?;
    if sum.finish() == (file.bytes, file.sha256.clone()) { Ok(()) } else { Err("does not match its checksum".into()) }
}
