//! `history`: the runs, and the files that they loaded.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, SecondsFormat, Utc};
use itertools::Itertools;
use nybble_diagnostics::{Error, Result};
use nybble_engine::config::Pipeline;
use nybble_engine::connect::open_existing;
use nybble_engine::format::{count, counted, printable};
use nybble_engine::provenance::{Traced, TracedRow, trace};
use nybble_engine::report::{Detail, Summary};
use nybble_warehouse::{Ledger, LedgerEntry, Run, Warehouse};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::interrupt;
use crate::render::console;

/// List the runs, say when a file was loaded, or which run and file wrote some rows
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nybble history
  nybble history --file SALES.20260302
  nybble history --table sales --where \"sale_id = 1017\"
  nybble history night.toml --run 12 --json")]
pub(crate) struct Arguments {
    /// The same as --pipeline
    #[arg(value_name = "PIPELINE", conflicts_with = "pipeline")]
    pipeline_file: Option<std::path::PathBuf>,

    /// Say when a file was loaded, with its hash, rows, rejects and control totals. Wildcards work
    #[arg(long, value_name = "NAME", conflicts_with = "run")]
    file: Option<String>,

    /// Show one run's files
    #[arg(long, value_name = "RUN")]
    run: Option<u64>,

    /// With --where, say which run and file wrote rows of this table
    #[arg(long, value_name = "TABLE", requires = "condition", conflicts_with_all = ["file", "run"])]
    table: Option<String>,

    /// A T-SQL condition on its columns
    #[arg(long = "where", value_name = "CONDITION", requires = "table")]
    condition: Option<String>,

    /// How many of the latest runs, or of the rows, to list
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,

    /// The warehouse: a folder, or a server's address [default: the pipeline's, else the folder warehouse]
    #[arg(long, value_name = "W")]
    warehouse: Option<String>,

    /// A pipeline file that names the warehouse
    #[arg(long, value_name = "P")]
    pipeline: Option<std::path::PathBuf>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Runs {
    runs: Vec<RunLine>,
    owed: usize,
}

#[derive(Serialize)]
struct RunLine {
    run: u64,
    started: String,
    finished: String,
    command: String,
    files: Vec<String>,
    records: u64,
    rejects: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    undone_by: Option<u64>,
    #[serde(flatten)]
    summary: Summary,
}

#[derive(Serialize)]
struct FileLine {
    name: String,
    source: String,
    /// `loaded`, `superseded`, `skipped` or `taken back`.
    status: &'static str,
    run: Option<u64>,
    loaded: Option<String>,
    tables: Vec<String>,
    hash: String,
    bytes: u64,
    layout: String,
    records: u64,
    rejects: u64,
    superseded_by: Option<String>,
    mends: Option<String>,
    #[serde(flatten)]
    detail: Detail,
}

fn time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let pipeline =
        arguments.pipeline_file.as_deref().or(arguments.pipeline.as_deref()).map(Pipeline::from_path).transpose()?;
    let warehouse = open_existing(arguments.warehouse.as_deref(), pipeline.as_ref()).await?;
    if let Some(rows) = arguments.table.as_deref().zip(arguments.condition.as_deref()) {
        let (pipeline, context) = (pipeline.unwrap_or_default(), interrupt::context());
        return list_rows(
            &trace(&pipeline, warehouse.as_ref(), rows, arguments.limit, &context).await?,
            arguments.json,
        );
    }
    // The ledger is read second, so that it holds the files of every run that is listed.
    let (runs, mut ledger) = (warehouse.runs().await?, warehouse.ledger().await?);
    ledger.files.extend(ledger.taken_back.iter().map(|(entry, _)| entry.clone()));
    ledger.files.sort_by_key(|entry| entry.id);
    let entries: Vec<&LedgerEntry> = match (&arguments.file, arguments.run) {
        (Some(name), _) => named(&ledger.files, name)?,
        (_, Some(run)) if !runs.iter().any(|known| known.id == run) => {
            return Err(Error::refused(format!("there is no run {run}")));
        }
        (_, Some(run)) => ledger.files.iter().filter(|entry| entry.run == Some(run)).collect(),
        (None, None) => return list_runs(&runs, &ledger, warehouse.pending().await?.len(), &arguments),
    };
    let files = describe(warehouse.as_ref(), &entries, &ledger, &runs).await?;
    if arguments.json {
        return console::print_json(&json!({ "files": files }));
    }
    console::print(files.iter().map(FileLine::text).join("\n\n"))
}

