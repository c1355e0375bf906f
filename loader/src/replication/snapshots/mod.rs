//! `replication snapshots`: one zip for each partition of a publication.
//!
//! SQL Server makes a [`merge`] publication's snapshots, and nybble makes those of other warehouses from their
//! [`tables`]. Either way each becomes a [`bundle`] with a [`manifest`], in the publication's [`outbox`].

mod bundle;
mod manifest;
mod merge;
mod names;
mod outbox;
mod report;
mod shares;
mod split;
mod spool;
mod tables;
mod verify;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use nybble_diagnostics::{Error, Result};
use nybble_replication::sqlserver::{Margin, is_sql_server};
use serde_json::json;

pub(crate) use self::report::{Action, Refreshed};
use super::Target;
use crate::pipeline::replication::{Snapshot, parse_margin};
use crate::pipeline::values::parse_duration;
use crate::{console, interrupt};

const DEFAULT_MARGIN: Margin = Margin::Share(0.2);
const DEFAULT_PARALLEL: usize = 2;

/// Refresh and zip each partition's snapshot, or check a zip
#[derive(clap::Args)]
#[command(after_help = r"Examples:
  nybble replication snapshots night.toml --dry-run
  nybble replication snapshots night.toml --force --partition FRED
  nybble replication snapshots --warehouse sqlserver://... --publication Prescriptions --to outbox \
      --map '\\dist\repldata=/mnt/repldata'
  nybble replication snapshots --verify FRED.zip")]
pub(crate) struct Arguments {
    #[command(flatten)]
    target: Target,

    /// Only this publication [default: each [[replication.snapshot]] of the pipeline]
    #[arg(long, value_name = "NAME")]
    publication: Option<String>,

    /// The folder that holds a folder of zips for each publication
    #[arg(long, value_name = "FOLDER")]
    to: Option<PathBuf>,

    /// Only this partition, and withdraw nothing. Repeatable
    #[arg(long = "partition", value_name = "NAME")]
    partitions: Vec<String>,

    /// Where this machine has a folder that the server names. Repeatable
    #[arg(long, value_name = "UNC=FOLDER", value_parser = shares::parse)]
    map: Vec<(String, PathBuf)>,

    /// How long before it expires a snapshot is due: a share of the retention, or a time [default: 20%]
    #[arg(long, value_name = "MARGIN", value_parser = parse_margin)]
    refresh_before: Option<Margin>,

    /// How many partitions to work on at once [default: 2]
    #[arg(long, value_name = "N")]
    max_parallel: Option<NonZeroUsize>,

    /// How long to wait for one partition's Agent job [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,

    /// List each partition and what it needs, but change nothing
    #[arg(long)]
    dry_run: bool,

    /// Remake snapshots that are not due
    #[arg(long)]
    force: bool,

    /// Check a zip against its manifest; needs no warehouse
    #[arg(long, value_name = "ZIP", conflicts_with_all = ["publication", "to", "partitions", "dry_run", "force"])]
    verify: Option<PathBuf>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

/// What one refresh is asked to do.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) warehouse: &'a str,
    pub(crate) distributor: Option<&'a str>,
    pub(crate) dry_run: bool,
    pub(crate) force: bool,
    /// Empty means all.
    pub(crate) only: &'a [String],
}

impl Request<'_> {
    fn wants(&self, partition: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|name| name == partition)
    }
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    if let Some(zip) = &arguments.verify {
        return verify::run(zip, arguments.json);
    }
    let target = arguments.target.clone().resolve()?;
    let request = Request {
        warehouse: &target.warehouse,
        distributor: target.distributor.as_deref(),
        dry_run: arguments.dry_run,
        force: arguments.force,
        only: &arguments.partitions,
    };
    let wanted = arguments.snapshots(&target.pipeline.replication.snapshots)?;
    wanted.iter().try_for_each(|snapshot| check(snapshot, request.warehouse))?;
    interrupt::watch();
    let (all, outcome) = refresh_all(&wanted, request).await;
    let printed = match arguments.json {
        true => console::print_json(&json!({ "dry_run": request.dry_run, "snapshots": all })),
        false => all.iter().filter(|it| it.error.is_none()).try_for_each(|it| console::print(it.text(usize::MAX))),
    };
    let is_known = |name: &&String| all.iter().flat_map(|it| &it.partitions).any(|line| line.partition == **name);
    outcome.and(printed)?;
    match request.only.iter().find(|name| !is_known(name)) {
        Some(name) => Err(Error::usage(format!("there is no partition {name}")).with_help("--dry-run lists them")),
        None => Ok(()),
    }
}

impl Arguments {
    /// The pipeline's snapshots that the flags choose, with the flags in place of their keys.
    fn snapshots(&self, listed: &[Snapshot]) -> Result<Vec<Snapshot>> {
        let is_chosen = |it: &&Snapshot| {
            self.publication.as_ref().is_none_or(|name| name.to_lowercase() == it.publication.to_lowercase())
        };
        let mut chosen: Vec<_> = listed.iter().filter(is_chosen).cloned().collect();
        if chosen.is_empty() {
            let Some(publication) = self.publication.clone().filter(|_| self.to.is_some()) else {
                let of = self.publication.as_ref().map(|name| format!(" for {name}")).unwrap_or_default();
                return Err(Error::usage(format!("there is no [[replication.snapshot]]{of}"))
                    .with_help("name a pipeline file that has one, or give --publication and --to"));
            };
            chosen.push(Snapshot { publication, ..Snapshot::default() });
        }
        let with_flags = |keys: Snapshot| Snapshot {
            to: self.to.clone().unwrap_or(keys.to),
            refresh_before: self.refresh_before.or(keys.refresh_before),
            max_parallel: self.max_parallel.or(keys.max_parallel),
            timeout: self.timeout.or(keys.timeout),
            paths: [keys.paths, self.map.clone()].concat(),
            ..keys
        };
        Ok(chosen.into_iter().map(with_flags).collect())
    }
}

/// Refuses a snapshot that this warehouse cannot make as it is described.
pub(crate) fn check(snapshot: &Snapshot, warehouse: &str) -> Result<()> {
    if snapshot.tables.is_empty() && !is_sql_server(warehouse) {
        let message =
            format!("the warehouse has no merge replication to make the snapshots of {}", snapshot.publication);
        return Err(Error::usage(message)
            .with_help("give its [[replication.snapshot]] `tables` and `partition_by`, and nybble makes them"));
    }
    Ok(())
}

/// Brings each publication's zips up to date. No failure stops another partition or publication.
pub(crate) async fn refresh_all(snapshots: &[Snapshot], request: Request<'_>) -> (Vec<Refreshed>, Result<()>) {
    let (mut all, mut outcome) = (Vec::new(), Ok(()));
    for snapshot in snapshots {
        let mut report = Refreshed::new(snapshot);
        let done = match is_sql_server(request.warehouse) {
            true => merge::refresh(snapshot, request, &mut report).await,
            false => tables::refresh(snapshot, request, &mut report).await,
        };
        report.error = done.as_ref().err().map(|failure| failure.to_string());
        outcome = outcome.and(done).and(interrupt::check()).and(report.outcome());
        all.push(report);
    }
    (all, outcome)
}

/// Runs file work off the runtime's own threads. It is never abandoned, so that it leaves no partial file.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    interrupt::check()?;
    tokio::task::spawn_blocking(work).await.map_err(Error::external)?
}
