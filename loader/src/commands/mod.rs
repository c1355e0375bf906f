//! The command line: parsing, dispatch and the exit code.

mod consent;
mod doctor;
mod erase;
mod history;
mod jobs;
mod load;
mod maintain;
mod query;
mod reading;
mod replication;
mod run;
mod undo;

use std::ffi::OsString;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use nybble_diagnostics::{Error, Result};
use nybble_engine::{Context, block_on, config, init};

use crate::render::{console, log};

const AFTER_HELP: &str = "\
Examples:
  nybble layout sales.cpy
  nybble decode SALES.DAT --copybook sales.cpy -o sales.parquet
  nybble load inbox/SALES.* --copybook sales.cpy --table sales --key sale_id
  nybble run night.toml
  nybble query \"SELECT count(*) FROM sales\"

Exit codes:
  0  done
  1  failed, and nothing was published
  2  wrong usage, pipeline file or SQL
  3  published, but something after it failed
  4  the commit's outcome is unknown, and a rerun is safe
  5  a subscriber is past --max-latency
  6  with --strict: done, but with rejects, waiting files or warnings

Environment:
  NYBBLE_SIMD  scalar, avx2, avx512 or neon: the decoder's kernels";

/// Gets mainframe files into a warehouse, exactly once
#[derive(Parser)]
#[command(name = "nybble", version, after_help = AFTER_HELP, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Threads to work with [default: one for each core]
    #[arg(long, global = true, value_name = "N", display_order = 900)]
    threads: Option<NonZeroU16>,

    /// Log each stage, table and job on standard error; twice, each file and step too
    #[arg(short, long, global = true, action = clap::ArgAction::Count, display_order = 901)]
    verbose: u8,

    /// The log as text, or as one JSON object for each line; implies -v
    #[arg(long, global = true, value_name = "FORMAT", ignore_case = true, display_order = 902)]
    log_format: Option<log::Format>,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Reading(Box<reading::Command>),
    /// Print a first pipeline for the files in an inbox
    #[command(after_help = "Example:\n  nybble init inbox --copybooks copybooks > night.toml")]
    Init {
        /// The folder that the files arrive in
        inbox: PathBuf,

        /// The folder of copybooks
        #[arg(long, value_name = "FOLDER")]
        copybooks: Option<PathBuf>,
    },
    Load(Box<load::Arguments>),
    Run(Box<run::Arguments>),
    Doctor(doctor::Arguments),
    History(history::Arguments),
    Undo(undo::Arguments),
    Erase(erase::Arguments),
    Maintain(maintain::Arguments),
    #[command(flatten)]
    Query(Box<query::Command>),
    /// Keep queries' results as tables, each refreshed after what it reads
    #[command(subcommand)]
    Jobs(Box<jobs::Command>),
    #[command(subcommand)]
    Replication(Box<replication::Command>),
    /// Print the JSON Schema of a pipeline file, for an editor
    #[command(after_help = "Example:\n  nybble schema > nybble.schema.json")]
    Schema,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  nybble completions bash > ~/.local/share/bash-completion/completions/nybble")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Runs one command line, program name first, and returns its exit code.
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> ExitCode {
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(usage) => {
            // A closed pipe is the only way that printing can fail, and that is a normal end.
            let _ = usage.print();
            return ExitCode::from(if usage.use_stderr() { 2 } else { 0 });
        }
    };
    match dispatch(cli) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::error(&error);
            ExitCode::from(error.kind().exit_code())
        }
    }
}

fn dispatch(cli: Cli) -> Result<()> {
    log::start(cli.verbose, cli.log_format);
    if let Some(threads) = cli.threads {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads.get().into())
            .build_global()
            .map_err(|error| Error::refused(format!("cannot start {threads} threads: {error}")))?;
    }
    match cli.command {
        Command::Reading(command) => command.run(),
        Command::Init { inbox, copybooks } => {
            let context = Context::new(console::Terminal, crate::interrupt::watch());
            console::print(&init::propose(&inbox, copybooks.as_deref(), &context)?)
        }
        Command::Schema => console::print_json(&config::json_schema()),
        Command::Load(arguments) => arguments.run(),
        Command::Run(arguments) => arguments.run(),
        Command::Doctor(arguments) => block_on(doctor::run(arguments)),
        Command::History(arguments) => block_on(history::run(arguments)),
        Command::Undo(arguments) => block_on(undo::run(arguments)),
        Command::Erase(arguments) => block_on(erase::run(arguments)),
        Command::Maintain(arguments) => block_on(maintain::run(arguments)),
        Command::Query(command) => command.run(),
        Command::Jobs(command) => command.run(),
        Command::Replication(command) => command.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "nybble", &mut script);
            console::print(String::from_utf8_lossy(&script).trim_end())
        }
    }
}
