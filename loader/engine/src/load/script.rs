//! The SQL that a night would send to its server, for a DBA to read first.

use nybble_diagnostics::Result;
use nybble_warehouse::{Commit, Engine, Warehouse, Writer};

use super::request::Request;
use super::stage::Setting;
use crate::config::Pipeline;
use crate::discover::plan::Plan;
use crate::discover::{Chosen, Memory};
use crate::report::{Outcome, Report};
use crate::{Context, RunOptions};

/// Reports the script for a new SQL Server database, without asking any server.
pub(crate) async fn without_server(
    pipeline: &Pipeline,
    options: &RunOptions,
    context: &Context,
    report: &mut Report,
) -> Result<()> {
    let (warehouse, location) =
        (crate::connect::empty_sql_server()?, pipeline.warehouse(options.warehouse.as_deref())?);
    // An embedded warehouse can say what the tables are that the steps look up.
    let folder = if nybble_drivers::is_folder(&location) { Some(crate::connect::open(&location)?) } else { None };
    let lookups = folder.as_deref().unwrap_or(warehouse.as_ref());
    let setting = Setting {
        engine: Engine::SqlServer,
        is_blind: true,
        ..Setting::of(pipeline, lookups, options, context).await?
    };
    let plan = Plan::new(pipeline, &setting.rehearsal(report).await?.tables().await?)?;
    let ledger = warehouse.ledger().await?;
    let chosen = Chosen::look(&plan, &ledger, options, &Memory::default(), context)?;
    (report.steps, report.checks) = Default::default();
    (report.warehouse, report.outcome) = (warehouse.location(), Outcome::DryRun);
    report.list_files(pipeline, &chosen);
    report.script = of(&plan, &setting, warehouse.as_ref(), &chosen, &vec![true; pipeline.publishes.len()]).await?;
    Ok(())
}

/// The script for the publishes that are `due`, if the warehouse is a server.
pub(crate) async fn of(
    plan: &Plan<'_>,
    setting: &Setting<'_>,
    warehouse: &dyn Warehouse,
    chosen: &Chosen<'_>,
    due: &[bool],
) -> Result<Option<String>> {
    let Some(mut scribe) = warehouse.scribe().await? else { return Ok(None) };
    let unreported = &mut Report::default();
    let (mut play, mut publishes) = (setting.rehearsal(unreported).await?, Vec::new());
    for (at, table) in play.tables().await?.iter().enumerate().filter(|(at, _)| due[*at]) {
        let mut wanted = Request::new(plan, at, table, &RunOptions::default())?.wanted;
        wanted.expected_rows = plan.feeds[at].drivers.iter().map(|&source| records(plan, chosen, source)).sum();
        publishes.push(wanted);
    }
    let scribe: &mut dyn Writer = scribe.as_mut();
    let most = publishes.iter().map(|publish| publish.expected_rows).max().unwrap_or(0);
    play.in_server(scribe, setting.variables, most, unreported).await?;
    for publish in &publishes {
        scribe.prepare(publish).await?;
    }
    for publish in publishes {
        scribe.publish(publish).await?;
    }
    scribe.commit(Commit::default()).await?;
    Ok(scribe.script().map(str::to_owned))
}

/// About how many records a source would stage, and at least one.
fn records(plan: &Plan, chosen: &Chosen, source: usize) -> u64 {
    let length = plan.pipeline.sources[source].layouts.last().map_or(1, |layout| layout.record_length.max(1));
    (chosen.staged(source).map(|choice| choice.file.bytes).sum::<u64>() / length as u64).max(1)
}
