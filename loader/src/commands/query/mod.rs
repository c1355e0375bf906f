//! The `query` and `exec` commands.

mod exec;
mod prompt;
mod script_flags;
mod variables;

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use futures::{Stream, TryStreamExt, stream};
use nybble_diagnostics::{Error, Result};
use nybble_engine::config::{Pipeline, values};
use nybble_engine::format::counted;
use nybble_engine::jobs::Stored;
use nybble_staging::{Access, Options, Script, Stage};

use self::script_flags::ScriptFlags;
pub(crate) use self::variables::VariableFlags;
use super::reading::OutputFlags;
use crate::interrupt;
use crate::render::console;

const EXAMPLES: &str = "\
Examples:
  nybble query \"SELECT TOP 10 store, sum(amount) AS total FROM sales GROUP BY store ORDER BY total DESC\"
  nybble query \"SHOW TABLES\" --warehouse /data/warehouse
  nybble query \"SELECT * FROM sales WHERE sale_date = @day\" --var day=2026-01-31 -o day.parquet
  nybble query \"SELECT count(*) FROM sales\" --as-of 12
  nybble query \"SELECT * FROM read_mainframe('inbox/SALES.*', 'sales.cpy', encoding = 'cp500')\"
  nybble query --file report.sql --pipeline night.toml --to jsonl

The SQL is T-SQL. Tables in the schema stage can be changed, and last until the command ends.
The warehouse is only read: `nybble exec` changes it.
With no SQL, it comes from standard input, or from a prompt on a terminal.";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run SQL on the warehouse or on mainframe files, and print the last result
    #[command(after_help = EXAMPLES)]
    Query(Arguments),
    /// Run SQL that may change the warehouse, in one commit
    #[command(after_help = exec::EXAMPLES)]
    Exec(exec::Arguments),
}

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// One or more statements
    #[arg(conflicts_with = "file")]
    sql: Option<String>,

    /// Read the statements from a file
    #[arg(long, short, value_name = "F")]
    file: Option<PathBuf>,

    /// The warehouse: a folder, or a server's address [default: the pipeline's, else the folder warehouse]
    #[arg(long, value_name = "W")]
    warehouse: Option<String>,

    /// Use this pipeline's warehouse, connections, keys and memory limit, and answer from what its jobs have stored
    #[arg(long, value_name = "P")]
    pipeline: Option<PathBuf>,

    /// Read the pipeline's connections themselves, and not what its jobs have stored
    #[arg(long, requires = "pipeline")]
    live: bool,

    /// Read the warehouse as this run left it; `nybble history` lists the runs
    #[arg(long, value_name = "RUN")]
    as_of: Option<u64>,

    /// Spill to temporary files past this much memory, such as 8GB
    #[arg(long, value_name = "SIZE", value_parser = values::parse_size)]
    memory_limit: Option<usize>,

    #[command(flatten)]
    scripts: ScriptFlags,

    #[command(flatten)]
    variables: VariableFlags,

    #[command(flatten)]
    output: OutputFlags,
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        let arguments = match self {
            Self::Query(arguments) => arguments,
            Self::Exec(arguments) => return arguments.run(),
        };
        let pipeline = arguments.scripts.pipeline(arguments.pipeline.as_ref())?;
        let (name, text) = match (&arguments.sql, &arguments.file) {
            (Some(text), _) => ("SQL".to_owned(), text.clone()),
            (_, None) if std::io::stdin().is_terminal() => {
                return nybble_engine::block_on(prompt::run(&arguments, &pipeline));
            }
            (_, file) => script_text(file.as_deref().unwrap_or(Path::new("-")), &pipeline)?,
        };
        let sql = Sql::parse(&name, text)?;
        arguments.variables.expect_used_in([&sql.script])?;
        // Until now Ctrl-C ended the process; from here on there may be an output file to take away.
        interrupt::watch();
        nybble_engine::block_on(interrupt::context().unless_stopped(async {
            let (mut stage, stored) = arguments.stage(&pipeline).await?;
            if let Some(stored) = &stored
                && let Some((note, rows)) = stored.stream(&sql.text).await?
            {
                console::note(note);
                return print(rows.schema(), rows.err_into(), &arguments.output).await;
            }
            let sql = sql.reading(stored.as_ref())?;
            // A mistake in the last statement then costs no wait for the others.
            stage.validation().run(&sql.script).await.map_err(|error| sql.failure(error))?;
            sql.run(&mut stage, &arguments.output).await
        }))
    }
}

