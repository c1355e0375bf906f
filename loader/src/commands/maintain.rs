//! `maintain`: compaction, expiry, verification, and moving encrypted columns to a new key.

use std::path::PathBuf;
use std::time::Duration;

use nybble_diagnostics::{Error, Result};
use nybble_engine::config::Pipeline;
use nybble_engine::config::values::parse_duration;
use nybble_engine::connect::{lock, open_existing};
use nybble_engine::format::counted;
use nybble_engine::maintain::rekey;
use nybble_warehouse::{Maintained, Retention, Writer};
use serde::Serialize;

use super::run::LockTimeout;
use crate::interrupt;
use crate::render::console;

/// Tidy the embedded warehouse: compact small files, expire old snapshots, and remove what crashed runs left
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nybble maintain
  nybble maintain --warehouse /data/lake --keep 90d
  nybble maintain --verify
  nybble maintain night.toml --rekey")]
pub(crate) struct Arguments {
    /// The same as --pipeline
    #[arg(value_name = "PIPELINE", conflicts_with = "pipeline")]
    file: Option<PathBuf>,

    /// The warehouse: a folder, or a server's address [default: the pipeline's, else the folder warehouse]
    #[arg(long, value_name = "W")]
    warehouse: Option<String>,

    /// How long earlier runs can be undone, or read with `query --as-of`
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = parse_duration)]
    keep: Duration,

    /// How long an expired file stays on disk, for queries that are still reading it
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    grace: Duration,

    /// A pipeline file that names the warehouse and the keys
    #[arg(long, value_name = "P")]
    pipeline: Option<PathBuf>,

    /// First rewrite the values encrypted under the pipeline's `previous` keys, in one commit
    #[arg(long, value_name = "PIPELINE", num_args = 0..=1)]
    rekey: Option<Option<PathBuf>>,

    /// Only read every stored file and check it against its checksums; exit 1 if any is damaged
    #[arg(long, conflicts_with_all = ["keep", "grace", "rekey", "accept_catalog"])]
    verify: bool,

    /// Go on from a catalog that was restored on purpose, and delete what the commits that it lacks wrote
    #[arg(long)]
    accept_catalog: bool,

    #[command(flatten)]
    lock: LockTimeout,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    rekeyed: Vec<String>,
    #[serde(flatten)]
    maintained: Maintained,
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let path = arguments.rekey.clone().flatten().or(arguments.file).or(arguments.pipeline);
    if arguments.rekey.is_some() && path.is_none() {
        return Err(Error::usage("--rekey needs the pipeline file that holds the keys").with_help("add --pipeline P"));
    }
    let pipeline = path.as_deref().map(Pipeline::from_path).transpose()?;
    let warehouse = open_existing(arguments.warehouse.as_deref(), pipeline.as_ref()).await?;
    let context = interrupt::context();
    let mut writer = lock(warehouse.as_ref(), arguments.lock.lock_timeout, &context).await?;
    if arguments.verify {
        return verify(writer.as_mut(), arguments.json).await;
    }
    let mut rekeyed = Vec::new();
    if let Some(pipeline) = pipeline.as_ref().filter(|_| arguments.rekey.is_some()) {
        rekeyed = rekey(pipeline, warehouse.as_ref(), writer.as_mut(), &context).await?;
        if !arguments.json {
            let tables = if rekeyed.is_empty() { "nothing".into() } else { rekeyed.join(", ") };
            console::say(format_args!("rekeyed: {tables}"));
        }
    }
    let mut retention = Retention::new(arguments.keep, arguments.grace);
    retention.accepts_catalog = arguments.accept_catalog;
    let maintained = writer.maintain(retention).await?;
    if arguments.json {
        return console::print_json(&Report { rekeyed, maintained });
    }
    let files = |number| counted(number, "file");
    console::say(format_args!(
        "compacted {} into {}\nexpired {}\nremoved {} and {} that {} left, freeing {}",
        files(maintained.files_compacted),
        maintained.files_written,
        counted(maintained.snapshots_expired, "snapshot"),
        counted(maintained.files_removed, "expired file"),
        files(maintained.orphans_removed),
        if arguments.accept_catalog { "lost commits or crashed runs" } else { "crashed runs" },
        bytesize::ByteSize(maintained.bytes_freed),
    ));
    maintained.not_compacted.iter().for_each(|why| console::note(format!("{why}, so it is not compacted")));
    if maintained.files_waiting > 0 {
        let waiting = counted(maintained.files_waiting, "expired file");
        console::note(format_args!("{waiting} will go once the grace period is over"));
    }
    Ok(())
}

async fn verify(writer: &mut dyn Writer, json: bool) -> Result<()> {
    let files = writer.verify().await?;
    if json {
        return console::print_json(&serde_json::json!({ "files_verified": files }));
    }
    console::say(format_args!("verified the catalog and {}", counted(files, "file")));
    Ok(())
}
