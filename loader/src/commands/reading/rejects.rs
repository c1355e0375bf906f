//! `nybble rejects`: mending rejected records in a spreadsheet.

use std::io::Write;
use std::path::{Path, PathBuf};

use nybble_codecs::Mending;
use nybble_diagnostics::{Error, Result};
use nybble_engine::format::counted;
use nybble_engine::{Pipeline, mend};
use nybble_storage::files;
use nybble_storage::open_copybook;
use nybble_storage::{Destination, RejectsFile, refuse_overwriting};

use super::ReadingFlags;
use crate::render::console;

/// Mend rejected records in a spreadsheet
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  nybble rejects export rejects/SALES.7-1f3a9c20.rejects --pipeline night.toml -o mend.csv
  nybble rejects mend rejects/SALES.7-1f3a9c20.rejects mend.csv --pipeline night.toml
  nybble run night.toml --mended rejects/SALES.7-1f3a9c20.rejects")]
pub(crate) enum Command {
    /// Write a file of rejects as CSV, with a line for each field
    Export {
        /// The file of rejects
        rejects: PathBuf,

        /// The CSV file to write [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,

        #[command(flatten)]
        layout: LayoutFlags,
    },
    /// Put into a file of rejects what has been typed in its CSV file's column `mended`
    ///
    /// That is a value, NULL, SPACES, or bytes as in X'F1F2'. DELETE on a record's first line leaves the record out.
    Mend {
        /// The file of rejects, which is changed
        rejects: PathBuf,

        /// The exported file, saved as CSV or as a workbook
        edited: PathBuf,

        #[command(flatten)]
        layout: LayoutFlags,
    },
}

#[derive(clap::Args)]
pub(crate) struct LayoutFlags {
    /// The pipeline that has rejected the records
    #[arg(long, value_name = "FILE", required_unless_present = "copybook", conflicts_with = "copybook")]
    pipeline: Option<PathBuf>,

    /// Its source, if the file's name does not say which
    #[arg(long, value_name = "NAME", conflicts_with = "copybook")]
    source: Option<String>,

    /// The records' copybook, in place of a pipeline
    #[arg(short, long)]
    copybook: Option<PathBuf>,

    #[command(flatten)]
    reading: ReadingFlags,
}

impl LayoutFlags {
    fn mending(&self, rejects: &Path) -> Result<Mending> {
        let options = self.reading.options()?;
        match (&self.copybook, &self.pipeline) {
            (Some(copybook), _) => Mending::new(&open_copybook(copybook, &options)?, &options),
            (_, Some(path)) if options.given_keys().next().is_none() => {
                mend::mending(&Pipeline::from_path(path)?, self.source.as_deref(), rejects)
            }
            _ => Err(Error::usage("reading options go with --copybook; a pipeline has its own")),
        }
    }
}

fn write(destination: Destination, bytes: &[u8]) -> Result<()> {
    destination.writer()?.write_all(bytes).map_err(|error| destination.failure(&error))?;
    destination.finish()
}

impl Command {
    pub(super) fn run(self) -> Result<()> {
        match self {
            Self::Export { rejects, output, layout } => {
                refuse_overwriting(output.as_deref(), [&rejects])?;
                // Without its reasons, a record still shows which fields are invalid.
                let reasons = files::read(&RejectsFile::reasons_path(&rejects)).unwrap_or_default();
                let reasons = String::from_utf8_lossy(&reasons);
                let csv =
                    layout.mending(&rejects)?.export(&files::open(&rejects)?, &reasons.lines().collect::<Vec<_>>())?;
                let to_file = output.as_deref().filter(|path| *path != Path::new("-"));
                write(to_file.map_or_else(|| Destination::open(None), Destination::private)?, &csv)
            }
            Self::Mend { rejects, edited, layout } => {
                let mended = layout.mending(&rejects)?.apply(&files::open(&rejects)?, files::open(&edited)?)?;
                if mended.changed + mended.deleted == 0 {
                    return Err(Error::refused(format!("{} changes no record", edited.display()))
                        .with_help("type each new value in the column `mended`, and save the file"));
                }
                write(Destination::private(&rejects)?, &mended.bytes)?;
                let (changed, deleted) = (counted(mended.changed, "record"), mended.deleted);
                console::say(format_args!("mended {changed} and left out {deleted}; now load {}", rejects.display()));
                Ok(())
            }
        }
    }
}
