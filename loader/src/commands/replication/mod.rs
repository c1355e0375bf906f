//! Commands that see a warehouse's rows through to its subscribers.

mod latency;
mod publications;
mod saved;
mod snapshots;
mod topology;
mod trace;

use std::path::PathBuf;

use nybble_diagnostics::Result;
use nybble_engine::block_on;
use nybble_engine::config::Pipeline;
use nybble_replication as replication;
use nybble_replication::{Audience, Replication};

/// Check whether subscribers have the rows, and why not
#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Topology(topology::Arguments),
    Trace(trace::Arguments),
    Latency(latency::Arguments),
    Snapshots(snapshots::Arguments),
    Publications(publications::Arguments),
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Topology(arguments) => block_on(topology::run(arguments)),
            Self::Trace(arguments) => block_on(trace::run(arguments)),
            Self::Latency(arguments) => block_on(latency::run(arguments)),
            Self::Snapshots(arguments) => block_on(snapshots::run(arguments)),
            Self::Publications(arguments) => block_on(publications::run(arguments)),
        }
    }
}

/// The servers to ask.
#[derive(Clone, clap::Args)]
struct Target {
    /// A pipeline file that names the warehouse and its Distributor
    #[arg(value_name = "PIPELINE")]
    file: Option<PathBuf>,

    /// The same as PIPELINE
    #[arg(long, value_name = "P", conflicts_with = "file")]
    pipeline: Option<PathBuf>,

    /// The published database [default: the pipeline's warehouse]
    #[arg(long, value_name = "W")]
    warehouse: Option<String>,

    /// SQL Server's Distributor, if it is another server or needs another login
    #[arg(long, value_name = "D")]
    distributor: Option<String>,
}

struct Resolved {
    /// Empty when no file was named.
    pipeline: Pipeline,
    warehouse: String,
    distributor: Option<String>,
}

impl Target {
    fn resolve(self) -> Result<Resolved> {
        let pipeline = self.file.or(self.pipeline).as_deref().map(Pipeline::from_path).transpose()?.unwrap_or_default();
        let warehouse = pipeline.warehouse(self.warehouse.as_deref())?;
        let distributor = self.distributor.or_else(|| pipeline.replication.distributor.clone());
        Ok(Resolved { pipeline, warehouse, distributor })
    }
}

impl Resolved {
    fn open(&self) -> Result<Box<dyn Replication>> {
        replication::open(&self.warehouse, self.distributor.as_deref())
    }
}

/// The subscribers to look at.
#[derive(clap::Args)]
struct AudienceFlags {
    /// Only this publication
    #[arg(long, value_name = "NAME")]
    publication: Option<String>,

    /// Only this PostgreSQL slot. Repeatable
    #[arg(long = "slot", value_name = "NAME")]
    slots: Vec<String>,

    /// A subscriber that must be there, as SERVER or SERVER.DATABASE. Repeatable
    #[arg(long = "subscriber", value_name = "NAME")]
    subscribers: Vec<String>,
}

impl From<AudienceFlags> for Audience {
    fn from(AudienceFlags { publication, slots, subscribers }: AudienceFlags) -> Self {
        Self { publication, slots, subscribers }
    }
}
