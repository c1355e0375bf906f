//! `nybble encode` and `nybble generate`: commands that write records.

use std::path::{Path, PathBuf};

use nybble_codecs::Encoder;
use nybble_diagnostics::{Error, Result};
use nybble_engine::format::counted;
use nybble_storage::files;
use nybble_storage::open_copybook;
use nybble_storage::{Destination, refuse_overwriting};
use serde_json::json;

use super::ReadingFlags;
use crate::interrupt;
use crate::render::console;

/// Turn CSV, JSON Lines or Parquet back into mainframe records
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nybble encode prices.csv --copybook prices.cpy -o PRICES.DAT
  nybble encode claims.parquet --copybook claims.cpy --format rdw -o CLAIMS.DAT")]
pub(crate) struct Encode {
    /// The rows, with columns named as decode names them; - is standard input
    input: PathBuf,

    /// Keep the ' before a formula in CSV, as in a file that decode wrote with this flag
    #[arg(long)]
    no_guard_formulas: bool,

    #[command(flatten)]
    target: Target,
}

/// Make a realistic file for any copybook
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nybble generate --copybook sales.cpy --rows 1000000 -o SALES.DAT
  nybble generate --copybook claims.cpy --rows 500 --seed 7 --format rdw -o CLAIMS.DAT.gz")]
pub(crate) struct Generate {
    /// How many records
    #[arg(long, value_name = "N")]
    rows: u64,

    /// One seed always gives the same file
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
struct Target {
    /// The copybook that describes the records
    #[arg(short, long)]
    copybook: PathBuf,

    /// The file to write, gzipped if it ends in .gz; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// Print the summary as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    reading: ReadingFlags,
}

impl Encode {
    pub(super) fn run(self) -> Result<()> {
        refuse_overwriting(Some(&self.target.output), [&self.input])?;
        let input = files::open(&self.input)?.spooled()?;
        self.target.write(|encoder, out| {
            let encoder = if self.no_guard_formulas { encoder.keeping_formula_guards() } else { encoder };
            encoder.encode(input, out.writer()?, &out.name)
        })
    }
}

impl Generate {
    pub(super) fn run(self) -> Result<()> {
        self.target.write(|encoder, out| {
            encoder.generate(self.rows, self.seed, out.writer()?, &out.name)?;
            Ok(self.rows)
        })
    }
}

impl Target {
    fn write(&self, fill: impl FnOnce(Encoder, &Destination) -> Result<u64>) -> Result<()> {
        if self.json && self.output == Path::new("-") {
            return Err(Error::usage("the records and the --json summary would both go to standard output"));
        }
        let options = self.reading.options()?.for_output(&self.output);
        let mut encoder = Encoder::new(&open_copybook(&self.copybook, &options)?, &options)?;
        refuse_overwriting(Some(&self.output), [&self.copybook])?;
        let destination = Destination::open(Some(&self.output))?;
        if destination.is_terminal() {
            return Err(
                Error::usage("records are not text, and the output is a terminal").with_help("name a file with -o")
            );
        }
        if destination.is_temporary() {
            encoder = encoder.with_stop_flag(interrupt::watch());
        }
        let records = fill(encoder, &destination)?;
        let name = destination.name.clone();
        destination.finish()?;
        if self.json {
            return console::print_json(&json!({ "file": name, "records": records }));
        }
        console::say(format_args!("wrote {} to {name}", counted(records, "record")));
        Ok(())
    }
}