/// The entries of a name, or of the last part of a path, with their mended rejects.
fn named<'a>(entries: &'a [LedgerEntry], name: &str) -> Result<Vec<&'a LedgerEntry>> {
    let last_part = |path: &'_ str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let (wanted, mut ids) = (last_part(name), HashSet::new());
    let pattern = glob::Pattern::new(&wanted).ok();
    let matches = |entry: &&LedgerEntry| {
        let own = last_part(&entry.name);
        let is_it = own == wanted || pattern.as_ref().is_some_and(|pattern| pattern.matches(&own));
        (is_it || entry.mends.is_some_and(|id| ids.contains(&id))) && ids.insert(entry.id)
    };
    let found: Vec<_> = entries.iter().filter(matches).collect();
    if found.is_empty() {
        return Err(Error::refused(format!("no file named {name} has been loaded")));
    }
    Ok(found)
}

async fn describe(
    warehouse: &dyn Warehouse,
    entries: &[&LedgerEntry],
    ledger: &Ledger,
    runs: &[Run],
) -> Result<Vec<FileLine>> {
    let details = warehouse.details(entries.iter().map(|entry| entry.id).collect()).await?;
    let names: HashMap<u64, &str> = ledger.files.iter().map(|entry| (entry.id, &*entry.name)).collect();
    let finished: HashMap<u64, _> = runs.iter().map(|run| (run.id, run.finished)).collect();
    let name_of = |id: Option<u64>| Some((*names.get(&id?)?).to_owned());
    let line = |(entry, detail): (&&LedgerEntry, serde_json::Value)| FileLine {
        name: entry.name.clone(),
        source: entry.source.clone(),
        status: match (entry.run, entry.superseded_by) {
            (None, _) => "skipped",
            (Some(run), _) if ledger.undone.contains_key(&run) => "taken back",
            (_, Some(_)) => "superseded",
            _ => "loaded",
        },
        run: entry.run,
        loaded: entry.run.and_then(|run| finished.get(&run)).copied().map(time),
        tables: entry.tables.clone(),
        hash: entry.hash.clone(),
        bytes: entry.bytes,
        layout: entry.layout.clone(),
        records: entry.records,
        rejects: entry.rejects,
        superseded_by: name_of(entry.superseded_by),
        mends: name_of(entry.mends),
        detail: Detail { rejected_records: Vec::new(), ..Detail::deserialize(detail).unwrap_or_default() },
    };
    Ok(entries.iter().zip(details).map(line).collect())
}

impl FileLine {
    fn text(&self) -> String {
        let detail = &self.detail;
        let when = self.run.zip(self.loaded.as_ref()).map(|(run, time)| format!("{time}, by run {run}"));
        let rows = detail.rows.iter().map(|(table, rows)| format!("{} in {table}", count(*rows)));
        let totals = detail.control_totals.iter().map(|(name, value)| format!("{name} = {value}"));
        let list = |items: Vec<String>| (!items.is_empty()).then(|| items.join(", "));
        let facts = [
            ("status", Some(self.status.to_owned())),
            ("why", detail.reason.clone()),
            ("loaded", when),
            ("superseded by", self.superseded_by.clone()),
            ("mends", self.mends.clone()),
            ("source", Some(self.source.clone())),
            ("tables", list(self.tables.clone())),
            ("sequence", detail.sequence.clone()),
            ("BLAKE3", Some(self.hash.clone())),
            ("bytes", Some(count(self.bytes))),
            ("records", self.run.map(|_| count(self.records))),
            ("rows", list(rows.collect())),
            ("rejects", self.run.map(|_| count(self.rejects))),
            ("rejects file", detail.rejects_file.clone()),
            ("archived as", detail.archived_as.clone()),
            ("nulled fields", (detail.nulled > 0).then(|| count(detail.nulled))),
            ("control totals", list(totals.collect())),
        ];
        let lines = facts.into_iter().filter_map(|(label, value)| Some(format!("\n  {label:<16}{}", value?)));
        self.name.clone() + &lines.collect::<String>()
    }
}

