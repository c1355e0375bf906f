//! `nybble inspect`: how a file should be read, or why it cannot be.

use std::num::NonZeroU64;
use std::path::PathBuf;

use nybble_codecs::{ColumnProfile, FieldView, Inspection, Reading, RecordView, command_line};
use nybble_diagnostics::{Error, Result};
use nybble_engine::format::{count, counted, printable};
use nybble_storage::files;
use nybble_storage::open_copybook;
use serde::Serialize;

use super::ReadingFlags;
use crate::render::console;

/// Work out how a file should be read, or why it cannot be
///
/// Tries framings, record lengths, code pages, number formats and --when rules, except those that you set. Exits 1 if the
/// file cannot be read to its end, or its values do not look like real data.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nybble inspect SALES.DAT --copybook sales.cpy
  nybble inspect SALES.DAT --copybook sales.cpy --record 1042
  nybble inspect CLAIMS.DAT --copybook claims.cpy --encoding cp273 --json")]
pub(crate) struct Inspect {
    /// The file or URL, which may be compressed; - is standard input
    file: PathBuf,

    /// The copybook that describes its records
    #[arg(short, long)]
    copybook: PathBuf,

    /// Show this record, from 1: each field's bytes and value
    #[arg(long, value_name = "N")]
    record: Option<NonZeroU64>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    reading: ReadingFlags,
}

#[derive(Serialize)]
struct RecordReport {
    flags: Vec<String>,
    #[serde(flatten)]
    record: RecordView,
}

impl Inspect {
    pub(super) fn run(self) -> Result<()> {
        let options = self.reading.options()?;
        let copybook = open_copybook(&self.copybook, &options)?;
        let input = files::open(&self.file)?.spooled()?;
        let found = Inspection::of(&copybook, &options, &input)?;
        if let Some(number) = self.record {
            let record = RecordView::of(&copybook, &found.options, &input, number.get())?;
            return console::print_report(&RecordReport { flags: found.flags, record }, self.json, RecordReport::text);
        }
        console::print_report(&found, self.json, text)?;
        match found.findings.first() {
            Some(why) if !found.readable => Err(Error::refused(format!("{} cannot be read: {why}", input.name()))),
            _ => Ok(()),
        }
    }
}

fn spelled(flags: &[String]) -> String {
    if flags.is_empty() { "no flags".into() } else { command_line(flags) }
}

fn text(found: &Inspection) -> String {
    let percent = |share: f64| format!("{:.1}%", (share * 1000.0).floor() / 10.0);
    let candidate = |tried: &Reading| vec![percent(tried.valid), percent(tried.score), spelled(&tried.flags)];
    let shown = |value: &Option<String>| printable(&format!("{:.32}", value.as_deref().unwrap_or_default()));
    let column = |own: &ColumnProfile| {
        let counts = [own.nulls, own.invalid].map(count);
        [[own.name.clone(), own.data_type.clone()], counts, [shown(&own.minimum), shown(&own.maximum)]].concat()
    };
    let verdict = match found.records {
        Some(records) => format!("Read it with {}: {}.", spelled(&found.flags), counted(records, "record")),
        None => format!("It cannot be read. The nearest is with {}.", spelled(&found.flags)),
    };
    let findings: String = found.findings.iter().map(|finding| format!("\n- {finding}")).collect();
    format!(
        "Columns, in {} from the first:\n{}\n\nWays to read it:\n{}\n\n{verdict}{findings}",
        counted(found.profiled_records, "record"),
        console::table(
            &["column", "type", ">nulls", ">invalid", "minimum", "maximum"],
            found.columns.iter().map(column)
        ),
        console::table(&[">valid", ">plausible", "flags"], found.candidates.iter().map(candidate)),
    )
}

impl RecordReport {
    fn text(&self) -> String {
        let row = |own: &FieldView| {
            let value = match (&own.invalid, &own.value, &own.bytes) {
                (Some(why), ..) => format!("INVALID: {why}"),
                (_, Some(value), _) => printable(value),
                (.., Some(_)) => "NULL".into(),
                (.., None) => "(sensitive)".into(),
            };
            vec![
                own.field.clone(),
                own.offset.to_string(),
                own.storage.clone(),
                value,
                own.bytes.clone().unwrap_or_default(),
            ]
        };
        let RecordView { record, offset, length, fault, fields, .. } = &self.record;
        format!(
            "Record {record}, {length} bytes at offset {offset}, read with {}:\n{}{}",
            spelled(&self.flags),
            console::table(&["field", ">offset", "storage", "value", "bytes"], fields.iter().map(row)),
            fault.as_ref().map(|fault| format!("\nINVALID: {fault}")).unwrap_or_default()
        )
    }
}
