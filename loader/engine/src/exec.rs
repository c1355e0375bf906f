//! Running scripts that may change the warehouse, in one commit.

use std::sync::Arc;

use chrono::Utc;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use nybble_diagnostics::{Error, Result};
use nybble_staging::Access;
use nybble_warehouse::{CheckResult, Commit, Engine, Rows, Writer};

use crate::config::{Pipeline, Sql};
use crate::format::counted;
use crate::load::script_tables;
use crate::load::stage::StageSettings;
use crate::report::{Audit, Summary, TableReport, UndoNotes};
use crate::staged_rows::StagedRows;
use crate::{Context, RunOptions, connect, runs};

/// What scripts came to.
#[derive(Default)]
#[non_exhaustive]
pub struct Executed {
    /// There is none if they changed nothing.
    pub run: Option<u64>,
    pub tables: Vec<TableReport>,
    /// Rows inserted, updated and deleted, in any table.
    pub rows: u64,
    /// That of the last SELECT.
    pub result: Option<Arc<dyn Rows>>,
}

/// The scripts to run, and how.
pub struct Exec<'a> {
    /// It gives the warehouse, keys, connections and script options. Its sources and steps are left aside.
    pub pipeline: &'a Pipeline,
    pub scripts: &'a [Sql],
    /// How the history names the run.
    pub command: String,
    /// A CATCH block may swallow an error.
    pub allows_caught: bool,
    /// Of these, `warehouse`, `memory_limit`, `lock_timeout` and `variables` count.
    pub options: RunOptions,
}

impl Exec<'_> {
    /// What the scripts print goes to the context's observer.
    pub async fn run(&self, context: &Context) -> Result<Executed> {
        let warehouse = connect::open_for(self.pipeline, self.options.warehouse.as_deref())?;
        let engine = warehouse.engine();
        if engine != Engine::SqlServer {
            self.scripts.iter().try_for_each(|sql| sql.script().map(drop))?;
        }
        let mut writer = connect::lock(warehouse.as_ref(), self.options.lock_timeout, context).await?;
        let (started, mut commit, mut executed) = (Utc::now(), Commit::default(), Executed::default());
        let ledger = warehouse.ledger().await?;
        let id = ledger.last_run + 1;
        let obstacle;
        writer.keep_undo(id, self.pipeline.keep_undo());
        if engine == Engine::SqlServer {
            obstacle = Some("its scripts ran in the server".to_owned());
            executed.result = self.in_server(writer.as_mut()).await?;
        } else {
            let settings = StageSettings::of(self.pipeline, warehouse.as_ref(), &self.options, context).await?;
            let changes = context.unless_stopped(self.in_stage(settings, &mut executed)).await?;
            if changes.tables.is_empty() && changes.definitions.is_empty() {
                return Ok(executed);
            }
            obstacle = script_tables::obstacle_to_undo(&changes);
            executed.tables = script_tables::write(changes, &[], writer.as_mut(), engine, &mut commit, context).await?;
        }
        let (audit, undo) =
            (Audit::of(self.pipeline, &self.options), Some(UndoNotes::of(&commit, &ledger.state, obstacle)));
        let summary = Summary { tables: executed.tables.clone(), audit, kind: None, undo };
        commit.run = Some(runs::record(id, started, &self.command, &summary)?);
        context.check()?;
        writer.commit(commit).await?;
        Ok(Executed { run: Some(id), ..executed })
    }

    async fn in_stage(
        &self,
        mut settings: StageSettings<'_>,
        executed: &mut Executed,
    ) -> Result<nybble_staging::Changes> {
        // Paths on the command line are relative to where it is typed.
        settings.options.directory = Default::default();
        let mut stage = settings.stage()?;
        stage.permit(Access::Write, self.allows_caught);
        if self.pipeline.has_keys() {
            // This finds the columns that are encrypted later, which no error may show. Errors are left to the real run.
            let mut validation = stage.validation();
            for sql in self.scripts {
                _ = validation.run(sql.script()?).await;
            }
        }
        for sql in self.scripts {
            let outcome = stage.run(sql.script()?).await.map_err(|error| {
                stage.notes_before_failure().iter().for_each(|note| settings.context.note(note));
                sql.failure(error)
            })?;
            let unmatched = outcome.unmatched.filter(|rows| *rows > 0);
            let unmatched =
                unmatched.map(|rows| format!("{} found no match in an UPDATE's join", counted(rows, "row")));
            outcome.notes.iter().chain(&unmatched).for_each(|note| settings.context.note(note));
            executed.rows += outcome.rows;
            if let Some(result) = outcome.results.last() {
                executed.result = Some(Arc::new(StagedRows::of(result.clone(), settings.engine)?));
            }
        }
        stage.changes().await
    }

    async fn in_server(&self, writer: &mut dyn Writer) -> Result<Option<Arc<dyn Rows>>> {
        let server = writer.steps().ok_or_else(|| Error::usage("this warehouse runs no scripts"))?;
        let mut last = None;
        for sql in self.scripts {
            let results = server.check(&sql.text, &self.options.variables).await;
            last = results.map_err(|error| sql.point(error.about(&sql.name)))?.pop().or(last);
        }
        let Some(CheckResult { columns, rows }) = last else { return Ok(None) };
        let column =
            |at: usize| Arc::new(rows.iter().map(|row| row[at].as_deref()).collect::<StringArray>()) as ArrayRef;
        Ok(Some(Arc::new(RecordBatch::try_from_iter(columns.iter().enumerate().map(|(at, name)| (name, column(at))))?)))
    }
}
