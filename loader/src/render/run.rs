//! A run's report, on the terminal, as JSON or as a page.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use nybble_diagnostics::{Error, ErrorKind, Result};
use nybble_engine::format::{count, counted};
use nybble_engine::report::{Counts, LookupReport, Outcome, Report, SourceReport, StepReport, TableReport, Unmended};
use nybble_warehouse::Changes;

use super::{console, jobs, page, replication};

/// A closing table lists this many files of each status, and counts the rest.
const FILES_SHOWN: usize = 20;

/// Shows the report, and gives the command's outcome. `page` is where to write one, and the command that it names.
pub(crate) fn show(mut report: Report, as_json: bool, page: Option<(&Path, String)>) -> Result<()> {
    if let Some((path, command)) = page {
        let written = page::run::page(&report, command, report.result().err().as_ref()).write(path);
        count_in(&mut report, written);
    }
    if as_json {
        let printed = console::print_json(&report);
        return report.result().and(printed.map_err(|error| in_reporting(&report, error)));
    }
    if let Some(script) = &report.script {
        console::print(script.trim_end())?;
    }
    match report.outcome {
        Outcome::Failed | Outcome::Unknown => {
            let sections = [files_table(&report), unmended_table(&report)];
            sections.into_iter().flatten().for_each(|table| console::say(table + "\n"));
        }
        _ => console::say(closing_table(&report)),
    }
    report.result()
}

/// Makes the failure to write a further file the run's own, unless it has one.
pub(crate) fn count_in(report: &mut Report, written: Result<()>) {
    if let Err(error) = page::after(report.result(), written.map_err(|error| in_reporting(report, error))) {
        report.fail(error);
    }
}

/// A failure to report must not say that nothing was published.
fn in_reporting(report: &Report, error: Error) -> Error {
    let says_unpublished = error.kind().exit_code() == 1;
    if report.run.is_some() && says_unpublished { error.with_kind(ErrorKind::AfterCommit) } else { error }
}

fn seconds(seconds: f64) -> String {
    nybble_engine::format::seconds(Duration::from_secs_f64(seconds))
}

fn closing_table(report: &Report) -> String {
    let tables = [files_table, unmended_table, sources_table, steps_table, tables_table, lookups_table]
        .map(|table| table(report));
    let tables = tables.into_iter().flatten().chain(jobs::table(&report.jobs));
    let sections = tables.chain(replication::sections(&report.replication));
    let mut text: String = sections.map(|section| section + "\n\n").collect();
    for note in report.notes.iter().chain(report.tables.iter().flat_map(|table| &table.changes.notes)) {
        let _ = writeln!(text, "{}: {note}", if report.warnings.contains(note) { "warning" } else { "note" });
    }
    if report.outcome != Outcome::DryRun {
        let stages = report.stages.iter().map(|time| format!("{} {}", time.stage, seconds(time.seconds)));
        let _ = writeln!(text, "time: {}, total {}", stages.collect::<Vec<_>>().join(", "), seconds(report.seconds));
    }
    text + &verdict(report)
}

fn verdict(report: &Report) -> String {
    let read = || report.files.iter().filter_map(|file| file.read.as_ref());
    let new = counted(report.with_status(&["new"]), "file");
    let mut text = match (report.outcome, report.run) {
        (Outcome::DryRun, _) => format!("dry run: {new} would be loaded"),
        (_, Some(run)) => format!("run {run} published: {new} loaded"),
        _ => "nothing new".to_owned(),
    };
    for (number, what) in [
        (report.with_status(&["skipped", "current"]), "skipped"),
        (report.with_status(&["unready", "held"]), "waiting"),
        (report.with_status(&["refused"]), "refused"),
        (report.archived, "archived"),
        (report.expired, "expired"),
    ] {
        text.extend((number > 0).then(|| format!(", {} {what}", counted(number, "file"))));
    }
    let (rejects, nulled) = (read().map(|file| file.rejects).sum(), read().map(|file| file.nulled).sum());
    text.extend((rejects > 0).then(|| format!(", {} rejected", counted(rejects, "record"))));
    let unmended = report.unmended.iter().map(|file| file.rejects).sum();
    text.extend((unmended > 0).then(|| format!(", {} not mended yet", counted(unmended, "earlier reject"))));
    text.extend((nulled > 0).then(|| format!(", {} nulled", counted(nulled, "field"))));
    text
}

