//! What a run did, for people and for `--json`.

use std::borrow::Cow;
use std::fmt::Write;
use std::time::{Duration, Instant};

use nybble_diagnostics::{Error, ErrorKind, Result};
use nybble_warehouse::{Changes, Mode};
use serde::{Deserialize, Serialize};

use super::choose::{Choice, Fate};
use super::inbox::Chosen;
use super::plan::Plan;
use super::reader::Staged;
use super::rejects::Unmended;
use super::replicate::Replicated;
use super::{Options, page};
use crate::console::{self, count, counted};
use crate::jobs::JobReport;
use crate::pipeline::{Pipeline, Source, Sql};

/// A closing table lists this many files of each status, and counts the rest.
const FILES_SHOWN: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Published,
    NothingNew,
    DryRun,
    #[default]
    Failed,
    Unknown,
}

#[derive(Debug, Default, Serialize)]
pub(super) struct Report {
    pub(super) outcome: Outcome,
    pub(super) exit_code: u8,
    pub(super) error: Option<String>,
    pub(super) run: Option<u64>,
    pub(super) warehouse: String,
    pub(super) files: Vec<FileReport>,
    pub(super) steps: Vec<StepReport>,
    pub(super) checks: Vec<StepReport>,
    pub(super) tables: Vec<TableReport>,
    pub(super) archived: u64,
    pub(super) jobs: Vec<JobReport>,
    pub(super) stages: Vec<StageTime>,
    pub(super) seconds: f64,
    pub(super) notes: Vec<String>,
    /// Those of the notes that `--strict` does not let pass.
    pub(super) warnings: Vec<String>,
    /// Of earlier runs.
    pub(super) unmended: Vec<Unmended>,
    /// In a dry run, the SQL that the server would be sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) script: Option<String>,
    #[serde(skip_serializing_if = "Replicated::is_empty")]
    pub(super) replication: Replicated,
    /// Each source, with a table that its records go to.
    #[serde(skip)]
    pub(super) feeds: Vec<(String, String)>,
    #[serde(skip)]
    pub(super) laps: Vec<Lap>,
    #[serde(skip)]
    clock: Clock,
}

/// One stretch of a stage, in seconds from the start of the run.
#[derive(Debug)]
pub(super) struct Lap {
    pub(super) stage: &'static str,
    pub(super) start: f64,
    pub(super) end: f64,
}

#[derive(Debug)]
struct Clock {
    started: Instant,
}

impl Default for Clock {
    fn default() -> Self {
        Self { started: Instant::now() }
    }
}

#[derive(Debug, Serialize)]
pub(super) struct FileReport {
    pub(super) source: String,
    pub(super) name: String,
    pub(super) status: &'static str,
    pub(super) reason: Cow<'static, str>,
    pub(super) bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) sequence: Option<String>,
    #[serde(flatten)]
    pub(super) read: Option<Counts>,
}

