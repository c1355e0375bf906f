//! `nybble layout`: what a copybook says.

use std::path::PathBuf;

use nybble_codecs::{ColumnOrigin, Decoder, Entry};
use nybble_diagnostics::{ErrorKind, Result};
use nybble_engine::format::counted;
use nybble_storage::open_copybook;
use serde::Serialize;

use super::ReadingFlags;
use crate::render::console;

/// Show a copybook's fields, with offset, length and type
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nybble layout sales.cpy
  nybble layout claims.cpy --copy-path copylib --json")]
pub(crate) struct Layout {
    /// The copybook
    copybook: PathBuf,

    /// Print the layout as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    reading: ReadingFlags,
}

#[derive(Serialize)]
struct Report {
    record_length: usize,
    /// One for each column.
    fields: Vec<ColumnOrigin>,
    /// One for each of the copybook's entries.
    items: Vec<Entry>,
}

impl Layout {
    pub(super) fn run(self) -> Result<()> {
        let options = self.reading.options()?;
        let copybook = open_copybook(&self.copybook, &options)?;
        let fields = match Decoder::new(&copybook, &options) {
            Ok(decoder) => decoder.origins(),
            // Its offsets are what people need in order to mend it.
            Err(error) if error.kind() == ErrorKind::Copybook => {
                console::note(format_args!("it cannot be decoded as it stands: {}", error.full_text()));
                Vec::new()
            }
            Err(error) => return Err(error),
        };
        let report = Report { record_length: copybook.record_length(), fields, items: copybook.entries() };
        console::print_report(&report, self.json, Report::table)
    }
}

impl Report {
    fn table(&self) -> String {
        let mut columns: Vec<Vec<&ColumnOrigin>> = vec![Vec::new(); self.items.len()];
        self.fields.iter().for_each(|field| columns[field.entry].push(field));
        let row = |(item, columns): (&Entry, &Vec<&ColumnOrigin>)| {
            let clauses = [
                Some(item.storage.clone()).filter(|storage| !storage.is_empty()),
                item.occurs.map(|most| format!("OCCURS {most}")),
                item.depending_on.as_ref().map(|counter| format!("DEPENDING ON {counter}")),
                item.redefines
                    .as_ref()
                    .map(|other| format!("{} {other}", if item.level == 66 { "RENAMES" } else { "REDEFINES" })),
            ];
            let names = match columns.as_slice() {
                [] => String::new(),
                [only] => only.name.clone(),
                [first, .., last] => format!("{} .. {}", first.name, last.name),
            };
            vec![
                format!("{}{:02} {}", "  ".repeat(item.depth), item.level, item.name),
                item.offset.to_string(),
                item.length.to_string(),
                clauses.into_iter().flatten().collect::<Vec<_>>().join(" "),
                names,
                columns.first().map(|column| column.data_type.clone()).unwrap_or_default(),
            ]
        };
        let headings = ["field", ">offset", ">length", "storage", "column", "type"];
        format!(
            "{}\n\nrecord length {}, {}",
            console::table(&headings, self.items.iter().zip(&columns).map(row)),
            self.record_length,
            counted(self.fields.len() as u64, "column")
        )
    }
}
