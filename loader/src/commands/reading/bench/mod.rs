//! `nybble bench`: how fast a file decodes on this machine, and where the time goes.

mod timing;

use std::path::PathBuf;
use std::time::Duration;

use itertools::Itertools;
use nybble_codecs::{Decoder, Simd};
use nybble_diagnostics::{Error, Result};
use nybble_engine::format::{count, counted, printable};
use nybble_storage::files;
use nybble_storage::open_copybook;
use serde::Serialize;

use self::timing::{Sample, Stopwatch};
use super::ReadingFlags;
use crate::render::console;

const MB: f64 = 1e6;
/// In less than this, starting threads and mapping the file take much of the time.
const SMALL: u64 = 20_000_000;

/// Measure how fast a file decodes: by kernel and thread count beside memcpy, and by field type
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nybble bench SALES.DAT --copybook sales.cpy
  nybble bench CLAIMS --copybook claims.cpy --format rdw --threads 8 --time 2s --json")]
pub(crate) struct Bench {
    /// The file, of which the first 256 MB are used; - is standard input
    file: PathBuf,

    /// The copybook that describes its records
    #[arg(short, long)]
    copybook: PathBuf,

    /// How long to repeat each measurement; the quickest pass counts
    #[arg(long, value_name = "DURATION", default_value = "500ms", value_parser = humantime::parse_duration)]
    time: Duration,

    /// Print the figures as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    reading: ReadingFlags,
}

#[derive(Serialize)]
struct Report {
    file: String,
    /// Of the part that was measured, after decompression.
    bytes: u64,
    rows: u64,
    /// The kernel that other commands use, and with which field types are timed.
    simd: String,
    speeds: Vec<Speed>,
    field_types: Vec<FieldType>,
}

#[derive(Serialize)]
struct Speed {
    /// A level, or `memcpy`.
    kernel: String,
    threads: usize,
    seconds: f64,
    megabytes_per_second: f64,
}

#[derive(Serialize)]
struct FieldType {
    /// `framing` is reading the file and finding its records.
    #[serde(rename = "type")]
    kind: &'static str,
    columns: usize,
    seconds: f64,
    /// Of all the types' seconds, from 0 to 1.
    share: f64,
}

impl Bench {
    pub(super) fn run(self) -> Result<()> {
        let options = self.reading.options()?;
        let decoder = Decoder::new(&open_copybook(&self.copybook, &options)?, &options)?;
        let input = files::open(&self.file)?.spooled()?;
        let sample = Sample::of(&decoder, input)?;
        let file = sample.input.name().to_owned();
        if sample.rows == 0 {
            return Err(Error::refused(format!("{file} has no valid records to measure"))
                .with_help("for a file to try, use nybble generate"));
        }
        if sample.bytes < SMALL {
            console::note(format_args!("{file} is small, so starting to read it is much of each time"));
        }
        let report = Report {
            speeds: speeds(&decoder, &sample, self.time)?,
            field_types: field_types(&decoder, &Stopwatch::new(&sample, 1, self.time)?)?,
            file,
            bytes: sample.bytes,
            rows: sample.rows,
            simd: decoder.simd().to_string(),
        };
        console::print_report(&report, self.json, Report::text)
    }
}

/// The powers of two below `most`, and `most`.
fn thread_counts(most: usize) -> impl Iterator<Item = usize> {
    (0..).map(|power| 1 << power).take_while(move |&count| count < most).chain([most])
}

fn speeds(decoder: &Decoder, sample: &Sample, time: Duration) -> Result<Vec<Speed>> {
    let mut speeds = Vec::new();
    for threads in thread_counts(rayon::current_num_threads()) {
        let stopwatch = Stopwatch::new(sample, threads, time)?;
        let speed = |kernel, seconds| Speed {
            kernel,
            threads,
            seconds,
            megabytes_per_second: sample.bytes as f64 / MB / seconds,
        };
        speeds.push(speed("memcpy".to_owned(), stopwatch.copying()?));
        for level in Simd::available().into_iter().rev() {
            speeds.push(speed(level.to_string(), stopwatch.decoding(decoder.clone().with_simd(level)?)?));
        }
    }
    Ok(speeds)
}

/// Times each type's columns alone, less the time to read no column. The slowest comes first.
fn field_types(decoder: &Decoder, stopwatch: &Stopwatch) -> Result<Vec<FieldType>> {
    let columns = decoder.origins().iter().map(|origin| origin.kind).zip(0..).into_group_map();
    let time = |columns: &[usize]| stopwatch.decoding(decoder.clone().with_projection(columns)?);
    let framing = time(&[])?;
    let mut types = vec![FieldType { kind: "framing", columns: 0, seconds: framing, share: 0.0 }];
    for (kind, columns) in columns.into_iter().sorted() {
        let seconds = (time(&columns)? - framing).max(0.0);
        types.push(FieldType { kind, columns: columns.len(), seconds, share: 0.0 });
    }
    let total: f64 = types.iter().map(|own| own.seconds).sum();
    types.iter_mut().for_each(|own| own.share = own.seconds / total);
    types.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    Ok(types)
}

impl Report {
    fn text(&self) -> String {
        let by_threads = self.speeds.chunk_by(|a, b| a.threads == b.threads);
        let speeds =
            by_threads.flat_map(|speeds| speeds.iter().map(|speed| (speed, &speeds[0]))).map(|(speed, copy)| {
                vec![
                    speed.threads.to_string(),
                    speed.kernel.clone(),
                    count(speed.megabytes_per_second as u64),
                    count((self.rows as f64 / speed.seconds) as u64),
                    format!("{:.1}", speed.seconds / copy.seconds),
                ]
            });
        let types = self.field_types.iter().map(|own| {
            let per_row = own.seconds * 1e9 / self.rows as f64;
            vec![
                own.kind.to_owned(),
                own.columns.to_string(),
                format!("{per_row:.1}"),
                format!("{:.0}%", 100.0 * own.share),
            ]
        });
        format!(
            "{}: {} in {:.1} MB\n\n{}\n\nby field type, with {} on one thread:\n\n{}",
            printable(&self.file),
            counted(self.rows, "row"),
            self.bytes as f64 / MB,
            console::table(&[">threads", "kernel", ">MB/s", ">rows/s", ">time / memcpy"], speeds),
            self.simd,
            console::table(&["type", ">columns", ">ns/row", ">share"], types)
        )
    }
}
