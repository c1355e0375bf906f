//! `jobs serve`: running jobs on their schedules until a signal comes.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use nybble_diagnostics::{Error, ErrorKind, Result};
use nybble_warehouse::Claim;

use super::agenda::{Ending, Origin};
use super::calendar::{Calendar, Due};
use super::drive::Driver;
use super::record::{Record, Time};
use super::report::JobReport;
use super::run::Limits;
use super::runner::{Finished, Runner};
use super::store::Extras;
use super::{Site, SiteFlags};
use crate::console::{self, counted};
use crate::interrupt::{self, unless_stopped};

/// The wall clock is read this often, so that it may be set, or the machine may sleep.
const TICK: Duration = Duration::from_millis(200);
const STANDBY_POLL: Duration = Duration::from_secs(1);
/// A run that starts later than this is called a missed one.
const LATE: TimeDelta = TimeDelta::minutes(1);

/// Run the jobs on their schedules, until SIGTERM or Ctrl-C
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  nybble jobs serve night.toml\n\nWith --json, each run is one line on standard output."
)]
pub(crate) struct Arguments {
    #[command(flatten)]
    site: SiteFlags,

    #[command(flatten)]
    limits: Limits,
}

fn log(text: impl std::fmt::Display) {
    console::say(format_args!("{} {text}", Time::now()));
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let site = Site::open(&arguments.site).await?;
    if site.graph.nodes.iter().all(|node| node.job.schedules.is_empty()) {
        return Err(Error::usage(format!("no job in {} has a `schedule`", site.pipeline.path.display()))
            .with_help("give one a schedule, or run them once with `nybble jobs run`"));
    }
    interrupt::watch();
    let runner = arguments.limits.runner(&site, &arguments.site);
    let mut driver = Driver::new(&runner);
    let opening = unless_stopped(async { Ok((take_turn(&runner).await?, resume(&runner, &mut driver).await?)) }).await;
    let (_turn, mut calendar) = match opening {
        Err(_) if interrupt::check().is_err() => return Ok(()),
        outcome => outcome?,
    };
    if let Some((time, job)) = calendar.next() {
        let (jobs, first) = (counted(site.graph.nodes.len() as u64, "job"), &site.graph.nodes[job].job.name);
        log(format_args!("serving {jobs}; the first due is {first}, at {}", Time(time)));
    }
    let tell = |finished: &Finished| {
        let report = JobReport::new(&site.graph, finished);
        log(report.line());
        if let (true, Ok(line)) = (arguments.site.json, serde_json::to_string(&report)) {
            // The jobs matter more than whoever was listening.
            let _ = console::print(line);
        }
    };
    let started = Utc::now();
    while interrupt::check().is_ok() {
        let now = Utc::now();
        let mut wave = None;
        for Due { job, schedule, since } in calendar.take_due(now) {
            let mut wake = wave.get_or_insert_with(|| driver.agenda.wave(Origin::Schedule, "")).clone();
            let kind = if since < started || now - since > LATE { "missed schedule" } else { "schedule" };
            wake.trigger = schedule.name.as_ref().map_or(kind.to_owned(), |name| format!("{kind} {name}"));
            wake.fired.push((schedule, now));
            driver.wake(job, wake);
        }
        driver.start().await;
        tokio::select! {
            Some(finished) = driver.next() => tell(&finished),
            () = tokio::time::sleep(TICK) => {}
        }
    }
    driver.drain(tell).await;
    log("stopped");
    Ok(())
}

/// Of several processes that serve the same jobs, one does and the others stand by.
async fn take_turn(runner: &Runner<'_>) -> Result<Claim> {
    let scheduled = runner.graph.nodes.iter().filter(|node| !node.job.schedules.is_empty());
    let name = format!("serve {}", scheduled.map(|node| node.job.id()).min().unwrap_or_default());
    let mut has_said = false;
    loop {
        match runner.store.warehouse.claim(&name).await {
            Err(error) if error.kind() == ErrorKind::Locked => {}
            // Whoever stands by outlasts a restart of the warehouse.
            Err(_) if has_said => {}
            outcome => return Ok(outcome?),
        }
        if !std::mem::replace(&mut has_said, true) {
            log("another process serves these jobs; standing by until it ends");
        }
        tokio::time::sleep(STANDBY_POLL).await;
    }
}

/// Takes up where the last process left off. A new schedule starts now, and that is stored, so it can be missed.
async fn resume(runner: &Runner<'_>, driver: &mut Driver<'_>) -> Result<Calendar> {
    let (store, now, mut calendar) = (&runner.store, Time::now(), Calendar::default());
    for (job, node) in runner.graph.nodes.iter().enumerate() {
        let (mut state, schedules) = (store.state(node).await?, &node.job.schedules);
        let claim = if state.running.is_some() { store.claim(node, Duration::ZERO).await.ok() } else { None };
        if claim.is_some() || schedules.iter().any(|schedule| !state.served.contains_key(&schedule.key())) {
            let (extras, has_crashed) = (Extras::default(), claim.is_some());
            let change = store.change(node, &extras, |state, _| {
                let served = |key: String| (key.clone(), *state.served.get(&key).unwrap_or(&now));
                state.served = schedules.iter().map(|schedule| served(schedule.key())).collect();
                Ok((has_crashed.then(|| state.close_crashed()).flatten(), state.clone()))
            });
            let crashed;
            (crashed, state) = change.await?;
            if let Some(Record { outcome, started, error, .. }) = crashed {
                log(format_args!("{} crashed in its run of {started}", node.job.name));
                driver.agenda.alarm(&Ending { job, outcome, error });
            }
        }
        for schedule in schedules {
            calendar.add(job, schedule, state.served.get(&schedule.key()).unwrap_or(&now).0);
        }
    }
    Ok(calendar)
}
