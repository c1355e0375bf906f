//! `nybble decode`: records to rows.

use std::path::{Path, PathBuf};
use std::time::Instant;

use nybble_codecs::{Decoder, Event, FileSummary, Input, OnError};
use nybble_diagnostics::{Error, Result};
use nybble_engine::format::counted;
use nybble_storage::open_copybook;
use nybble_storage::paths::absolute;
use nybble_storage::{Pattern, RejectsFile, refuse_overwriting};
use serde::Serialize;

use super::{OutputFlags, ReadingFlags};
use crate::interrupt;
use crate::render::console;

/// Decode mainframe files to a table, CSV, JSON Lines, Parquet or Arrow
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nybble decode SALES.DAT --copybook sales.cpy --limit 20
  nybble decode SALES.* --copybook sales.cpy -o sales.parquet
  nybble decode CLAIMS.gz --copybook claims.cpy --format rdw --to jsonl
  nybble decode - --copybook sales.cpy --on-error reject --to none < SALES.DAT")]
pub(crate) struct Decode {
    /// The files, patterns or s3://, az:// and gs:// URLs; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The copybook that describes their records
    #[arg(short, long)]
    copybook: PathBuf,

    #[command(flatten)]
    output: OutputFlags,

    /// Stop after this many rows
    #[arg(long, value_name = "N")]
    limit: Option<u64>,

    /// With --on-error reject, where to keep the records [default: the first file's name with .rejects, here]
    #[arg(long, value_name = "PATH")]
    rejects: Option<PathBuf>,

    /// Print the summary as JSON; the rows then need -o or --to none
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    reading: ReadingFlags,
}

#[derive(Default, Serialize)]
struct Report {
    /// Those that were read to their end.
    files: Vec<FileReport>,
    rows: u64,
    rejected: u64,
    nulled: u64,
    bytes: u64,
    seconds: f64,
    simd: String,
    rejects_file: Option<String>,
}

#[derive(Serialize)]
struct FileReport {
    name: String,
    #[serde(flatten)]
    summary: FileSummary,
}

impl Decode {
    pub(super) fn run(self) -> Result<()> {
        let started = Instant::now();
        if self.json && self.output.uses_standard_output() {
            return Err(Error::usage("the rows and the --json summary would both go to standard output")
                .with_help("add -o FILE or --to none; for rows as JSON, use --to jsonl"));
        }
        let options = self.reading.options()?;
        let mut decoder = Decoder::new(&open_copybook(&self.copybook, &options)?, &options)?;
        if let Some(limit) = self.limit {
            decoder = decoder.with_batch_size(usize::try_from(limit).unwrap_or(usize::MAX));
        }
        let (paths, inputs): (Vec<_>, Vec<_>) = Pattern::open_all(Path::new("."), &self.files)?.into_iter().unzip();
        for output in [self.output.path(), self.rejects.as_deref()] {
            refuse_overwriting(output, paths.iter().chain([&self.copybook]))?;
        }
        let rejects_path = self.rejects_path(&paths[0]);
        let taken = [absolute(&rejects_path), absolute(&RejectsFile::reasons_path(&rejects_path))];
        if options.on_error == OnError::Reject && self.output.path().is_some_and(|path| taken.contains(&absolute(path)))
        {
            return Err(Error::usage("the rows and the rejects would go to one file")
                .with_help("choose another name for -o or --rejects"));
        }
        let mut rejects = RejectsFile::new(&rejects_path, &options);
        let mut output = self.output.open(&decoder.schema())?;

        // Where there is nothing to clean up, a signal should end even a write that is blocked.
        let stop = (output.is_temporary() || options.on_error == OnError::Reject).then(interrupt::watch);
        let mut reader = decoder.read(inputs.clone()).with_stop_flag(stop.unwrap_or_default());
        let bar = (!output.is_on_screen()).then(|| console::progress("decoding", inputs.iter().map(Input::size).sum()));
        let mut report = Report { simd: decoder.simd().to_string(), ..Report::default() };
        let limit = self.limit.unwrap_or(u64::MAX);
        while let Some(event) = (report.rows < limit).then(|| reader.next()).flatten() {
            match event? {
                Event::Batch(batch) => {
                    let rows = (batch.rows.num_rows() as u64).min(limit - report.rows);
                    output.write(&batch.rows.slice(0, rows as usize))?;
                    report.rows += rows;
                }
                Event::Rejected(reject) => {
                    rejects.add(inputs[reject.file].name(), &reject)?;
                    report.rejected += 1;
                }
                Event::FileDone(summary) => {
                    report.nulled += summary.nulled;
                    report.files.push(FileReport { name: inputs[summary.file].name().to_owned(), summary });
                }
                _ => {}
            }
            bar.iter().for_each(|bar| bar.set_position(reader.bytes_read()));
        }
        report.rejects_file = rejects.finish()?.map(|path| path.display().to_string());
        output.finish()?;
        drop(bar);
        if report.rejected == 0 && rejects_path.is_file() {
            console::note(format_args!("nothing was rejected: {} is from before", rejects_path.display()));
        }

        (report.bytes, report.seconds) = (reader.bytes_read(), started.elapsed().as_secs_f64());
        if self.json {
            return console::print_json(&report);
        }
        report.say(report.files.len() == inputs.len());
        Ok(())
    }

    /// By default a name that is free, since an earlier file of rejects may be half mended.
    fn rejects_path(&self, first: &Path) -> PathBuf {
        let name = first.file_name().filter(|name| *name != "-").map_or(Path::new("stdin"), Path::new);
        let numbered = |number| {
            name.with_added_extension(if number == 1 { "rejects".into() } else { format!("{number}.rejects") })
        };
        self.rejects.clone().or_else(|| (1u32..).map(numbered).find(|path| !path.exists())).unwrap_or_default()
    }
}

impl Report {
    fn say(&self, is_whole: bool) {
        let rows = counted(self.rows, "row");
        if is_whole {
            let files = counted(self.files.len() as u64, "file");
            console::say(format_args!("decoded {rows} from {files} in {:.2}s", self.seconds));
        } else {
            console::say(format_args!("stopped at --limit after {rows}; the rest was not checked"));
        }
        if let Some(path) = &self.rejects_file {
            let (records, reasons) = (counted(self.rejected, "record"), RejectsFile::reasons_path(path.as_ref()));
            console::say(format_args!("rejected {records}: kept in {path}, with the reasons in {}", reasons.display()));
        }
        let total = |count: fn(&FileSummary) -> u64| self.files.iter().map(|file| count(&file.summary)).sum();
        let in_alternatives = total(|file| file.invalid_in_alternatives);
        for (count, noun, what) in [
            (self.nulled, "invalid value", "made null by --on-error null"),
            (in_alternatives, "value", "null as invalid in an alternative; --when chooses one"),
            (total(|file| file.blank_lines), "empty line", "skipped"),
            (total(|file| file.empty_slots), "deleted or unused slot", "skipped"),
            (total(|file| file.low_value_records), "record", "of low-values skipped"),
        ] {
            if count > 0 {
                console::note(format_args!("{} {what}", counted(count, noun)));
            }
        }
    }
}
