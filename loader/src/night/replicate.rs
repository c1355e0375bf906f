//! The last stage of a night: waiting for the subscribers, and refreshing the partitions' snapshots.
//!
//! Both are committed with the night as work owed, so that a later run knows itself for a rerun. Neither holds the lock.

use std::time::Duration;

use futures::future::join_all;
use nybble_diagnostics::{Error, ErrorKind, Result};
use nybble_replication as replication;
use nybble_replication::{Latency, Progress, Replication, Topology, Trace};
use nybble_warehouse::{Commit, Owed, Warehouse};
use serde::{Deserialize, Serialize};

use super::progress::spinner;
use super::report::{Outcome, Report};
use super::{Flags, commit, lock};
use crate::interrupt::unless_stopped;
use crate::pipeline::Pipeline;
use crate::pipeline::replication::Wait;
use crate::replication::snapshots::{self, Refreshed, Request};
use crate::replication::{latency, trace};

const WAIT: &str = "replication";
const SNAPSHOTS: &str = "snapshots";
/// How long the questions that only add to the report may take.
const EXTRAS: Duration = Duration::from_secs(60);
/// The closing table lists this many partitions, and any that failed.
const PARTITIONS_SHOWN: usize = 20;

/// A night that has not been seen to reach its subscribers, as the warehouse stores it.
#[derive(Serialize, Deserialize)]
struct Unconfirmed {
    version: u32,
    /// What its pipeline publishes. Any pipeline that publishes one of them takes it up.
    tables: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub(super) struct Replicated {
    pub(super) waits: Vec<Waited>,
    pub(super) snapshots: Vec<Refreshed>,
    #[serde(skip)]
    pub(super) topology: Option<Topology>,
}

#[derive(Debug, Serialize)]
pub(super) struct Waited {
    #[serde(flatten)]
    pub(super) trace: Trace,
    /// Why, if time ran out.
    pub(super) diagnosis: Option<Latency>,
}

impl Replicated {
    pub(super) fn is_empty(&self) -> bool {
        self.waits.is_empty() && self.snapshots.is_empty()
    }

    pub(super) fn sections(&self) -> impl Iterator<Item = String> {
        let wait = |wait: &Waited| [Some(trace::text(&wait.trace)), wait.diagnosis.as_ref().map(latency::text)];
        let snapshots = self.snapshots.iter().filter(|it| it.error.is_none()).map(|it| it.text(PARTITIONS_SHOWN));
        self.waits.iter().flat_map(wait).flatten().chain(snapshots)
    }
}

/// The pipeline's waits, unless its warehouse is a folder: one pipeline runs on every warehouse.
fn waits<'a>(pipeline: &'a Pipeline, flags: &Flags) -> Result<&'a [Wait]> {
    let is_folder = nybble_drivers::is_folder(&pipeline.warehouse(flags.warehouse.as_deref())?);
    Ok(if is_folder { &[] } else { &pipeline.replication.waits })
}

fn published(pipeline: &Pipeline) -> Vec<String> {
    pipeline.publishes.iter().map(|publish| publish.to.canonical()).collect()
}

/// Refuses, before anything is loaded, a stage that could never succeed on this warehouse.
pub(super) fn check(pipeline: &Pipeline, flags: &Flags, report: &mut Report) -> Result<()> {
    let (location, keys) = (pipeline.warehouse(flags.warehouse.as_deref())?, &pipeline.replication);
    keys.snapshots.iter().try_for_each(|snapshot| snapshots::check(snapshot, &location))?;
    let waits = waits(pipeline, flags)?;
    if waits.len() < keys.waits.len() {
        report.notes.push("[[replication.wait]] is skipped, as a warehouse in a folder has no subscribers".into());
    }
    if !waits.is_empty() {
        replication::open(&location, keys.distributor.as_deref())?;
    }
    if replication::sqlserver::is_sql_server(&location) && waits.iter().any(|it| it.audience.publication.is_none()) {
        return Err(Error::usage("on SQL Server, each [[replication.wait]] needs a `publication`"));
    }
    if flags.dry_run {
        let whom = |wait: &Wait| wait.audience.publication.clone().unwrap_or_else(|| "the database".into());
        report.notes.extend(waits.iter().map(|wait| format!("it would wait for the subscribers of {}", whom(wait))));
        let note = |name| format!("it would refresh the snapshots of {name}: see `replication snapshots --dry-run`");
        report.notes.extend(keys.snapshots.iter().map(|snapshot| note(&snapshot.publication)));
    }
    Ok(())
}

