//! The snapshots that SQL Server makes for a merge publication. They are copied, as it goes on using its own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::Utc;
use futures::{StreamExt, stream};
use nybble_diagnostics::{Error, Result};
use nybble_replication::sqlserver::{Due, Partition, SqlServer};
use nybble_storage::files::status;
use zip::CompressionMethod;

use super::bundle::Bundle;
use super::manifest::{self, Entry, Manifest, Owner};
use super::outbox::{Outbox, Place};
use super::{DEFAULT_MARGIN, DEFAULT_PARALLEL, Request, blocking, shares};
use crate::config::replication::Snapshot;
use crate::format::roughly;
use crate::report::snapshot::{Line, Refreshed, State};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);

fn owner(partition: &Partition) -> Owner {
    Owner { partition: partition.name(), login: partition.login.clone(), host: partition.host.clone() }
}

/// Both times are the server's, so this machine's clock has no say in whether a zip is older than its snapshot.
fn state(partition: &Partition, place: &Place) -> State {
    match (partition.due, place.manifest()) {
        (Due::NeverMade, _) => State::NeverMade,
        (Due::Expired, _) => State::Expired,
        (Due::NearlyDue, _) => State::NearlyDue,
        (Due::Fresh, None) if place.is_damaged() => State::ZipDamaged,
        (Due::Fresh, None) => State::ZipMissing,
        (Due::Fresh, Some(zip)) if Some(&zip.state) != partition.refreshed.as_ref() => State::ZipOutdated,
        (Due::Fresh, Some(_)) => State::Fresh,
    }
}

pub(super) async fn refresh(snapshot: &Snapshot, request: Request<'_>, report: &mut Refreshed) -> Result<()> {
    let server = SqlServer::open(request.warehouse, request.distributor)?;
    let margin = snapshot.refresh_before.unwrap_or(DEFAULT_MARGIN);
    let list = || request.context.unless_stopped(async { server.partitions(&snapshot.publication, margin).await });
    // A mistyped publication creates no folder, and yet the list that counts is read under the folder's lock.
    let mut listed = list().await?;
    let outbox = Outbox::open(snapshot, request.dry_run)?;
    if !request.dry_run {
        listed = list().await?;
    }
    listed.partitions.sort_by_cached_key(owner);
    report.retention = listed.retention.to_string();
    if listed.expires_early {
        report.notes.push("its partitions do not overlap, so any merge outdates a snapshot, and all are due".into());
    }

    let owners: Vec<_> = listed.partitions.iter().map(owner).collect();
    report.withdraw(&outbox, &owners, request);
    let all = listed.partitions.iter().zip(&owners).zip(outbox.places(&owners));
    let wanted: Vec<_> = all.filter(|((_, owner), _)| request.wants(&owner.partition)).collect();
    let (server, retention) = (&server, &listed.retention);
    let see_to = |((partition, owner), place): ((&Partition, &Owner), Place)| {
        let mut line = Line::new(owner, &place, state(partition, &place), request);
        line.age_seconds = partition.age_seconds;
        line.age = match partition.expires_in_seconds {
            Some(_) => partition.age.map(|age| format!("{age:.1} of {retention}")),
            None => partition.age_seconds.map(roughly),
        };
        let (partition, path) = (partition.clone(), place.path);
        async move {
            if line.is_due() && !request.dry_run {
                line.made(make(server, snapshot, partition, request, path).await);
            }
            line
        }
    };
    let most =
        snapshot.max_parallel.map_or(DEFAULT_PARALLEL, usize::from).min(listed.max_parallel.unwrap_or(usize::MAX));
    let lines: Vec<_> = stream::iter(wanted).map(see_to).buffer_unordered(most).collect().await;
    report.partitions.extend(lines);
    report.partitions.sort_by(|a, b| a.partition.cmp(&b.partition));
    Ok(())
}

async fn make(
    server: &SqlServer,
    snapshot: &Snapshot,
    mut partition: Partition,
    request: Request<'_>,
    path: PathBuf,
) -> Result<Manifest> {
    // A missing mapping is found before the server is put to work, where it can be.
    partition.folder.as_ref().map(|folder| shares::locate(folder, &snapshot.paths)).transpose()?;
    if request.force || partition.due != Due::Fresh {
        let (margin, timeout) = (snapshot.refresh_before, snapshot.timeout.unwrap_or(DEFAULT_TIMEOUT));
        let job = server.refresh(&snapshot.publication, &partition, margin.unwrap_or(DEFAULT_MARGIN), timeout);
        partition = request.context.unless_stopped(job).await?;
    }
    let folder = partition.folder.as_ref().ok_or_else(|| Error::refused("the server names no folder for it"))?;
    let folder = shares::locate(folder, &snapshot.paths)?;
    let identity = (owner(&partition), partition.refreshed.unwrap_or_default());
    let manifest = Manifest::new(&snapshot.publication, identity, Utc::now(), partition.expires_in_seconds);
    let context = request.context.clone();
    blocking(request.context, move || zip_folder(&folder, Bundle::create(&path, manifest, context)?)).await
}

fn zip_folder(folder: &Path, mut bundle: Bundle) -> Result<Manifest> {
    let files = list(folder, "")?;
    if files.is_empty() {
        return Err(Error::cannot("copy", folder, "it holds no file").with_help("is its share mounted?"));
    }
    for name in files.keys() {
        let path = folder.join(name);
        bundle.add(Entry { name: name.clone(), ..Entry::default() }, CompressionMethod::Deflated, |out| {
            let copied =
                File::open(&path).and_then(|file| io::copy(&mut io::BufReader::with_capacity(1 << 20, file), out));
            copied.map(drop).map_err(|error| Error::cannot("copy", &path, error))
        })?;
    }
    if list(folder, "")? != files {
        return Err(Error::cannot("copy", folder, "it changed meanwhile").with_help("run again once its job has ended"));
    }
    bundle.finish()
}

/// The files at any depth, by their names in the zip, each with a stamp that a write would change.
fn list(folder: &Path, prefix: &str) -> Result<BTreeMap<String, String>> {
    let (mut files, unreadable) = (BTreeMap::new(), |error| Error::cannot("read", folder, error));
    for entry in fs::read_dir(folder).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let (path, metadata) = (entry.path(), entry.metadata().map_err(unreadable)?);
        let name = entry.file_name().into_string().ok().map(|name| format!("{prefix}{name}"));
        match name.filter(|name| !name.contains(['\\', ':']) && !name.eq_ignore_ascii_case(manifest::ENTRY)) {
            Some(name) if metadata.is_dir() => files.extend(list(&path, &format!("{name}/"))?),
            Some(name) if metadata.is_file() => files.extend([(name, status(&path).map_err(unreadable)?.stamp)]),
            Some(_) => return Err(Error::cannot("copy", &path, "it is neither a plain file nor a folder")),
            None => return Err(Error::cannot("copy", &path, "a snapshot's zip cannot hold a file of that name")),
        }
    }
    Ok(files)
}