impl Arguments {
    /// The stage, and what can stand in for the pipeline's sources.
    async fn stage(&self, pipeline: &Pipeline) -> Result<(Stage, Option<Stored>)> {
        let (mut options, flag) = (Options::default(), self.warehouse.as_deref());
        (options.keys, options.memory_limit) = (pipeline.keyring()?, pipeline.memory_limit);
        // Columns are then named as in a job's table, wherever the answer comes from.
        options.prefix_collisions = pipeline.has_jobs_or_connections();
        pipeline.connections.attach(&mut options);
        let warehouse = nybble_engine::connect::open(&pipeline.warehouse(flag)?)?;
        pipeline.scripts.apply_to(&mut options, warehouse.as_ref()).await?;
        if flag.is_some() && !warehouse.exists().await? {
            console::note(format_args!("there is no warehouse at {}", warehouse.location()));
        }
        let (stored, catalog) = match pipeline.has_jobs_or_connections() {
            true => {
                let stored = Stored::read(pipeline, warehouse.as_ref(), self.as_of).await?;
                let catalog = Arc::clone(&stored.catalog);
                ((!self.live).then_some(stored), catalog)
            }
            false => (None, warehouse.catalog(self.as_of).await?),
        };
        options.keeps_seventh_digit |= warehouse.engine() == nybble_warehouse::Engine::SqlServer;
        options.warehouse = Some(nybble_engine::views::with_views(catalog, warehouse.as_ref()));
        options.default_schema = warehouse.default_schema().to_owned();
        options.memory_limit = self.memory_limit.or(options.memory_limit);
        options.variables = self.variables.pairs();
        let mut stage = Stage::new(options)?;
        stage.permit(Access::Read, self.scripts.allow_caught);
        Ok((stage, stored))
    }
}

/// What errors call a script's file, and its text. `-` is standard input.
fn script_text(file: &Path, pipeline: &Pipeline) -> Result<(String, String)> {
    let (name, source) = match file == Path::new("-") {
        true => ("standard input".to_owned(), Ok(Box::new(std::io::stdin()) as Box<dyn Read>)),
        false => (file.display().to_string(), std::fs::File::open(file).map(|file| Box::new(file) as _)),
    };
    let text = nybble_storage::script_of(&name, source, nybble_tsql::MAX_SCRIPT_BYTES, pipeline.scripts.encoding)?;
    Ok((name, text))
}

/// A script, and what errors call it.
struct Sql {
    name: String,
    text: String,
    script: Script,
}

impl Sql {
    fn parse(name: &str, text: String) -> Result<Self> {
        let script = Script::parse(&text).map_err(|error| located(error, name, &text))?;
        Ok(Self { name: name.to_owned(), text, script })
    }

    /// The script that reads what jobs have stored in place of its sources, once that has been said.
    fn reading(self, stored: Option<&Stored>) -> Result<Self> {
        let Some(stored) = stored else { return Ok(self) };
        let answer = stored.answer(&self.text)?;
        answer.notes.iter().for_each(console::note);
        Self::parse(&self.name, answer.text)
    }

    fn failure(&self, error: Error) -> Error {
        located(error, &self.name, &self.text)
    }

    async fn run(&self, stage: &mut Stage, output: &OutputFlags) -> Result<()> {
        let outcome = stage.run(&self.script).await.map_err(|error| {
            stage.notes_before_failure().iter().for_each(console::note);
            self.failure(error)
        })?;
        outcome.notes.iter().for_each(console::note);
        if let Some(unmatched @ 1..) = outcome.unmatched {
            console::note(format_args!("{} found no match in an UPDATE's join", counted(unmatched, "row")));
        }
        match outcome.results.last() {
            Some(result) => print(result.schema(), stream::iter(result.batches()), output).await,
            None => {
                console::say(format_args!("{} changed", counted(outcome.rows, "row")));
                Ok(())
            }
        }
    }
}

async fn print(schema: SchemaRef, rows: impl Stream<Item = Result<RecordBatch>>, flags: &OutputFlags) -> Result<()> {
    let mut output = flags.open(&schema)?;
    let mut rows = std::pin::pin!(rows);
    while let Some(batch) = rows.try_next().await? {
        interrupt::context().check()?;
        output.write(&batch)?;
    }
    output.finish()
}

fn located(error: Error, name: &str, text: &str) -> Error {
    match error.position() {
        Some(position) => error.showing(name, text, position),
        None => error,
    }
}