/// The kinds of work that this pipeline has after each commit.
fn kinds(pipeline: &Pipeline, flags: &Flags) -> Result<Vec<&'static str>> {
    let kinds = [(WAIT, !waits(pipeline, flags)?.is_empty()), (SNAPSHOTS, !pipeline.replication.snapshots.is_empty())];
    Ok(kinds.into_iter().filter(|(_, has)| *has).map(|(kind, _)| kind).collect())
}

/// What tonight's commit will owe.
pub(super) fn to_owe(pipeline: &Pipeline, flags: &Flags) -> Result<Vec<Owed>> {
    let detail = commit::stored(&Unconfirmed { version: 1, tables: published(pipeline) })?;
    Ok(kinds(pipeline, flags)?.into_iter().map(|kind| Owed::new(kind, detail.clone())).collect())
}

pub(super) fn is_pending(pipeline: &Pipeline, flags: &Flags, owed: &[Owed]) -> Result<bool> {
    Ok(kinds(pipeline, flags)?.into_iter().any(|kind| !owed_by(pipeline, kind, owed).is_empty()))
}

fn owed_by(pipeline: &Pipeline, kind: &str, owed: &[Owed]) -> Vec<u64> {
    let own = published(pipeline);
    let is_ours = |night: Unconfirmed| night.tables == own || night.tables.iter().any(|table| own.contains(table));
    let ours =
        owed.iter().filter(|owed| owed.kind == kind && Unconfirmed::deserialize(&owed.detail).is_ok_and(is_ours));
    ours.map(|owed| owed.id).collect()
}

/// Runs the stage, whatever `earlier` says of those since the commit, and gives the first failure of them all.
pub(super) async fn finish(
    pipeline: &Pipeline,
    warehouse: &dyn Warehouse,
    flags: &Flags,
    earlier: Result<()>,
    report: &mut Report,
) -> Result<()> {
    if pipeline.replication.waits.is_empty() && pipeline.replication.snapshots.is_empty() {
        return earlier;
    }
    let waited = unless_stopped(wait(pipeline, warehouse, flags, earlier.is_ok(), report)).await;
    let refreshed = refresh(pipeline, warehouse, flags, report).await;
    let mut failures =
        earlier.err().into_iter().chain([waited, refreshed].into_iter().filter_map(Result::err).map(unfinished));
    let Some(first) = failures.next() else { return Ok(()) };
    let message = failures.fold(first.to_string(), |message, further| format!("{message}\nalso: {further}"));
    Err(first.with_message(message))
}

fn unfinished(error: Error) -> Error {
    let cause = if error.kind() == ErrorKind::Interrupted { "the run was interrupted" } else { error.message() };
    let message = format!("the tables are published, but {cause}");
    error.with_message(message).with_kind(ErrorKind::AfterCommit)
}

