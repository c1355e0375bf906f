//! Rows for a person or a program: `--to` and `-o`.

use std::io::Write;
use std::path::{Path, PathBuf};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use nybble_codecs::{OutputFormat, Writer};
use nybble_diagnostics::{Error, Result};
use nybble_engine::format::{counted, printable};
use nybble_storage::Destination;

use crate::render::console;

/// A table's column widths suit this many rows; then it starts again with its headings.
const PAGE_ROWS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum To {
    Table,
    Csv,
    Jsonl,
    Parquet,
    Arrow,
    None,
}

#[derive(clap::Args, Clone, Debug)]
pub(crate) struct OutputFlags {
    /// The output's format; none writes nothing [default: by PATH's extension, else table on a terminal, else csv]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    to: Option<To>,

    /// The file to write, which gets its name only once it is whole [default: standard output]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// In CSV, put no ' before text that a spreadsheet would run as a formula; for files that only programs read
    #[arg(long)]
    no_guard_formulas: bool,

    /// The default
    #[arg(long, hide = true, conflicts_with = "no_guard_formulas")]
    guard_formulas: bool,
}

impl OutputFlags {
    pub(crate) fn path(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != Path::new("-"))
    }

    /// Rows go to standard output, which leaves no room for a report there.
    pub(crate) fn uses_standard_output(&self) -> bool {
        self.path().is_none() && self.to != Some(To::None)
    }

    fn format_of_path(&self) -> Option<To> {
        match self.path()?.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "csv" => Some(To::Csv),
            "jsonl" | "ndjson" | "json" => Some(To::Jsonl),
            "parquet" | "pq" => Some(To::Parquet),
            "arrow" | "feather" | "ipc" => Some(To::Arrow),
            _ => None,
        }
    }

    pub(crate) fn open(&self, schema: &SchemaRef) -> Result<Output> {
        if let (Some(To::None), Some(path)) = (self.to, self.path()) {
            return Err(Error::usage(format!("--to none writes nothing, so it cannot make {}", path.display())));
        }
        let destination = Destination::open(self.path())?;
        let to =
            self.to.or(self.format_of_path()).unwrap_or(if destination.is_terminal() { To::Table } else { To::Csv });
        let writer =
            |format| Ok::<_, Error>(Sink::File(Writer::new(format, schema, destination.writer()?, &destination.name)?));
        let sink = match to {
            To::Parquet | To::Arrow if destination.is_terminal() => {
                return Err(
                    Error::usage("that format is not text, and the output is a terminal").with_help("add -o FILE")
                );
            }
            To::Jsonl | To::Parquet | To::Arrow if self.guard_formulas => {
                return Err(Error::usage("--guard-formulas is for CSV"));
            }
            To::None => Sink::Nothing,
            To::Table => Sink::Table(Pages::new(schema)),
            To::Csv if self.no_guard_formulas => writer(OutputFormat::Csv)?,
            To::Csv => writer(OutputFormat::GuardedCsv)?,
            To::Jsonl => writer(OutputFormat::JsonLines)?,
            To::Parquet => writer(OutputFormat::Parquet)?,
            To::Arrow => writer(OutputFormat::ArrowIpc)?,
        };
        Ok(Output { sink, destination })
    }
}

/// Dropped without [`Self::finish`], it leaves no file.
pub(crate) struct Output {
    sink: Sink,
    destination: Destination,
}

enum Sink {
    Nothing,
    Table(Pages),
    File(Writer<'static>),
}

impl Output {
    pub(crate) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match &mut self.sink {
            Sink::Nothing => Ok(()),
            Sink::Table(pages) => pages.add(batch, &self.destination),
            Sink::File(writer) => Ok(writer.write(batch)?),
        }
    }

    pub(crate) fn finish(self) -> Result<()> {
        let mut guarded = 0;
        match self.sink {
            Sink::Nothing => {}
            Sink::Table(mut pages) => pages.print(&self.destination)?,
            Sink::File(mut writer) => {
                guarded = writer.guarded_cells()?;
                writer.finish()?;
            }
        }
        self.destination.finish()?;
        if guarded > 0 {
            console::note(format_args!(
                "guarded {} that a spreadsheet would run as a formula, with ' in front; --no-guard-formulas leaves them as they are",
                counted(guarded, "cell")
            ));
        }
        Ok(())
    }

    /// A progress bar would be drawn among the rows.
    pub(super) fn is_on_screen(&self) -> bool {
        !matches!(self.sink, Sink::Nothing) && self.destination.is_terminal()
    }

    pub(super) fn is_temporary(&self) -> bool {
        self.destination.is_temporary()
    }
}

struct Pages {
    headings: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Pages {
    fn new(schema: &SchemaRef) -> Self {
        let heading = |field: &datafusion::arrow::datatypes::FieldRef| {
            format!("{}{}", if field.data_type().is_numeric() { ">" } else { "" }, printable(field.name()))
        };
        Self { headings: schema.fields().iter().map(heading).collect(), rows: Vec::new() }
    }

    fn add(&mut self, batch: &RecordBatch, destination: &Destination) -> Result<()> {
        let options = FormatOptions::new().with_null("NULL");
        let formatters = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let formatters = formatters.collect::<Result<Vec<_>, _>>().map_err(Error::external)?;
        for row in 0..batch.num_rows() {
            if self.rows.len() == PAGE_ROWS {
                self.print(destination)?;
            }
            self.rows.push(formatters.iter().map(|column| printable(&column.value(row).to_string())).collect());
        }
        Ok(())
    }

    fn print(&mut self, destination: &Destination) -> Result<()> {
        let headings: Vec<&str> = self.headings.iter().map(String::as_str).collect();
        let table = console::table(&headings, self.rows.drain(..)) + "\n";
        destination.writer()?.write_all(table.as_bytes()).map_err(|error| destination.failure(&error))
    }
}
