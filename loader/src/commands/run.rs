//! `run`, and the flags that it shares with `load`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use nybble_diagnostics::Result;
use nybble_engine::config::Pipeline;
use nybble_engine::config::values::{parse_duration, parse_max_delete, parse_size};
use nybble_engine::jobs::LoadRunner;
use nybble_engine::report::Report;
use nybble_engine::{Loader, RunOptions, block_on, last_published};
use nybble_warehouse::MaxDelete;

use super::query::VariableFlags;
use crate::interrupt;
use crate::render::console::Terminal;
use crate::render::metrics;
use crate::render::run::{count_in, show};

/// Load a pipeline's new files, and commit all its tables together
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nybble run night.toml --dry-run
  nybble run night.toml --dry-run --dialect sqlserver > night.sql
  nybble run night.toml
  nybble run night.toml --wait 2h --var business_date=2026-03-02 --json
  nybble run night.toml --reload inbox/SALES.20260302
  nybble run night.toml --mended rejects/SALES.20260302.7-1f3a9c20.rejects
  nybble run night.toml --rebuild dbo.sales")]
pub(crate) struct Arguments {
    /// The pipeline file
    pipeline: PathBuf,

    /// Wait this long for files that are expected, unready or missing from a sequence [1h if no TIME follows]
    #[arg(long, value_name = "TIME", num_args = 0..=1, default_missing_value = "1h", value_parser = parse_duration)]
    wait: Option<Duration>,

    /// Load a file again, in place of the one that was loaded. Repeatable
    #[arg(long, value_name = "FILE")]
    reload: Vec<PathBuf>,

    /// Load a file of rejects that has been mended. Repeatable
    #[arg(long, value_name = "FILE")]
    mended: Vec<PathBuf>,

    /// Load a table anew, from all its files in the inbox and the archive. Repeatable
    #[arg(long, value_name = "TABLE")]
    rebuild: Vec<String>,

    /// In a rebuild or a correction, give every earlier night today's snapshots to look up, and today's variables
    #[arg(long)]
    use_current: bool,

    /// Write the report as one web page too, however the run ends
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    /// Write Prometheus's metrics of the run too, however it ends
    #[arg(long, value_name = "FILE")]
    metrics: Option<PathBuf>,

    #[command(flatten)]
    variables: VariableFlags,

    #[command(flatten)]
    flags: Flags,
}

impl Arguments {
    pub(super) fn run(self) -> Result<()> {
        self.report
            .iter()
            .chain(&self.metrics)
            .try_for_each(|path| crate::render::page::check_path(path, [&self.pipeline]))?;
        let options = RunOptions {
            wait: self.wait.unwrap_or_default(),
            reload: self.reload,
            mended: self.mended,
            rebuild: self.rebuild,
            use_current: self.use_current,
            variables: self.variables.pairs(),
            ..self.flags.options()
        };
        let pipeline = || {
            let pipeline = Pipeline::from_path(&self.pipeline)?;
            let scripts = pipeline.all_sql().map(|sql| sql.script());
            // Of SQL that only a server can read, that server says which variables it lacks.
            if let Ok(scripts) = scripts.collect::<Result<Vec<_>>>() {
                let conditions = pipeline.publishes.iter().filter_map(|it| it.condition.as_ref());
                self.variables.expect_used_in(scripts.into_iter().chain(conditions))?;
            }
            Ok(pipeline)
        };
        let page = self.report.as_deref().map(|path| (path, format!("run {}", self.pipeline.display())));
        let warehouse = options.warehouse.clone();
        let mut report = load(pipeline(), options);
        if let Some(path) = &self.metrics {
            // The metrics of a failed run matter most, and its warehouse may be out of reach.
            let times =
                pipeline().and_then(|it| block_on(last_published(&it, warehouse.as_deref()))).unwrap_or_default();
            let written = metrics::write(path, &self.pipeline, &report, &times);
            count_in(&mut report, written);
        }
        show(report, self.flags.json, page)
    }
}

/// Runs a pipeline that may not have been readable, with its progress on the terminal.
pub(super) fn load(pipeline: Result<Pipeline>, options: RunOptions) -> Report {
    let run = |pipeline| {
        let loader = Loader::new(pipeline).with_observer(Terminal).with_load_runner(ShownLoads);
        loader.with_stop_flag(interrupt::watch()).run(options)
    };
    pipeline.map_or_else(Report::of_failure, run)
}

/// Runs the loads of jobs as `nybble run` would.
pub(super) struct ShownLoads;

impl LoadRunner for ShownLoads {
    fn run(&self, pipeline: &Path, options: RunOptions) -> Result<()> {
        show(load(Pipeline::from_path(pipeline), options), false, None)
    }
}

/// The flags that `run` and `load` share.
#[derive(clap::Args)]
pub(super) struct Flags {
    /// The warehouse: a folder, or a server's address [default: the pipeline's, else the folder warehouse]
    #[arg(long, value_name = "W")]
    warehouse: Option<String>,

    /// Plan every step, show each file's action and print a server's SQL, but change nothing
    #[arg(long)]
    dry_run: bool,

    /// With --dry-run, print the SQL for a new database of this kind, and ask no server
    #[arg(long, value_name = "KIND", requires = "dry_run")]
    dialect: Option<Dialect>,

    /// Accept a changed copybook, or that a column is gone from files without one
    #[arg(long)]
    accept_layout: bool,

    /// This once, go past a gap in a sequence
    #[arg(long)]
    allow_gap: bool,

    /// This once, load a late file, even over newer rows
    #[arg(long)]
    allow_late: bool,

    /// This once, reload a file that a correction has replaced
    #[arg(long)]
    allow_superseded: bool,

    /// The most that a replace or a snapshot may delete: a share or a number of rows [default: 50%]
    #[arg(long, value_name = "LIMIT", value_parser = parse_max_delete)]
    max_delete: Option<MaxDelete>,

    /// The most that a `latest` or `all` source may shrink, this once: a share or a number of records
    #[arg(long, value_name = "LIMIT", value_parser = parse_max_delete)]
    max_shrink: Option<MaxDelete>,

    /// Of several nights that wait to run in turn, load only the earliest
    #[arg(long)]
    one_night: bool,

    /// Exit with 6 if there are rejects that are not mended, nulled fields, waiting files or warnings
    #[arg(long)]
    strict: bool,

    /// The memory for staging, as in 8GB; past it, tables spill to disk [default: half of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<usize>,

    #[command(flatten)]
    lock: LockTimeout,

    /// Print the report as JSON
    #[arg(long)]
    pub(super) json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Dialect {
    Sqlserver,
}

impl Flags {
    pub(super) fn options(&self) -> RunOptions {
        RunOptions {
            warehouse: self.warehouse.clone(),
            dry_run: self.dry_run,
            script_for_sql_server: self.dialect.is_some(),
            accept_layout: self.accept_layout,
            allow_gap: self.allow_gap,
            allow_late: self.allow_late,
            allow_superseded: self.allow_superseded,
            max_delete: self.max_delete,
            max_shrink: self.max_shrink,
            one_night: self.one_night,
            strict: self.strict,
            memory_limit: self.memory_limit,
            lock_timeout: self.lock.lock_timeout,
            ..RunOptions::default()
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct LockTimeout {
    /// How long to wait for another writer to finish
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    pub(crate) lock_timeout: Duration,
}
