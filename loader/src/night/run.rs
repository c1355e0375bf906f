//! The order of a night. All that comes before the commit can be thrown away, and all that follows it can be retried.

use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};
use nybble_diagnostics::{Error, ErrorKind, Result};
use nybble_warehouse::Warehouse;

use super::catch_up::Schedule;
use super::inbox::{Chosen, Memory, archive};
use super::plan::Plan;
use super::progress::spinner;
use super::report::{Outcome, Report};
use super::stage::{Play, Setting};
use super::tonight::Night;
use super::{Options, lock, pause, rejects, replicate, script};
use crate::cli::block_on;
use crate::console;
use crate::jobs::Graph;
use crate::pipeline::Pipeline;

/// How often `--wait` looks again.
const POLL: Duration = Duration::from_secs(1);

/// A file that is written to for longer than this is unready, and left for `--wait` or a later run.
const LONGEST_WATCH: Duration = Duration::from_secs(30);

/// After this time, a run that may wait for files is the next night's, and no rerun of the last.
const RERUN_WITHIN: TimeDelta = TimeDelta::hours(12);

/// In milliseconds. A deadlock is over at once, and a failover takes some seconds.
const RETRY_PAUSES: [u64; 4] = [100, 1000, 4000, 10_000];

/// Runs a night and reports on it, however it ends.
pub(super) fn night(pipeline: impl FnOnce() -> Result<Pipeline>, options: &Options) -> Result<()> {
    let mut report = Report::default();
    let outcome = pipeline().and_then(|pipeline| block_on(persist(pipeline, options, &mut report)));
    report.close(outcome, options)
}

/// Starts again from the lock after a deadlock, a failover or a lost connection. The ledger says what is left to do.
async fn persist(mut pipeline: Pipeline, options: &Options, report: &mut Report) -> Result<()> {
    if options.flags.dialect.is_some() {
        return script::without_server(&pipeline, options, report).await;
    }
    let mut pauses = RETRY_PAUSES.into_iter().map(Duration::from_millis);
    loop {
        let outcome = attempt(&mut pipeline, options, report).await;
        let may_retry = |failure: &&Error| failure.kind() == ErrorKind::Transient && report.run.is_none();
        let Some((failure, time)) = outcome.as_ref().err().filter(may_retry).zip(pauses.next()) else { return outcome };
        console::note(format_args!(
            "{}; trying again in {}",
            console::printable(failure.message()),
            console::seconds(time)
        ));
        report.start_again(format!("an earlier attempt failed: {}", failure.to_string()));
        pause(time).await?;
    }
}

