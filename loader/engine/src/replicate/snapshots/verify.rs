//! Checking a zip against its manifest, on the receiving side.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::Path;

use chrono::Utc;
use nybble_diagnostics::Result;
use serde::Serialize;

use super::bundle::Checksummed;
use super::manifest::{self, Archive, Entry, Manifest, Unreadable};
use crate::Context;
use crate::format::{count, counted};

#[derive(Serialize)]
pub struct Verdict {
    pub zip: String,
    pub valid: bool,
    pub expired: bool,
    pub problems: Vec<String>,
    pub manifest: Option<Manifest>,
}

pub fn verify(path: &Path) -> Verdict {
    let (problems, manifest) = match Manifest::read(path) {
        Ok((manifest, mut archive)) => (problems(&manifest, &mut archive), Some(manifest)),
        Err(Unreadable::Damaged(why) | Unreadable::Foreign(why)) => (vec![why], None),
    };
    let expired = manifest.as_ref().is_some_and(|manifest| manifest.has_expired(Utc::now()));
    Verdict { zip: path.display().to_string(), valid: problems.is_empty(), expired, problems, manifest }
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
        return Err(format!("has {}, not {}", counted(entry.size(), "byte"), count(file.bytes)));
    }
    let mut sum = Checksummed::new(io::sink(), Context::default());
    io::copy(&mut entry.take(file.bytes.saturating_add(1)), &mut sum)
        .map_err(|error| format!("is damaged: {error}"))?;
    if sum.finish() == (file.bytes, file.sha256.clone()) { Ok(()) } else { Err("does not match its checksum".into()) }
}
