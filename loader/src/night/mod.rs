//! Commands that load and look after a warehouse.
//!
//! A night takes the lock, rehearses its SQL to learn the [`plan`], looks through the [`inbox`] and [`choose`]s
//! files, plays the steps on the [`stage`], and turns the result into one [`request`] for each table and one
//! [`commit`]. [`run`] holds that order.

mod catch_up;
mod choose;
mod commit;
mod feed;
mod history;
mod inbox;
mod late;
mod load;
mod maintain;
mod page;
mod plan;
mod progress;
mod reader;
mod rejects;
mod replicate;
mod report;
mod request;
mod run;
mod script;
mod shrink;
mod stage;
mod tonight;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nybble_diagnostics::{Error, ErrorKind, Result};
use nybble_warehouse::{MaxDelete, Warehouse, Writer};

pub(crate) use self::inbox::disk;
pub(crate) use self::stage::{StagedRows, half_of_memory};
use crate::cli::block_on;
use crate::pipeline::Pipeline;
use crate::pipeline::values::{parse_duration, parse_max_delete, parse_size};
use crate::query::VariableFlags;
use crate::{console, interrupt};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Load(Box<load::Arguments>),
    Run(Box<RunArguments>),
    History(history::Arguments),
    Maintain(maintain::Arguments),
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Load(arguments) => arguments.run(),
            Self::Run(arguments) => arguments.run(),
            Self::History(arguments) => block_on(history::run(arguments)),
            Self::Maintain(arguments) => block_on(maintain::run(arguments)),
        }
    }
}

/// Run a pipeline file: the whole night, exactly once
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nybble run night.toml --dry-run
  nybble run night.toml --dry-run --dialect sqlserver > night.sql
  nybble run night.toml
  nybble run night.toml --wait 2h --var business_date=2026-03-02 --json
  nybble run night.toml --reload inbox/SALES.20260302
  nybble run night.toml --mended rejects/SALES.20260302.7-1f3a9c20.rejects")]
pub(crate) struct RunArguments {
    /// The pipeline file
    pipeline: PathBuf,

    /// Wait this long for files that are expected, unready or missing from a sequence [1h if no TIME follows]
    #[arg(long, value_name = "TIME", num_args = 0..=1, default_missing_value = "1h", value_parser = parse_duration)]
    wait: Option<Duration>,

    /// Load a file again; in an append it takes the place of its earlier rows. Repeatable
    #[arg(long, value_name = "FILE")]
    reload: Vec<PathBuf>,

    /// Load a file of rejects that has been mended. Repeatable
    #[arg(long, value_name = "FILE")]
    mended: Vec<PathBuf>,

    /// Write the report as one web page too, however the run ends
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    #[command(flatten)]
    variables: VariableFlags,

    #[command(flatten)]
    flags: Flags,
}

impl RunArguments {
    fn run(self) -> Result<()> {
        self.report.iter().try_for_each(|path| crate::page::check_path(path, [&self.pipeline]))?;
        let options = Options {
            page: self.report.map(|path| (path, format!("run {}", self.pipeline.display()))),
            wait: self.wait.unwrap_or_default(),
            reload: self.reload,
            mended: self.mended,
            variables: self.variables.pairs(),
            flags: self.flags,
        };
        let pipeline = || {
            let pipeline = Pipeline::read(&self.pipeline)?;
            let scripts = pipeline.steps.iter().map(|step| &step.sql).chain(&pipeline.checks).map(|sql| sql.script());
            // Of SQL that only a server can read, that server says which variables it lacks.
            if let Ok(scripts) = scripts.collect::<Result<Vec<_>>>() {
                let conditions = pipeline.publishes.iter().filter_map(|it| it.condition.as_ref());
                self.variables.expect_used_in(scripts.into_iter().chain(conditions))?;
            }
            Ok(pipeline)
        };
        run::night(pipeline, &options)
    }
}

/// `nybble run`, for `jobs serve`.
pub(crate) fn run_scheduled(
    path: &Path,
    warehouse: Option<String>,
    wait: Duration,
    lock_timeout: Duration,
) -> Result<()> {
    let flags = Flags { warehouse, lock: LockTimeout { lock_timeout }, ..Flags::default() };
    run::night(|| Pipeline::read(path), &Options { flags, wait, ..Options::default() })
}