/// While jobs are still owed they may write more, so the wait then stays owed too.
async fn wait(
    pipeline: &Pipeline,
    warehouse: &dyn Warehouse,
    flags: &Flags,
    is_last: bool,
    report: &mut Report,
) -> Result<()> {
    let waits = waits(pipeline, flags)?;
    // These were committed before the markers are posted, so the markers vouch for them.
    let nights = if waits.is_empty() { Vec::new() } else { owed_by(pipeline, WAIT, &warehouse.owed().await?) };
    if waits.is_empty() || (nights.is_empty() && report.jobs.is_empty()) {
        return Ok(());
    }
    let location = pipeline.warehouse(flags.warehouse.as_deref())?;
    let replication = replication::open(&location, pipeline.replication.distributor.as_deref())?;
    let waiting = spinner("waiting for the subscribers");
    let mut failures = Vec::new();
    for outcome in join_all(waits.iter().map(|wait| follow(replication.as_ref(), wait))).await {
        match outcome {
            Ok(waited) => report.replication.waits.push(waited),
            Err(failure) => failures.push(failure),
        }
    }
    let topology = tokio::time::timeout(EXTRAS, replication.topology()).await.ok().and_then(Result::ok);
    report.warn(topology.iter().flat_map(|topology| unpublished(pipeline, warehouse, topology)));
    report.replication.topology = topology;
    drop(waiting);
    report.lap("replication");

    let shortfalls: Vec<_> = report.replication.waits.iter().filter_map(|wait| wait.trace.shortfall()).collect();
    if !shortfalls.is_empty() {
        let reasons = shortfalls.into_iter().chain(failures.into_iter().map(|failure| failure.to_string()));
        return Err(Error::refused(reasons.collect::<Vec<_>>().join("; "))
            .with_help("see to the subscribers and run again: nothing loads twice, and the wait is taken up"));
    }
    failures.into_iter().next().map_or(Ok(()), Err)?;
    if is_last { settle(warehouse, flags, nights).await } else { Ok(()) }
}

async fn settle(warehouse: &dyn Warehouse, flags: &Flags, owed: Vec<u64>) -> Result<()> {
    if !owed.is_empty() {
        let commit = Commit { settled: owed, ..Commit::default() };
        lock(warehouse, &flags.lock).await?.commit(commit).await?;
    }
    Ok(())
}

/// A new marker serves a later run as well as the first one would, as it travels behind all that came before.
async fn follow(replication: &dyn Replication, Wait { audience, timeout }: &Wait) -> Result<Waited> {
    let trace = replication::follow(replication, audience, replication.post(audience).await?, *timeout).await?;
    let diagnosis = match trace.token.subscribers.iter().any(|arrival| arrival.state == Progress::Pending) {
        true => tokio::time::timeout(EXTRAS, replication.latency(audience)).await.ok().and_then(Result::ok),
        false => None,
    };
    Ok(Waited { trace, diagnosis })
}

/// A marker arrives whether or not a table is published, so this names those that are not.
fn unpublished(pipeline: &Pipeline, warehouse: &dyn Warehouse, topology: &Topology) -> Vec<String> {
    let publications = topology.publishers.iter().flat_map(|publisher| &publisher.publications);
    let sources: Vec<_> =
        publications.flat_map(|it| &it.articles).map(|article| article.source.to_lowercase()).collect();
    let tables = pipeline.publishes.iter().map(|publish| &publish.to).filter(|table| {
        let schema = table.schema().unwrap_or(warehouse.default_schema());
        !sources.contains(&format!("{schema}.{}", table.table()).to_lowercase())
    });
    tables.map(|table| format!("{table} is in no publication, so no subscriber gets its rows")).collect()
}

async fn refresh(pipeline: &Pipeline, warehouse: &dyn Warehouse, flags: &Flags, report: &mut Report) -> Result<()> {
    let keys = &pipeline.replication;
    let awaits_first_file = report.outcome == Outcome::NothingNew && !pipeline.sources.is_empty();
    if keys.snapshots.is_empty() || (awaits_first_file && warehouse.ledger().await?.last_run == 0) {
        return Ok(());
    }
    let (location, distributor) = (pipeline.warehouse(flags.warehouse.as_deref())?, keys.distributor.as_deref());
    let request = Request { warehouse: &location, distributor, dry_run: false, force: false, only: &[] };
    let _spinner = spinner("refreshing snapshots");
    let nights = owed_by(pipeline, SNAPSHOTS, &warehouse.owed().await?);
    let outcome;
    (report.replication.snapshots, outcome) = snapshots::refresh_all(&keys.snapshots, request).await;
    report.lap("snapshots");
    outcome?;
    settle(warehouse, flags, nights).await
}
