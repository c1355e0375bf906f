//! `jobs history`: the runs, and how fresh each table is.

use nybble_diagnostics::Result;
use nybble_engine::format::count;
use nybble_engine::jobs::{History, RunLine, TableLine};
use nybble_engine::report::Time;
use serde_json::json;

use super::SiteFlags;
use crate::render::console;
use crate::render::jobs::{duration, first_line};

/// List the jobs' runs, and how fresh each table is
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nybble jobs history night.toml
  nybble jobs history night.toml --job sales_by_product --limit 500 --json")]
pub(crate) struct Arguments {
    #[command(flatten)]
    site: SiteFlags,

    /// Show only this job. Repeatable
    #[arg(long, value_name = "JOB")]
    job: Vec<String>,

    /// How many of the latest runs to list
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let site = arguments.site.open()?;
    let History { runs, tables } = site.history(&arguments.job, arguments.limit).await?;
    if arguments.site.json {
        return console::print_json(&json!({ "runs": runs, "tables": tables }));
    }
    let headings = ["started", "job", "trigger", "outcome", ">time", ">rows", "why"];
    console::print(console::table(&headings, runs.iter().map(run_cells)))?;
    if tables.is_empty() {
        return Ok(());
    }
    let headings = ["table", ">rows", "refreshed", ">data's age", "status"];
    console::print(format_args!("\n{}", console::table(&headings, tables.iter().map(table_cells))))
}

fn run_cells(line: &RunLine) -> Vec<String> {
    let run = &line.run;
    let retried = (run.attempts > 1).then(|| format!("after {} attempts", run.attempts));
    let why = first_line(run).or(retried).or(run.incremental.then(|| "incremental".into())).unwrap_or_default();
    let (started, rows) = (run.started.to_string(), run.rows.map(count).unwrap_or_default());
    vec![started, line.job.to_owned(), run.trigger.clone(), run.outcome.to_string(), duration(run), rows, why]
}

fn table_cells(line: &TableLine) -> Vec<String> {
    vec![
        line.table.clone(),
        line.rows.map(count).unwrap_or_default(),
        line.refreshed.map(|time| time.to_string()).unwrap_or_default(),
        line.as_of.map(Time::shown_age).unwrap_or_default(),
        line.why.as_ref().map_or(line.status.to_owned(), |why| format!("{}: {why}", line.status)),
    ]
}
