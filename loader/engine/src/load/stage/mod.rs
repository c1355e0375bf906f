//! Running a pipeline on the staging engine: first as a validation without rows, then with this run's files.

mod checks;
mod files;
mod server;

use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use futures::TryFutureExt;
use nybble_diagnostics::{Error, Result};
use nybble_staging::{Access, Changes, Outcome, SourceTable, Stage, StagedTable};
use nybble_warehouse::{Engine, Mode, TableName, Warehouse};

pub(crate) use self::checks::{Findings, visit_records};
pub(crate) use self::files::{files_table, to_stage};
use super::decoding::{Decoding, Meter};
use super::reader::{Finding, StagedFile, Tally, Tentative};
use crate::config::values::bracketed;
use crate::config::{Phase, Pipeline, Publish, Source, Sql};
use crate::discover::scripted::{Scripted, Validated};
use crate::memory::half_of_memory;
use crate::report::{Report, StepReport};
use crate::views::with_views;
use crate::{Context, RunOptions};

/// The column in which `delete_when` leaves its verdict.
pub(crate) const DELETE_FLAG: &str = "_delete";
const FILES_TABLE: &str = "_files";
/// Smaller batches, as from small files, are joined until they have this many rows, or this many values.
const BATCH_ROWS: usize = 4096;
const BATCH_VALUES: usize = 500_000;

/// What a stage starts from.
#[derive(Clone)]
pub(crate) struct StageSettings<'a> {
    pub(crate) pipeline: &'a Pipeline,
    pub(crate) context: &'a Context,
    pub(crate) options: nybble_staging::Options,
    pub(crate) variables: &'a [(String, String)],
    pub(crate) engine: Engine,
    /// The warehouse cannot be seen, so a step that reads it is passed over.
    pub(crate) is_offline: bool,
}

impl<'a> StageSettings<'a> {
    pub(crate) async fn of(
        pipeline: &'a Pipeline,
        warehouse: &'a dyn Warehouse,
        options: &'a RunOptions,
        context: &'a Context,
    ) -> Result<Self> {
        let mut stage = nybble_staging::Options::default();
        (stage.keys, stage.variables) = (pipeline.keyring()?, options.variables.clone());
        (stage.warehouse, stage.default_schema) =
            (Some(with_views(warehouse.catalog(None).await?, warehouse)), warehouse.default_schema().to_owned());
        stage.memory_limit = options.memory_limit.or(pipeline.memory_limit).or_else(half_of_memory);
        stage.directory = pipeline.directory.clone();
        pipeline.scripts.apply_to(&mut stage, warehouse).await?;
        Ok(Self {
            pipeline,
            context,
            options: stage,
            variables: &options.variables,
            engine: warehouse.engine(),
            is_offline: false,
        })
    }

    pub(crate) fn stage(&self) -> Result<Stage> {
        let mut options = self.options.clone();
        options.keeps_seventh_digit = self.engine == Engine::SqlServer;
        self.pipeline.connections.attach(&mut options);
        Stage::new(options)
    }

    /// Plans every statement. Returns the stage for the run, and what the validation has found.
    pub(crate) async fn validate(&self) -> Result<(StageSession<'a>, Validated)> {
        let stage = self.stage()?;
        let mut validation = self.validation_of(&stage, &mut Report::default()).await?;
        let validated = validation.validated().await?;
        if validation.ends_in_server() && validated.scripted.may_write() {
            let error = Error::usage("steps in the server would not see what the other steps change in the warehouse");
            return Err(error.with_help("give them all on = \"warehouse\", or none"));
        }
        Ok((StageSession { stage, is_validation: false, ..validation }, validated))
    }