/// The flags that `run` and `load` share.
#[derive(clap::Args, Default)]
struct Flags {
    /// The warehouse [default: the pipeline's, else the folder warehouse]
    #[arg(long, value_name = "W")]
    warehouse: Option<String>,

    /// Plan every step, show each file's fate and print a server's SQL, but change nothing
    #[arg(long)]
    dry_run: bool,

    /// With --dry-run, print the SQL for a new database of this kind, and ask no server
    #[arg(long, value_name = "KIND", requires = "dry_run")]
    dialect: Option<script::Dialect>,

    /// Accept a changed copybook
    #[arg(long)]
    accept_layout: bool,

    /// This once, go past a gap in a sequence
    #[arg(long)]
    allow_gap: bool,

    /// This once, load a late file, even over newer rows
    #[arg(long)]
    allow_late: bool,

    /// The most that a replace or a snapshot may delete: a share or a number of rows [default: 50%]
    #[arg(long, value_name = "LIMIT", value_parser = parse_max_delete)]
    max_delete: Option<MaxDelete>,

    /// The most that a `latest` or `all` source may shrink, this once: a share or a number of records
    #[arg(long, value_name = "LIMIT", value_parser = parse_max_delete)]
    max_shrink: Option<MaxDelete>,

    /// Of several nights that wait to be played in turn, load only the earliest
    #[arg(long)]
    one_night: bool,

    /// Exit with 6 if there are rejects that are not mended, waiting files or warnings
    #[arg(long)]
    strict: bool,

    /// The memory for staging, as in 8GB; past it, tables spill to disk [default: half of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<usize>,

    #[command(flatten)]
    lock: LockTimeout,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

/// What the command line says about one night.
#[derive(Default)]
struct Options {
    flags: Flags,
    wait: Duration,
    reload: Vec<PathBuf>,
    mended: Vec<PathBuf>,
    variables: Vec<(String, String)>,
    /// Where to write the page, and the command that it reports on.
    page: Option<(PathBuf, String)>,
}

#[derive(clap::Args, Default)]
pub(crate) struct LockTimeout {
    /// How long to wait for another writer to finish
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    pub(crate) lock_timeout: Duration,
}

/// Becomes the warehouse's one writer, waiting for another to finish.
async fn lock(warehouse: &dyn Warehouse, &LockTimeout { lock_timeout }: &LockTimeout) -> Result<Box<dyn Writer>> {
    let (started, mut has_said) = (Instant::now(), false);
    loop {
        let error = match warehouse.lock(interrupt::watch()).await {
            Err(error) if error.kind() == ErrorKind::Locked => error,
            outcome => return Ok(outcome?),
        };
        if started.elapsed() >= lock_timeout {
            return Err(
                Error::refused(error).with_help("run again once it has finished, or wait longer with --lock-timeout")
            );
        }
        if !std::mem::replace(&mut has_said, true) {
            console::note(format_args!("{error}; waiting up to {}", humantime::format_duration(lock_timeout)));
        }
        pause(Duration::from_millis(100)).await?;
    }
}

/// Sleeps, unless a stop is requested.
pub(crate) async fn pause(time: Duration) -> Result<()> {
    interrupt::unless_stopped(async {
        tokio::time::sleep(time).await;
        Ok(())
    })
    .await
}

/// Opens a warehouse that must be there already, so that a mistyped name does not pass for an empty one.
pub(crate) async fn open_existing(flag: Option<&str>, pipeline: Option<&Pipeline>) -> Result<Box<dyn Warehouse>> {
    let location = pipeline.unwrap_or(&Pipeline::default()).warehouse(flag)?;
    let warehouse = crate::connect::open(&location)?;
    if !warehouse.exists().await? {
        return Err(Error::refused(format!("there is no warehouse at {}", warehouse.location()))
            .with_help("name it with --warehouse; `load` and `run` create one"));
    }
    Ok(warehouse)
}
