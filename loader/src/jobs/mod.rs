//! Jobs: queries kept as warehouse tables, and commands, each run after what it needs.
//!
//! The [`graph`] says what the jobs are, the [`calendar`] which are due and the [`agenda`] which comes next; all three
//! are plain decisions. The [`runner`] makes one run, and keeps its [`record`] in the warehouse through the [`store`].

mod agenda;
mod answer;
mod archive;
mod calendar;
mod command;
mod declared;
mod derive;
mod drive;
mod freshness;
mod graph;
mod history;
mod owed;
mod plan;
mod propose;
mod record;
mod refresh;
mod report;
mod run;
mod runner;
mod serve;
mod store;
mod watermark;

use std::path::PathBuf;

use nybble_diagnostics::Result;
use nybble_warehouse::Warehouse;

pub(crate) use self::answer::Stored;
pub(crate) use self::graph::Graph;
pub(crate) use self::record::Outcome;
pub(crate) use self::report::JobReport;
use crate::cli::block_on;
use crate::pipeline::Pipeline;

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

    /// The warehouse [default: the pipeline's, else the folder warehouse]
    #[arg(long, value_name = "W")]
    warehouse: Option<String>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

/// A pipeline's jobs, and the warehouse that they write to.
struct Site {
    pipeline: Pipeline,
    graph: Graph,
    warehouse: Box<dyn Warehouse>,
}

impl Site {
    async fn open(flags: &SiteFlags) -> Result<Self> {
        let pipeline = Pipeline::read(&flags.pipeline)?;
        let warehouse = crate::connect::open(&pipeline.warehouse(flags.warehouse.as_deref())?)?;
        Ok(Self { graph: Graph::new(&pipeline, warehouse.default_schema())?, pipeline, warehouse })
    }
}
