//! `jobs`: planning, running and serving a pipeline's jobs, and their history.

mod history;
mod plan;
mod propose;
mod run;
mod serve;

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::sync::Arc;

use nybble_diagnostics::Result;
use nybble_engine::block_on;
use nybble_engine::config::Pipeline;
use nybble_engine::jobs::{JobOptions, Jobs};

use super::run::{LockTimeout, ShownLoads};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Plan(plan::Arguments),
    Run(run::Arguments),
    Serve(serve::Arguments),
    History(history::Arguments),
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Plan(arguments) => block_on(plan::run(arguments)),
            Self::Run(arguments) => block_on(run::run(arguments)),
            Self::Serve(arguments) => block_on(serve::run(arguments)),
            Self::History(arguments) => block_on(history::run(arguments)),
        }
    }
}

/// The arguments that every `jobs` command takes.
#[derive(clap::Args)]
struct SiteFlags {
    /// The pipeline file
    pipeline: PathBuf,

    /// The warehouse: a folder, or a server's address [default: the pipeline's, else the folder warehouse]
    #[arg(long, value_name = "W")]
    warehouse: Option<String>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl SiteFlags {
    fn open(&self) -> Result<Jobs> {
        Jobs::open(Pipeline::from_path(&self.pipeline)?, self.warehouse.as_deref())
    }
}

/// The flags that `run` and `serve` share.
#[derive(clap::Args)]
struct Limits {
    /// How many jobs may run at once [default: the pipeline's, else 1]
    #[arg(long, value_name = "N")]
    max_parallel: Option<NonZeroU16>,

    #[command(flatten)]
    lock: LockTimeout,
}

impl Limits {
    fn options(&self) -> JobOptions {
        JobOptions { max_parallel: self.max_parallel, ..JobOptions::new(self.lock.lock_timeout, Arc::new(ShownLoads)) }
    }
}
