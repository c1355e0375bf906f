//! The `exec` command.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use futures::stream;
use itertools::Itertools;
use nybble_diagnostics::{Error, ErrorKind, Result};
use nybble_engine::RunOptions;
use nybble_engine::config::{Sql, values};
use nybble_engine::exec::{Exec, Executed};
use nybble_engine::format::counted;

use super::script_flags::ScriptFlags;
use super::{VariableFlags, print, script_text};
use crate::commands::reading::OutputFlags;
use crate::commands::run::LockTimeout;
use crate::interrupt;
use crate::render::{console, run};

pub(super) const EXAMPLES: &str = "\
Examples:
  nybble exec --file tables.sql --file procedures.sql
  nybble exec \"EXEC dw.LoadSales @day\" --var day=2026-01-31 --pipeline night.toml
  nybble exec --file load.sql --path 'C:\\etl=data'

The SQL is T-SQL. All that it changes in the warehouse is one commit, which `nybble history` lists.
After an error, nothing is changed. With no SQL, it comes from standard input.";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// One or more statements, which run after the files
    sql: Option<String>,

    /// Read statements from a file; repeatable, and run in order
    #[arg(long = "file", short, value_name = "F")]
    files: Vec<PathBuf>,

    /// The warehouse: a folder, or a server's address [default: the pipeline's, else the folder warehouse]
    #[arg(long, value_name = "W")]
    warehouse: Option<String>,

    /// Use this pipeline's warehouse, connections, keys, script options and memory limit
    #[arg(long, value_name = "P")]
    pipeline: Option<PathBuf>,

    /// Spill to temporary files past this much memory, such as 8GB
    #[arg(long, value_name = "SIZE", value_parser = values::parse_size)]
    memory_limit: Option<usize>,

    #[command(flatten)]
    lock: LockTimeout,

    #[command(flatten)]
    scripts: ScriptFlags,

    #[command(flatten)]
    variables: VariableFlags,

    #[command(flatten)]
    output: OutputFlags,
}

impl Arguments {
    pub(super) fn run(self) -> Result<()> {
        let pipeline = self.scripts.pipeline(self.pipeline.as_ref())?;
        let has_none = self.files.is_empty() && self.sql.is_none();
        if has_none && std::io::stdin().is_terminal() {
            return Err(Error::usage("there is no SQL to run").with_help("give it as an argument, or with --file"));
        }
        let mut scripts = Vec::new();
        for file in self.files.iter().map(PathBuf::as_path).chain(has_none.then_some(Path::new("-"))) {
            let (name, text) = script_text(file, &pipeline)?;
            scripts.push(Sql::of_text(&name, text));
        }
        // The SQL itself may hold a secret, so the history has only the names of its files.
        let command = ["exec"].into_iter().chain(scripts.iter().map(|sql| sql.name.as_str())).join(" ");
        scripts.extend(self.sql.map(|text| Sql::of_text("SQL", text)));
        if let Ok(parsed) = scripts.iter().map(Sql::script).collect::<Result<Vec<_>>>() {
            self.variables.expect_used_in(parsed)?;
        }
        let options = RunOptions {
            warehouse: self.warehouse,
            memory_limit: self.memory_limit,
            lock_timeout: self.lock.lock_timeout,
            variables: self.variables.pairs(),
            ..RunOptions::default()
        };
        let exec =
            Exec { pipeline: &pipeline, scripts: &scripts, command, allows_caught: self.scripts.allow_caught, options };
        interrupt::watch();
        nybble_engine::block_on(async {
            let executed = exec.run(&interrupt::context()).await?;
            let printed = match &executed.result {
                Some(rows) => print(rows.schema(), stream::iter(rows.batches()), &self.output).await,
                None => Ok(()),
            };
            say(&executed);
            printed
                .map_err(|error| if executed.run.is_some() { error.with_kind(ErrorKind::AfterCommit) } else { error })
        })
    }
}

fn say(executed: &Executed) {
    run::changes_table(&executed.tables).into_iter().for_each(|table| console::say(table + "\n"));
    match executed.run {
        Some(run) => console::say(format_args!(
            "run {run} committed: {} written",
            counted(executed.tables.len() as u64, "table")
        )),
        None if executed.result.is_none() => console::say("nothing changed in the warehouse"),
        None => {}
    }
}
