//! One zip for each partition of a publication.
//!
//! SQL Server makes a [`merge`] publication's snapshots, and nybble makes those of other warehouses from their
//! [`tables`]. Either way each becomes a [`bundle`] with a [`manifest`], in the publication's [`outbox`].

mod bundle;
pub mod manifest;
mod merge;
mod names;
mod outbox;
mod report;
pub mod shares;
mod split;
mod spool;
mod tables;
pub mod verify;

use nybble_diagnostics::{Error, Result};
use nybble_replication::sqlserver::{Margin, is_sql_server};

use crate::Context;
use crate::config::replication::Snapshot;
use crate::report::snapshot::Refreshed;

const DEFAULT_MARGIN: Margin = Margin::Share(0.2);
const DEFAULT_PARALLEL: usize = 2;

/// What one refresh is asked to do.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub warehouse: &'a str,
    pub distributor: Option<&'a str>,
    pub dry_run: bool,
    pub force: bool,
    /// Empty means all.
    pub only: &'a [String],
    pub context: &'a Context,
}

impl Request<'_> {
    fn wants(&self, partition: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|name| name == partition)
    }
}

/// Refuses a snapshot that this warehouse cannot make as it is described.
pub fn check(snapshot: &Snapshot, warehouse: &str) -> Result<()> {
    if snapshot.tables.is_empty() && !is_sql_server(warehouse) {
        let message =
            format!("the warehouse has no merge replication to make the snapshots of {}", snapshot.publication);
        return Err(Error::usage(message)
            .with_help("give its [[replication.snapshot]] `tables` and `partition_by`, and nybble makes them"));
    }
    Ok(())
}

/// Brings each publication's zips up to date. No failure stops another partition or publication.
pub async fn refresh_all(snapshots: &[Snapshot], request: Request<'_>) -> (Vec<Refreshed>, Result<()>) {
    let (mut all, mut outcome) = (Vec::new(), Ok(()));
    for snapshot in snapshots {
        let mut report = Refreshed::new(snapshot);
        let done = match is_sql_server(request.warehouse) {
            true => merge::refresh(snapshot, request, &mut report).await,
            false => tables::refresh(snapshot, request, &mut report).await,
        };
        report.error = done.as_ref().err().map(|failure| failure.to_string());
        outcome = outcome.and(done).and(request.context.check()).and(report.outcome());
        all.push(report);
    }
    (all, outcome)
}

/// Runs file work off the runtime's own threads. It is never abandoned, so that it leaves no partial file.
async fn blocking<T: Send + 'static>(
    context: &Context,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    context.check()?;
    tokio::task::spawn_blocking(work).await.map_err(Error::external)?
}