/// What reading one file gave.
#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Counts {
    pub(super) records: u64,
    pub(super) rejects: u64,
    /// Invalid fields that became null.
    pub(super) nulled: u64,
    pub(super) rejects_file: Option<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct StepReport {
    pub(super) name: String,
    pub(super) rows: u64,
    /// Rows for which an UPDATE's join found nothing.
    pub(super) unmatched: Option<u64>,
    pub(super) seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct TableReport {
    pub(super) table: String,
    pub(super) mode: Mode,
    /// No new file feeds it.
    pub(super) skipped: bool,
    #[serde(flatten)]
    pub(super) changes: Changes,
    pub(super) seconds: f64,
}

#[derive(Debug, Serialize)]
pub(super) struct StageTime {
    stage: &'static str,
    seconds: f64,
}

/// A fate in one word, and why.
pub(super) fn status(choice: &Choice) -> (&'static str, Cow<'static, str>) {
    match &choice.fate {
        Fate::Load { .. } if choice.file.mends.is_some() => ("new", "mended rejects".into()),
        Fate::Load { .. } if choice.file.reload => ("new", "reloaded".into()),
        Fate::Load { supersedes, .. } if !supersedes.is_empty() => ("new", "supersedes an earlier file".into()),
        Fate::Load { .. } => ("new", "not loaded before".into()),
        Fate::Restage => ("current", "already loaded, and still the truth".into()),
        Fate::LookedUp => ("current", "looked up for an earlier night".into()),
        Fate::Loaded => ("skipped", "already loaded".into()),
        Fate::Twin { of } => ("skipped", format!("already loaded as {of}").into()),
        Fate::PassedOver { by } => ("skipped", format!("passed over for {by}").into()),
        Fate::Unready => ("unready", choice.file.unready.clone().unwrap_or_default().into()),
        Fate::HeldBack { by } => ("held", format!("waits for {by}").into()),
        Fate::Refused(refusal) => ("refused", refusal.why.clone().into()),
    }
}

impl StepReport {
    pub(super) fn of(sql: &Sql, rows: u64, unmatched: Option<u64>, started: Instant) -> Self {
        Self { name: sql.name.clone(), rows, unmatched, seconds: started.elapsed().as_secs_f64() }
    }
}

impl FileReport {
    fn new(source: &Source, choice: &Choice) -> Self {
        let (status, reason) = status(choice);
        Self {
            source: source.name.clone(),
            name: choice.file.name.clone(),
            status,
            reason,
            bytes: choice.file.size,
            sequence: source.sequence.as_ref().zip(choice.file.position).map(|(sequence, at)| sequence.show(at)),
            read: None,
        }
    }
}

fn seconds(seconds: f64) -> String {
    console::seconds(Duration::from_secs_f64(seconds))
}

impl Report {
    pub(super) fn list_files(&mut self, pipeline: &Pipeline, chosen: &Chosen) {
        let by_source = pipeline.sources.iter().zip(&chosen.files);
        self.files =
            by_source.flat_map(|(source, files)| files.iter().map(|choice| FileReport::new(source, choice))).collect();
        let note = |name| format!("{name} is left alone, as it has the name of a transfer that has not finished");
        self.notes.extend(chosen.temporary.iter().take(FILES_SHOWN).map(note));
    }

    pub(super) fn warn(&mut self, warnings: impl IntoIterator<Item = String>) {
        for warning in warnings {
            self.notes.push(warning.clone());
            self.warnings.push(warning);
        }
    }

    pub(super) fn note_feeds(&mut self, plan: &Plan) {
        let sources = plan.pipeline.sources.iter().enumerate();
        let feeds =
            sources.flat_map(|(at, source)| plan.driven_by(at).map(|it| (source.name.clone(), it.to.to_string())));
        self.feeds = feeds.collect();
    }

    /// Adds what reading gave to the files that are listed.
    pub(super) fn count_records(&mut self, chosen: &Chosen, staged: &[&mut [Staged]]) {
        let mut first = 0;
        for (own, listed) in staged.iter().zip(&chosen.files) {
            for Staged { place, records, rejects, detail, .. } in own.iter() {
                let rejects_file = detail.rejects_file.clone();
                let counts = Counts { records: *records, rejects: *rejects, nulled: detail.nulled, rejects_file };
                self.files[first + place].read = Some(counts);
            }
            first += listed.len();
        }
    }

    /// Prints the report of a night that came to `outcome`, and passes that on.
    pub(super) fn close(mut self, mut outcome: Result<()>, options: &Options) -> Result<()> {
        self.seconds = self.clock.started.elapsed().as_secs_f64();
        if options.flags.strict && self.outcome != Outcome::DryRun {
            outcome = outcome.and_then(|()| self.judge_strictly());
        }
        self.record(&outcome);
        if self.outcome == Outcome::Failed {
            // Nothing of this came to be.
            self.tables.clear();
            self.files.iter_mut().filter_map(|file| file.read.as_mut()).for_each(|read| read.rejects_file = None);
        }
        if let Some((path, command)) = &options.page {
            let written = page::page(&self, command.clone(), outcome.as_ref().err()).write(path);
            outcome = crate::page::after(outcome, written.map_err(|failure| self.in_reporting(failure)));
            self.record(&outcome);
        }
        if options.flags.json {
            let printed = console::print_json(&self);
            return outcome.and(printed.map_err(|failure| self.in_reporting(failure)));
        }
        if let Some(script) = &self.script {
            console::print(script.trim_end())?;
        }
        match self.outcome {
            Outcome::Failed | Outcome::Unknown => {
                let sections = [self.files_table(), self.unmended_table()];
                sections.into_iter().flatten().for_each(|table| console::say(table + "\n"));
            }
            _ => console::say(self.closing_table()),
        }
        outcome
    }

    fn judge_strictly(&self) -> Result<()> {
        let read = || self.files.iter().filter_map(|file| file.read.as_ref());
        let unmended = self.unmended.iter().map(|file| file.rejects);
        let of_tonight = self.files.iter().filter(|file| file.status == "new").filter_map(|file| file.read.as_ref());
        let findings = [
            (of_tonight.map(|file| file.rejects).chain(unmended).sum(), "rejected record"),
            (read().map(|file| file.nulled).sum(), "nulled field"),
            (self.with_status(&["unready", "held"]), "waiting file"),
            (self.warnings.len() as u64, "warning"),
        ];
        let findings: Vec<_> = findings.into_iter().filter(|(n, _)| *n > 0).map(|(n, what)| counted(n, what)).collect();
        if findings.is_empty() {
            return Ok(());
        }
        let done = if self.run.is_some() { "the tables are published" } else { "nothing is new" };
        Err(Error::new(
            ErrorKind::Strict,
            format!("{done}, but --strict does not let this pass: {}", findings.join(", ")),
        ))
    }

    fn record(&mut self, outcome: &Result<()>) {
        if let Err(failure) = outcome {
            (self.exit_code, self.error) = (failure.kind().exit_code(), Some(failure.to_string()));
            if failure.kind() == ErrorKind::UnknownCommit {
                self.outcome = Outcome::Unknown;
            }
        }
    }

    /// A failure to report must not say that nothing was published.
    fn in_reporting(&self, error: Error) -> Error {
        let says_unpublished = error.kind().exit_code() == 1;
        if self.run.is_some() && says_unpublished { error.with_kind(ErrorKind::AfterCommit) } else { error }
    }

    /// Forgets an attempt that came to nothing, but not its time.
    pub(super) fn start_again(&mut self, note: String) {
        let (stages, clock) = (std::mem::take(&mut self.stages), std::mem::take(&mut self.clock));
        *self = Self { stages, clock, archived: self.archived, notes: vec![note], ..Self::default() };
    }

    /// Adds the time since the last lap to a stage.
    pub(super) fn lap(&mut self, stage: &'static str) {
        let (start, end) = (self.laps.last().map_or(0.0, |lap| lap.end), self.clock.started.elapsed().as_secs_f64());
        let seconds = end - start;
        self.laps.push(Lap { stage, start, end });
        match self.stages.iter_mut().find(|time| time.stage == stage) {
            Some(time) => time.seconds += seconds,
            None => self.stages.push(StageTime { stage, seconds }),
        }
    }

    fn closing_table(&self) -> String {
        let sections = [
            self.files_table(),
            self.unmended_table(),
            self.steps_table(),
            self.tables_table(),
            JobReport::table(&self.jobs),
        ];
        let mut text: String =
            sections.into_iter().flatten().chain(self.replication.sections()).map(|section| section + "\n\n").collect();
        for note in self.notes.iter().chain(self.tables.iter().flat_map(|table| &table.changes.notes)) {
            let _ = writeln!(text, "{}: {note}", if self.warnings.contains(note) { "warning" } else { "note" });
        }
        if self.outcome != Outcome::DryRun {
            let stages = self.stages.iter().map(|time| format!("{} {}", time.stage, seconds(time.seconds)));
            let _ = writeln!(text, "time: {}, total {}", stages.collect::<Vec<_>>().join(", "), seconds(self.seconds));
        }
        text + &self.verdict()
    }

    fn with_status(&self, statuses: &[&str]) -> u64 {
        self.files.iter().filter(|file| statuses.contains(&file.status)).count() as u64
    }

    fn verdict(&self) -> String {
        let read = || self.files.iter().filter_map(|file| file.read.as_ref());
        let new = counted(self.with_status(&["new"]), "file");
        let mut text = match (self.outcome, self.run) {
            (Outcome::DryRun, _) => format!("dry run: {new} would be loaded"),
            (_, Some(run)) => format!("run {run} published: {new} loaded"),
            _ => "nothing new".to_owned(),
        };
        for (number, what) in [
            (self.with_status(&["skipped", "current"]), "skipped"),
            (self.with_status(&["unready", "held"]), "waiting"),
            (self.with_status(&["refused"]), "refused"),
            (self.archived, "archived"),
        ] {
            text.extend((number > 0).then(|| format!(", {} {what}", counted(number, "file"))));
        }
        let (rejects, nulled) = (read().map(|file| file.rejects).sum(), read().map(|file| file.nulled).sum());
        text.extend((rejects > 0).then(|| format!(", {} rejected", counted(rejects, "record"))));
        let unmended = self.unmended.iter().map(|file| file.rejects).sum();
        text.extend((unmended > 0).then(|| format!(", {} not mended yet", counted(unmended, "earlier reject"))));
        text.extend((nulled > 0).then(|| format!(", {} nulled", counted(nulled, "field"))));
        text
    }

    fn files_table(&self) -> Option<String> {
        let (mut rows, mut totals) = (Vec::new(), std::collections::BTreeMap::<&str, usize>::new());
        for file in &self.files {
            let so_far = totals.entry(file.status).or_default();
            let rejects_file = file.read.as_ref().and_then(|read| read.rejects_file.as_ref());
            *so_far += usize::from(rejects_file.is_none() && self.outcome != Outcome::DryRun);
            if *so_far <= FILES_SHOWN || rejects_file.is_some() {
                let figure = |pick: fn(&Counts) -> u64| file.read.as_ref().map(pick).map(count).unwrap_or_default();
                rows.push(vec![
                    file.source.clone(),
                    file.name.clone(),
                    file.status.to_owned(),
                    figure(|read| read.records),
                    figure(|read| read.rejects),
                    rejects_file.map_or_else(|| file.reason.to_string(), |path| format!("rejects are in {path}")),
                ]);
            }
        }
        for (status, total) in totals.into_iter().filter(|(_, total)| *total > FILES_SHOWN) {
            rows.push(vec![String::new(), format!("{} more", count((total - FILES_SHOWN) as u64)), status.to_owned()]);
        }
        (!rows.is_empty()).then(|| console::table(&["source", "file", "status", ">records", ">rejects", "why"], rows))
    }

    fn unmended_table(&self) -> Option<String> {
        let row = |file: &Unmended| {
            let place = file.rejects_file.clone().unwrap_or_else(|| "mend the whole file".to_owned());
            vec![file.source.clone(), file.name.clone(), count(file.rejects), place]
        };
        let mut rows: Vec<_> = self.unmended.iter().rev().take(FILES_SHOWN).map(row).collect();
        let more = (self.unmended.len() - rows.len()) as u64;
        rows.extend((more > 0).then(|| vec![String::new(), format!("{} more", count(more))]));
        (!rows.is_empty()).then(|| console::table(&["source", "earlier file", ">not mended", "rejects are in"], rows))
    }

    fn steps_table(&self) -> Option<String> {
        let row = |kind: &str, step: &StepReport| {
            let unmatched = step.unmatched.map(count).unwrap_or_default();
            vec![format!("{kind}{}", step.name), count(step.rows), unmatched, seconds(step.seconds)]
        };
        let rows =
            self.steps.iter().map(|step| row("", step)).chain(self.checks.iter().map(|check| row("check: ", check)));
        let rows: Vec<_> = rows.collect();
        (!rows.is_empty()).then(|| console::table(&["step", ">rows", ">unmatched", ">time"], rows))
    }

    fn tables_table(&self) -> Option<String> {
        if self.tables.is_empty() {
            return None;
        }
        if self.outcome == Outcome::DryRun {
            let row = |table: &TableReport| {
                let fate = if table.skipped { "skipped: no new file feeds it" } else { "would be published" };
                vec![table.table.clone(), table.mode.to_string(), fate.to_owned()]
            };
            return Some(console::table(&["table", "mode", "status"], self.tables.iter().map(row)));
        }
        let figures = |Changes { rows, inserted, updated, deleted, unchanged, superseded, .. }: &Changes| {
            [*rows, *inserted, *updated, *deleted, *unchanged, *superseded]
        };
        let row = |name: &str, mode: String, figures: [u64; 6], time: f64| {
            [name.to_owned(), mode].into_iter().chain(figures.map(count)).chain([seconds(time)]).collect()
        };
        let table_row = |table: &TableReport| match table.skipped {
            true => vec![table.table.clone(), "skipped".to_owned()],
            false => row(&table.table, table.mode.to_string(), figures(&table.changes), table.seconds),
        };
        let total = (self.tables.len() > 1).then(|| {
            let sums = std::array::from_fn(|at| self.tables.iter().map(|table| figures(&table.changes)[at]).sum());
            row("total", String::new(), sums, self.tables.iter().map(|table| table.seconds).sum())
        });
        let headings =
            ["table", "mode", ">rows", ">inserted", ">updated", ">deleted", ">unchanged", ">superseded", ">time"];
        Some(console::table(&headings, self.tables.iter().map(table_row).chain(total)))
    }
}
