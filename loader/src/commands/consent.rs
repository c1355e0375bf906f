//! What `undo` and `erase` share: they show what they would do, and ask.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use nybble_diagnostics::{Error, Result};
use nybble_engine::{Pipeline, RunOptions};

use super::run::LockTimeout;

#[derive(clap::Args)]
pub(super) struct Flags {
    /// The pipeline file
    pipeline: Option<PathBuf>,

    /// The warehouse: a folder, or a server's address [default: the pipeline's, else the folder warehouse]
    #[arg(long, value_name = "W")]
    warehouse: Option<String>,

    /// Do not ask. Without a terminal it is needed
    #[arg(long, short)]
    pub(super) yes: bool,

    /// Show what would change, and change nothing
    #[arg(long, conflicts_with = "yes")]
    pub(super) dry_run: bool,

    #[command(flatten)]
    lock: LockTimeout,

    /// Print the report as JSON
    #[arg(long)]
    pub(super) json: bool,
}

impl Flags {
    pub(super) fn pipeline(&self) -> Result<Pipeline> {
        Ok(self.pipeline.as_ref().map(Pipeline::from_path).transpose()?.unwrap_or_default())
    }

    /// Those of the first pass, which changes nothing unless `--yes` was given.
    pub(super) fn options(&self) -> RunOptions {
        let (warehouse, lock_timeout) = (self.warehouse.clone(), self.lock.lock_timeout);
        RunOptions { warehouse, lock_timeout, dry_run: !self.yes, ..RunOptions::default() }
    }
}

/// Fails unless the user agrees. No lock is held meanwhile.
pub(super) async fn ask(question: &str) -> Result<()> {
    if !io::stdin().is_terminal() {
        return Err(
            Error::usage("nothing was changed, as there is no terminal to ask on").with_help("to go ahead, add --yes")
        );
    }
    let _ = write!(io::stderr(), "{question} [y/N] ");
    // On a thread of its own, so that Ctrl-C does not wait for a line.
    let (sender, answer) = futures::channel::oneshot::channel();
    std::thread::spawn(move || sender.send(io::stdin().lines().next()));
    let answer = crate::interrupt::context().unless_stopped(async { Ok(answer.await.ok().flatten()) }).await?;
    match answer.and_then(Result::ok).unwrap_or_default().trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::refused("nothing was changed")),
    }
}
