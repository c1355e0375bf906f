//! The places outside a table that may still hold its erased rows.

use std::path::Path;

use itertools::Itertools;
use nybble_diagnostics::Result;
use nybble_storage::files::is_file;
use nybble_storage::paths::resolve;
use nybble_warehouse::{Ledger, TableName, Warehouse};
use serde::{Deserialize, Serialize};

use crate::Pipeline;
use crate::jobs::Graph;
use crate::report::Detail;

#[derive(Default, Serialize)]
pub struct Copies {
    /// Those that the same files were loaded into.
    pub tables: Vec<String>,
    pub job_tables: Vec<String>,
    /// The folders of replication snapshots.
    pub zips: Vec<String>,
    pub rejects: Vec<String>,
    pub input_files: Vec<String>,
}

pub(super) async fn of(
    table: &TableName,
    (pipeline, graph): (&Pipeline, &Graph),
    warehouse: &dyn Warehouse,
    ledger: &Ledger,
) -> Result<Copies> {
    let name = table.canonical();
    let entries: Vec<_> =
        ledger.all_entries().filter(|entry| entry.tables.contains(&name) && entry.bytes > 0).collect();
    let details = warehouse.details(entries.iter().map(|entry| entry.id).collect()).await?;
    let details: Vec<_> = details.into_iter().map(|detail| Detail::deserialize(detail).unwrap_or_default()).collect();
    let input = |(entry, detail): (&&nybble_warehouse::LedgerEntry, &Detail)| match &detail.archived_as {
        // One that cannot be looked for may be there.
        Some(path) => is_file(&resolve(&pipeline.directory, path)).unwrap_or(true).then(|| path.clone()),
        None => Some(entry.name.clone()),
    };
    let is_table = |other: &&String| **other != name && !other.starts_with("the steps for ");
    let jobs = graph.downstream_of(std::slice::from_ref(table));
    let job_tables = jobs.iter().filter_map(|&job| graph.nodes[job].job.table());
    Ok(Copies {
        tables: entries.iter().flat_map(|entry| &entry.tables).filter(is_table).unique().cloned().collect(),
        job_tables: job_tables.map(|table| table.name.to_string()).collect(),
        zips: pipeline.replication.snapshots.iter().map(|snapshot| snapshot.to.display().to_string()).collect(),
        rejects: details
            .iter()
            .filter_map(|detail| detail.rejects_file.clone())
            .filter(|it| Path::new(it).exists())
            .collect(),
        input_files: entries.iter().zip(&details).filter_map(input).unique().collect(),
    })
}