    /// A further stage, for steps that all run here.
    pub(crate) fn session(&self) -> Result<StageSession<'a>> {
        Ok(self.session_on(self.stage()?, false))
    }

    fn session_on(&self, stage: Stage, is_validation: bool) -> StageSession<'a> {
        let &Self { pipeline, context, engine, is_offline, .. } = self;
        StageSession {
            pipeline,
            context,
            stage,
            engine,
            is_validation,
            is_offline,
            for_server: None,
            before_checks: None,
        }
    }

    /// The tables that the pipeline publishes and that its steps read.
    pub(crate) fn published_and_read(&self, scripted: &Scripted) -> Vec<&'a TableName> {
        // A validation does not get through the SQL that only a server knows.
        let scripts = self.pipeline.steps.iter().filter_map(|step| nybble_tsql::server::mentions(&step.sql.text).ok());
        let named = scripts.flat_map(|mentions| mentions.tables).filter(|table| table.database.is_none());
        let named = named.map(|table| {
            let schema = table.schema.filter(|schema| !schema.eq_ignore_ascii_case(&self.options.default_schema));
            TableName::new(schema.as_deref(), &table.name)
        });
        let read: Vec<_> = named.chain(scripted.targets_read.iter().cloned()).collect();
        self.pipeline.publishes.iter().map(|publish| &publish.to).filter(|table| read.contains(table)).collect()
    }

    /// A stage on which every step and check has run without rows.
    pub(crate) async fn validation(&self, report: &mut Report) -> Result<StageSession<'a>> {
        self.validation_of(&self.stage()?, report).await
    }

    async fn validation_of(&self, stage: &Stage, report: &mut Report) -> Result<StageSession<'a>> {
        let pipeline = self.pipeline;
        let mut session = self.session_on(stage.validation(), true);
        session.steps(|phase| phase == Phase::Before, report).await?;
        for source in &pipeline.sources {
            session.create_tables(source)?;
        }
        session.put_files(&files_table(std::iter::empty())?)?;
        session.steps(|phase| phase == Phase::Local, report).await?;
        if self.engine != Engine::Embedded && pipeline.warehouse_steps().next().is_some() {
            session.for_server = self.validate_for_server(&mut session).await?;
        } else {
            session.steps(|phase| phase == Phase::Warehouse, report).await?;
            // What a check reads makes no table wrong.
            session.before_checks = Some(session.stage.clone());
            session.checks(false, report).await?;
        }
        pipeline.sources.iter().try_for_each(|source| session.hide_encrypted(source))?;
        Ok(session)
    }
}

#[derive(Clone)]
pub(crate) struct StageSession<'a> {
    pipeline: &'a Pipeline,
    context: &'a Context,
    stage: Stage,
    is_validation: bool,
    engine: Engine,
    is_offline: bool,
    /// If the last steps and the checks run in the server, the tables that they name.
    for_server: Option<Vec<server::Named>>,
    /// In a validation, the stage as the steps have left it.
    before_checks: Option<Stage>,
}