/// A few names, or else the first and how many follow.
pub(super) fn some_names(names: &[String]) -> String {
    match names {
        [first, _, _, _, ..] => format!("{first} and {} more", count(names.len() as u64 - 1)),
        few => few.join(", "),
    }
}

fn list_rows(traced: &Traced, as_json: bool) -> Result<()> {
    if as_json {
        return console::print_json(traced);
    }
    let row = |row: &TracedRow| {
        let values =
            row.values.iter().map(|value| value.as_deref().map_or("NULL".into(), |text| printable(text).to_string()));
        let file =
            if row.files.len() > 1 { format!("one of {}", some_names(&row.files)) } else { some_names(&row.files) };
        let run = row.run.map_or("unknown".to_owned(), |run| run.to_string());
        values.chain([run, row.command.clone().unwrap_or_default(), file]).collect()
    };
    let headings: Vec<_> = traced.columns.iter().map(String::as_str).chain([">run", "command", "file"]).collect();
    console::print(console::table(&headings, traced.rows.iter().map(row)))?;
    if traced.matching == 0 || traced.matching > traced.rows.len() as u64 {
        console::note(format_args!("the condition holds for {}", counted(traced.matching, "row")));
    }
    Ok(())
}

fn list_runs(runs: &[Run], ledger: &Ledger, pending: usize, arguments: &Arguments) -> Result<()> {
    let by_run = ledger.files.iter().into_group_map_by(|entry| entry.run);
    let line = |run: &Run| {
        let files = by_run.get(&Some(run.id)).map_or(&[][..], Vec::as_slice);
        RunLine {
            run: run.id,
            started: time(run.started),
            finished: time(run.finished),
            command: run.command.clone(),
            files: files.iter().map(|file| file.name.clone()).collect(),
            records: files.iter().map(|file| file.records).sum(),
            rejects: files.iter().map(|file| file.rejects).sum(),
            undone_by: ledger.undone.get(&run.id).copied(),
            summary: Summary { undo: None, ..Summary::deserialize(&run.summary).unwrap_or_default() },
        }
    };
    let lines: Vec<RunLine> = runs[runs.len().saturating_sub(arguments.limit)..].iter().map(line).collect();
    if arguments.json {
        return console::print_json(&Runs { runs: lines, owed: pending });
    }
    let row = |line: &RunLine| {
        let total =
            |pick: fn(&nybble_warehouse::Changes) -> u64| line.summary.tables.iter().map(|it| pick(&it.changes)).sum();
        let figures =
            [line.records, line.rejects, total(|it| it.inserted), total(|it| it.updated), total(|it| it.deleted)];
        let undone = line.undone_by.map(|run| format!(" (taken back by run {run})"));
        let files = some_names(&line.files) + &undone.unwrap_or_default();
        let start = [line.run.to_string(), line.finished.clone(), line.command.clone()];
        start.into_iter().chain(figures.map(count)).chain([files]).collect()
    };
    let headings =
        [">run", "published", "command", ">records", ">rejects", ">inserted", ">updated", ">deleted", "files"];
    console::print(console::table(&headings, lines.iter().map(row)))?;
    if pending > 0 {
        console::note(format!("{} still pending, which the next run takes up", counted(pending as u64, "task")));
    }
    Ok(())
}