async fn attempt(pipeline: &mut Pipeline, options: &Options, report: &mut Report) -> Result<()> {
    let flags = &options.flags;
    let warehouse = crate::connect::open(&pipeline.warehouse(flags.warehouse.as_deref())?)?;
    pipeline.use_default_schema(warehouse.default_schema());
    let (warehouse, pipeline) = (warehouse.as_ref(), &*pipeline);
    let jobs = &Graph::new(pipeline, warehouse.default_schema())?;
    report.warehouse = warehouse.location();
    if pipeline.sources.is_empty() && pipeline.publishes.is_empty() && !pipeline.jobs.is_empty() {
        report.notes.push("the pipeline has only jobs, which `nybble jobs run` runs".into());
    }
    replicate::check(pipeline, flags, report)?;
    let (first_look, mut memory, mut waited_for) = (Instant::now(), Memory::default(), None);
    let (mut first_watch, mut was_owed) = (None, false);
    loop {
        let mut writer = if flags.dry_run { None } else { Some(lock(warehouse, &flags.lock).await?) };
        let started = Utc::now();
        report.lap("wait");
        let setting = Setting::of(pipeline, warehouse, options).await?;
        let (play, rehearsed) = setting.rehearse().await?;
        let plan = Plan::new(pipeline, &rehearsed)?;
        report.note_feeds(&plan);
        report.lap("plan");

        // An earlier night's files leave first, so that none is taken for a part of tonight's.
        let owed = warehouse.owed().await?;
        memory.leaving = archive::leaving(&plan, &owed);
        was_owed |=
            !memory.leaving.is_empty() || jobs.is_pending(&owed) || replicate::is_pending(pipeline, flags, &owed)?;
        if let Some(writer) = writer.as_deref_mut().filter(|_| !memory.leaving.is_empty()) {
            // A move that fails is tried again, and reported, at the end.
            let _ = archive::settle(&plan, warehouse, writer, report).await;
            memory.leaving = archive::leaving(&plan, &warehouse.owed().await?);
        }
        let left = options.wait.saturating_sub(first_look.elapsed());
        memory.has_pending_work = was_owed && (left.is_zero() || ran_lately(warehouse).await?);
        let ledger = warehouse.ledger().await?;
        let looking = spinner("looking at files");
        let mut chosen = Chosen::look(&plan, &ledger, options, &memory)?;
        drop(looking);
        report.lap("choose");

        let mut may_watch = |_: &Duration| first_watch.get_or_insert_with(Instant::now).elapsed() < LONGEST_WATCH;
        if let Some(time) = chosen.time_to_watch().filter(&mut may_watch) {
            drop(writer);
            let _watching = spinner("waiting for files to be still");
            pause(time).await?;
            continue;
        }
        if let Some(reason) =
            chosen.reason_to_wait().filter(|_| !left.is_zero() && !flags.dry_run && memory.later_nights.is_empty())
        {
            drop(writer);
            if waited_for.is_none() {
                console::note(format_args!("waiting up to {}: {reason}", humantime::format_duration(options.wait)));
            }
            waited_for = Some(reason);
            pause(POLL.min(left)).await?;
            continue;
        }
        let obstacle = obstacle_to_rounds(&play, &setting);
        let schedule = match chosen.objection.take() {
            Some(objection) => Err(objection.failure),
            None => Schedule::of(&plan, &mut chosen, obstacle.is_some()),
        };
        if let Some(schedule) = schedule.as_ref().ok().filter(|_| flags.one_night && memory.later_nights.is_empty()) {
            memory.later_nights = schedule.later_files(&chosen).collect();
            if !memory.later_nights.is_empty() {
                continue;
            }
        }
        report.list_files(pipeline, &chosen);
        report.unmended = rejects::unmended(pipeline, &chosen);
        let schedule = schedule?;
        if let Some(obstacle) = obstacle.filter(|_| schedule.rounds() > 1) {
            let names: Vec<_> = schedule.sources().map(|at| pipeline.sources[at].name.as_str()).collect();
            return Err(Error::refused(format!(
                "several nights of {} are waiting, and {obstacle}",
                names.join(" and ")
            ))
            .with_help("load the nights one by one: run with --one-night until no file waits"));
        }
        let (due, ledger, chosen) = (plan.due(&chosen, &ledger), &ledger, &chosen);
        let night = Night { plan: &plan, jobs, setting, warehouse, options, ledger, chosen, schedule, due, started };
        night.check_targets(&rehearsed, report).await?;
        let Some(mut writer) = writer else {
            report.notes.extend(jobs.forecast(&night.published()));
            let location = pipeline.warehouse(flags.warehouse.as_deref())?;
            let cautions = crate::replication::publications::cautions(pipeline, &location, warehouse.default_schema());
            report.notes.extend(cautions.await);
            if night.due.contains(&true) || chosen.has_any_new() {
                report.script = script::of(&plan, &night.setting, warehouse, chosen, &night.due).await?;
            }
            report.outcome = Outcome::DryRun;
            return Ok(());
        };
        night.load(play, writer.as_mut(), &memory, report).await?;
        let archived = archive::settle(&plan, warehouse, writer.as_mut(), report).await;
        // Jobs take the lock only for their commits, so that a slow source holds up no other writer.
        drop(writer);
        let refreshed = jobs.run_owed(pipeline, warehouse, flags.lock.lock_timeout, &mut report.jobs).await;
        if !report.jobs.is_empty() {
            report.lap("jobs");
        }
        return replicate::finish(pipeline, warehouse, flags, archived.and(refreshed), report).await;
    }
}

async fn ran_lately(warehouse: &dyn Warehouse) -> Result<bool> {
    Ok(warehouse.runs().await?.last().is_none_or(|run| Utc::now() - run.finished < RERUN_WITHIN))
}

/// Why the steps cannot be played several times before one commit, if they cannot.
fn obstacle_to_rounds(play: &Play, setting: &Setting) -> Option<String> {
    match play.ends_in_server() {
        true => Some("steps in the server run once a night".to_owned()),
        false => setting.published_and_read().map(|table| format!("the steps read {table}, which each night changes")),
    }
}
