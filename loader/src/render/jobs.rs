//! The runs of jobs, as text.

use std::time::Duration;

use nybble_engine::format::{count, counted, printable};
use nybble_engine::report::{JobOutcome, JobReport, Record};

use super::console;

/// One line, for a log.
pub(crate) fn line(report: &JobReport) -> String {
    let Record { outcome, trigger, rows, .. } = &report.run;
    let detail = rows.map(|rows| counted(rows, "row")).or_else(|| first_line(&report.run));
    let time = if *outcome == JobOutcome::Skipped { String::new() } else { format!(" in {}", duration(&report.run)) };
    format!("{} {outcome}{time} ({trigger}){}", report.name, detail.map(|text| format!(": {text}")).unwrap_or_default())
}

pub(crate) fn table(reports: &[JobReport]) -> Option<String> {
    let row = |JobReport { name, run, .. }: &JobReport| {
        let figures = [run.rows, run.inserted, run.updated, run.deleted].map(|n| n.map(count).unwrap_or_default());
        let why = first_line(run).unwrap_or_else(|| run.trigger.clone());
        [name.clone(), run.outcome.to_string()].into_iter().chain(figures).chain([duration(run), why]).collect()
    };
    let headings = ["job", "outcome", ">rows", ">inserted", ">updated", ">deleted", ">time", "why"];
    (!reports.is_empty()).then(|| console::table(&headings, reports.iter().map(row)))
}

pub(crate) fn duration(run: &Record) -> String {
    match run.outcome {
        JobOutcome::Skipped | JobOutcome::Crashed => String::new(),
        _ => nybble_engine::format::seconds(Duration::try_from_secs_f64(run.seconds).unwrap_or_default()),
    }
}

pub(crate) fn first_line(run: &Record) -> Option<String> {
    run.error.as_ref()?.lines().next().map(printable)
}