impl StageSession<'_> {
    fn create_tables(&mut self, source: &Source) -> Result<Vec<SourceTable>> {
        let create = |(at, table): (usize, &crate::config::SourceTable)| {
            let name = bracketed("stage", &table.name);
            self.stage.create_source(&name, &source.name, &table.schema, &source.layouts.sensitive(at))
        };
        source.tables.iter().enumerate().map(create).collect()
    }

    /// Has a source's decoders hide the columns that the steps so far have encrypted.
    fn hide_encrypted(&self, source: &Source) -> Result<()> {
        let mut columns = Vec::new();
        for (at, table) in source.tables.iter().enumerate() {
            let names = self.stage.encrypted_columns(&bracketed("stage", &table.name), &source.name, &table.schema)?;
            columns.extend(names.into_iter().map(|name| (at, name)));
        }
        source.layouts.hide(&columns, &source.options)
    }

    /// Fills each source's tables from its files.
    pub(crate) fn read(&mut self, files: &mut [&mut [StagedFile]], rejects: &mut Tentative) -> Result<()> {
        let bytes = files.iter().flat_map(|files| files.iter()).map(|staged| staged.choice.file.size).sum();
        let meter = Meter::new(self.context.observer.begin("reading", Some(bytes)));
        for (source, files) in self.pipeline.sources.iter().zip(files) {
            let mut tables: Vec<_> = self.create_tables(source)?.into_iter().map(|it| (it, Vec::new(), 0)).collect();
            let decoding = Decoding::new(source, files, self.context);
            let mut tally = Tally::new(source, files, rejects);
            for found in decoding.read(Arc::clone(&meter)) {
                let (file, finding) = found?;
                if let Finding::Rows(table, batch) = &finding {
                    let (table, waiting, rows) = &mut tables[*table];
                    *rows += batch.num_rows();
                    waiting.push(batch.clone());
                    if *rows >= BATCH_ROWS.min(BATCH_VALUES / batch.num_columns()) {
                        *rows = 0;
                        self.append(table, std::mem::take(waiting))?;
                    }
                }
                tally.add(file, finding.counted())?;
            }
            tables.into_iter().try_for_each(|(table, waiting, _)| self.append(&table, waiting))?;
        }
        Ok(())
    }

    fn append(&mut self, table: &SourceTable, batches: Vec<RecordBatch>) -> Result<()> {
        match &batches[..] {
            [] => Ok(()),
            [only] => self.stage.append(table, only),
            [first, ..] => self.stage.append(table, &concat_batches(first.schema_ref(), &batches)?),
        }
    }

    pub(crate) fn put_files(&mut self, files: &RecordBatch) -> Result<()> {
        self.stage.put(FILES_TABLE, files)
    }

    /// What a step may do to the warehouse. On SQL Server, one that changes it runs there.
    fn access_in(&self, phase: Phase) -> Access {
        match (self.engine, phase) {
            (Engine::Postgres | Engine::SqlServer, Phase::Warehouse) => Access::ReadOrDefer,
            (Engine::SqlServer, _) => Access::Read,
            _ => Access::Write,
        }
    }

    /// Starts from what an earlier round's steps have left in the warehouse.
    pub(crate) fn continuing(mut self, earlier: Option<Self>) -> Self {
        earlier.into_iter().for_each(|earlier| self.stage.continue_from(earlier.stage));
        self
    }

    /// What the steps have changed in the warehouse.
    pub(crate) async fn changes(&self) -> Result<Changes> {
        if self.engine == Engine::SqlServer {
            Ok(Changes::default())
        } else {
            self.context.unless_stopped(self.stage.changes()).await
        }
    }

    async fn run(&mut self, sql: &Sql) -> Result<(Outcome, StepReport)> {
        let started = Instant::now();
        let _progress = (!self.is_validation).then(|| self.context.begin(&sql.name));
        let script = sql.script()?;
        let running = self.stage.run(script).map_err(|error| sql.failure(error));
        let outcome = self.context.unless_stopped(running).await.inspect_err(|_| {
            let notes = self.stage.notes_before_failure().into_iter().filter(|_| !self.is_validation);
            notes.for_each(|note| self.context.note(format!("{}: {note}", sql.name)));
        })?;
        let done = StepReport::of(sql, outcome.rows, outcome.unmatched, started);
        Ok((outcome, done))
    }

    /// As `run`, but gives nothing for a script that reads a table which cannot be seen.
    async fn run_if_seen(&mut self, sql: &Sql, report: &mut Report) -> Result<Option<(Outcome, StepReport)>> {
        match self.run(sql).await {
            Err(failure) if self.is_offline && failure.code() == Some(&nybble_diagnostics::Code::UnknownTable) => {
                report.notes.push(format!("not planned to its end without the server: {}", failure));
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    pub(crate) async fn steps(&mut self, is_due: impl Fn(Phase) -> bool, report: &mut Report) -> Result<()> {
        for step in self.pipeline.steps.iter().filter(|step| is_due(step.phase)) {
            self.stage.permit(self.access_in(step.phase), step.allows_caught);
            let Some((outcome, done)) = self.run_if_seen(&step.sql, report).await? else { continue };
            report.notes.extend(outcome.notes.iter().map(|note| format!("{}: {note}", done.name)));
            report.steps.push(done);
        }
        self.stage.permit(Access::Read, false);
        self.stage.verify_loaded().await
    }

    pub(crate) async fn validated(&mut self) -> Result<Validated> {
        let scripted = Scripted::of(self.pipeline, self.before_checks.take().as_ref().unwrap_or(&self.stage))?;
        let sources = self.pipeline.sources.iter().flat_map(|source| &source.tables);
        let sources: Vec<_> = sources.map(|table| bracketed("stage", &table.name)).collect();
        let mut tables = Vec::new();
        for publish in &self.pipeline.publishes {
            if self.stage.has_unseen_sql() {
                self.stage.assume_fed(&publish.from, &sources).map_err(|failure| publish.blame(failure))?;
            }
            tables.push(self.table_for(publish).await?);
        }
        Ok(Validated { tables, scripted })
    }

    /// The rows of a publish, with the verdict of its `delete_when`.
    pub(crate) async fn table_for(&mut self, publish: &Publish) -> Result<StagedTable> {
        let to = bracketed(publish.to.schema().unwrap_or("dbo"), publish.to.table());
        let table = async {
            let mut from = self.stage.conformed(&publish.from, &to, &publish.key, publish.mode == Mode::Append).await?;
            if let Some(condition) = &publish.delete_when {
                from = self.stage.with_flag(&from, DELETE_FLAG, condition).await?;
            }
            self.stage.for_publish(&from, &to, &publish.key, publish.mode == Mode::Replace).await
        };
        self.context.unless_stopped(table).await.map_err(|failure| publish.blame(failure))
    }
}