fn files_table(report: &Report) -> Option<String> {
    let (mut rows, mut totals) = (Vec::new(), std::collections::BTreeMap::<&str, usize>::new());
    for file in &report.files {
        let so_far = totals.entry(file.status).or_default();
        let rejects_file = file.read.as_ref().and_then(|read| read.rejects_file.as_ref());
        *so_far += usize::from(rejects_file.is_none() && report.outcome != Outcome::DryRun);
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

fn unmended_table(report: &Report) -> Option<String> {
    let row = |file: &Unmended| {
        let place = file.rejects_file.clone().unwrap_or_else(|| "mend the whole file".to_owned());
        vec![file.source.clone(), file.name.clone(), count(file.rejects), place]
    };
    let mut rows: Vec<_> = report.unmended.iter().rev().take(FILES_SHOWN).map(row).collect();
    let more = (report.unmended.len() - rows.len()) as u64;
    rows.extend((more > 0).then(|| vec![String::new(), format!("{} more", count(more))]));
    (!rows.is_empty()).then(|| console::table(&["source", "earlier file", ">not mended", "rejects are in"], rows))
}

fn sources_table(report: &Report) -> Option<String> {
    let row = |it: &SourceReport| {
        let figures = [Some(it.read), Some(it.rejected), Some(it.without_table), it.filtered, it.published];
        std::iter::once(it.source.clone()).chain(figures.map(|figure| figure.map_or("-".to_owned(), count))).collect()
    };
    let headings = ["source", ">read", ">rejected", ">without table", ">filtered", ">published"];
    (!report.sources.is_empty()).then(|| console::table(&headings, report.sources.iter().map(row)))
}

fn steps_table(report: &Report) -> Option<String> {
    let row = |kind: &str, step: &StepReport| {
        let unmatched = step.unmatched.map(count).unwrap_or_default();
        vec![format!("{kind}{}", step.name), count(step.rows), unmatched, seconds(step.seconds)]
    };
    let rows =
        report.steps.iter().map(|step| row("", step)).chain(report.checks.iter().map(|check| row("check: ", check)));
    let rows: Vec<_> = rows.collect();
    (!rows.is_empty()).then(|| console::table(&["step", ">rows", ">unmatched", ">time"], rows))
}

fn tables_table(report: &Report) -> Option<String> {
    if report.outcome == Outcome::DryRun && !report.tables.is_empty() {
        let row = |table: &TableReport| {
            let action = if table.skipped { "skipped: no new file feeds it" } else { "would be published" };
            vec![table.table.clone(), table.mode.to_string(), action.to_owned()]
        };
        return Some(console::table(&["table", "mode", "status"], report.tables.iter().map(row)));
    }
    changes_table(&report.tables)
}

fn lookups_table(report: &Report) -> Option<String> {
    let row = |LookupReport { table, dimension, column, counts }: &LookupReport| {
        let figures = [counts.found, counts.inferred, counts.unknown, counts.null].map(count);
        [format!("{table}.{column}"), dimension.clone()].into_iter().chain(figures).collect()
    };
    let headings = ["lookup", "dimension", ">found", ">inferred", ">unknown", ">null"];
    (!report.lookups.is_empty()).then(|| console::table(&headings, report.lookups.iter().map(row)))
}

pub(crate) fn changes_table(tables: &[TableReport]) -> Option<String> {
    if tables.is_empty() {
        return None;
    }
    let figures = |Changes { rows, inserted, updated, deleted, unchanged, superseded, .. }: &Changes| {
        [*rows, *inserted, *updated, *deleted, *unchanged, *superseded]
    };
    let row = |name: &str, mode: String, figures: [u64; 6], time: f64| {
        [name.to_owned(), mode].into_iter().chain(figures.map(count)).chain([seconds(time)]).collect()
    };
    let table_row = |table: &TableReport| match table.skipped {
        true => vec![table.table.clone(), "skipped".to_owned()],
        false if table.by_script => row(&table.table, "script".to_owned(), figures(&table.changes), table.seconds),
        false => row(&table.table, table.mode.to_string(), figures(&table.changes), table.seconds),
    };
    let total = (tables.len() > 1).then(|| {
        let sums = std::array::from_fn(|at| tables.iter().map(|table| figures(&table.changes)[at]).sum());
        row("total", String::new(), sums, tables.iter().map(|table| table.seconds).sum())
    });
    let headings =
        ["table", "mode", ">rows", ">inserted", ">updated", ">deleted", ">unchanged", ">superseded", ">time"];
    Some(console::table(&headings, tables.iter().map(table_row).chain(total)))
}
