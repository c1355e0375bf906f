//! Running a script: its batches, and which statement goes where.

mod alter;
mod apply;
mod bulk;
mod control;
mod cursor;
mod definition;
mod errors;
mod execute;
mod foreign_keys;
mod insert;
mod interpreter;
mod merge;
mod modify;
mod objects;
mod output;
mod rename;
mod select;
mod settings;
mod transaction;
mod variables;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use nybble_diagnostics::{Error, Result};
use nybble_tsql::ast::{Statement, StatementKind, TableName};
use nybble_tsql::quote_name;

use self::control::{Flow, Grounds};
use crate::bind::batch::Batch;
use crate::bind::catalog::views;
use crate::bind::{Binder, Inputs};
use crate::lineage::{Branches, Lineage};
use crate::plan::relation::Relation;
use crate::script::Script;
use crate::stage::{Access, Stage};
use crate::staged::StagedTable;
use crate::storage::table::Column;

/// What a script did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// Rows inserted, updated and deleted.
    pub rows: u64,
    /// If it has an UPDATE with a join: the rows for which such joins found no match.
    pub unmatched: Option<u64>,
    /// What it printed, and what was done in another way than it asked.
    pub notes: Vec<String>,
    /// One for each SELECT that was run.
    pub results: Vec<StagedTable>,
}

/// A batch, or a call of a routine, in progress.
struct Run<'a> {
    stage: &'a mut Stage,
    batch: Batch<'a>,
    outcome: &'a mut Outcome,
    /// What has decided whether the current statement runs.
    decided_by: Grounds,
    /// In a validation, whether the current statement runs only for some data, given that its batch runs.
    is_in_doubt: bool,
    /// Likewise for the statement that called it.
    is_call_in_doubt: bool,
    /// The error that the current CATCH block has caught, as it would have been shown.
    caught: Option<Error>,
}

impl Stage {
    /// Runs a script, up to the first error that it does not catch. The statement that fails changes nothing.
    pub async fn run(&mut self, script: &Script) -> Result<Outcome> {
        self.remarks.lock().clear();
        self.shed_indexes();
        self.session.raised = None;
        self.session.transaction.began_earlier = self.session.transaction.depth > 0;
        self.verify_loaded().await?;
        let mut outcome = Outcome::default();
        match run(self, script, &mut outcome).await {
            Ok(()) => Ok(outcome),
            Err(error) => {
                *self.remarks.lock() = outcome.notes;
                Err(script.locate(error))
            }
        }
    }

    /// What the script that has just failed had printed by then.
    pub fn notes_before_failure(&mut self) -> Vec<String> {
        std::mem::take(&mut self.remarks.lock())
    }

    /// Copies a table to a temporary one with one more column, which is true where a T-SQL condition holds.
    /// Returns the copy's name.
    pub async fn with_flag(&mut self, table: &str, column: &str, condition: &str) -> Result<String> {
        let copy = format!("#flagged_{}", self.tables.len());
        let column = quote_name(column);
        self.tables.insert(copy.clone(), Arc::clone(&self.tables[&self.key_of_existing(table)?]));
        let text =
            format!("ALTER TABLE {copy} ADD {column} bit UPDATE {copy} SET {column} = IIF(({condition}\n), 1, 0)");
        self.run(&Script::parse(&text).map_err(Error::unplaced)?).await.map_err(Error::unplaced)?;
        Ok(copy)
    }
}

async fn run(stage: &mut Stage, script: &Script, outcome: &mut Outcome) -> Result<()> {
    for statements in script.batches.iter() {
        // Table variables and local cursors end with their batch, however it ended.
        stage.tables.retain(|key, _| !key.starts_with('@'));
        stage.session.cursors.retain(|(depth, _), _| depth.is_none());
        let batch = Batch::new(&script.text, stage);
        let mut run = Run::new(stage, batch, outcome);
        run.body(statements).await?;
        run.stage.session.settings = run.batch.settings;
    }
    Ok(())
}

impl<'a> Run<'a> {
    fn new(stage: &'a mut Stage, batch: Batch<'a>, outcome: &'a mut Outcome) -> Self {
        let decided_by = Grounds::default();
        Self { stage, batch, outcome, decided_by, is_in_doubt: false, is_call_in_doubt: false, caught: None }
    }
}

impl Run<'_> {
    fn binder(&self) -> Binder<'_> {
        Binder::new(self.stage, &self.batch)
    }

    fn is_validation(&self) -> bool {
        self.stage.engine.validating
    }

    /// In a validation, whether the real run may not come this way.
    fn may_not_run(&self) -> bool {
        self.is_in_doubt || self.is_call_in_doubt
    }

    /// Notes that a statement reads these inputs, and gives the lineage of what it writes.
    fn consume(&mut self, mut inputs: Inputs) -> Lineage {
        self.stage.unread.retain(|table| !inputs.tables.contains(table));
        self.batch.unread.retain(|passed| !inputs.variables.iter().any(|read| read.folded() == *passed));
        self.stage.found_missing.extend(inputs.missing);
        self.stage.read.extend(inputs.stored);
        inputs.lineage.fed_by.extend(self.decided_by.sources.iter().cloned());
        inputs.lineage
    }

    /// Where the rows come from that the current statement takes from this relation.
    fn branches_of(&self, relation: &Relation) -> Branches {
        relation.branches().filtered_by(&self.decided_by.inputs)
    }

    fn note_once(&mut self, note: String) {
        if self.stage.noted.insert(note.clone()) {
            self.outcome.notes.push(note);
        }
    }

    fn changed(&mut self, rows: u64) {
        self.outcome.rows += rows;
        self.batch.set_row_count(rows, self.is_validation());
    }

    fn statement<'a>(&'a mut self, statement: &'a Statement) -> BoxFuture<'a, Result<Flow>> {
        async move {
            (self.batch.now, self.batch.max_recursion) = (chrono::Local::now(), statement.max_recursion);
            for hint in statement.hints.iter().map(|hint| hint.value.to_uppercase()) {
                self.note_once(format!("the hint {hint} is dropped: the stage has no use for it"));
            }
            let flow = match self.stage.open(&statement.tables).boxed().await {
                Ok(()) => self.control(&statement.kind).await,
                Err(error) => Err(error),
            };
            let remarks = std::mem::take(&mut *self.stage.remarks.lock());
            remarks.into_iter().for_each(|remark| self.note_once(remark));
            flow.or_else(|error| self.failed(error.at(statement.span), statement))
        }
        .boxed()
    }

    /// A statement that has no others inside it. Boxed, as its state would otherwise be part of every level of nesting.
    fn simple<'a>(&'a mut self, kind: &'a StatementKind) -> BoxFuture<'a, Result<()>> {
        async move {
            match kind {
                StatementKind::Select { query, into } => return self.select(query, into.as_deref()).boxed().await,
                StatementKind::SelectVariables { variables, query } => {
                    return self.select_variables(variables, query).boxed().await;
                }
                StatementKind::ShowTables => return self.show(views::table_list(self.stage)?),
                StatementKind::Describe(name) => return self.describe(name),
                StatementKind::Insert(insert) => return self.insert(insert).boxed().await,
                StatementKind::BulkInsert(bulk) => return self.bulk_insert(bulk).boxed().await,
                StatementKind::Modify(modify) => return self.modify(modify).boxed().await,
                StatementKind::Merge(merge) => return self.merge(merge).boxed().await,
                StatementKind::Declare(declarations) => return self.declare(declarations).boxed().await,
                StatementKind::SetVariable { name, value } => return self.set_variable(name, value).boxed().await,
                StatementKind::Execute(execute) => return self.execute(execute).boxed().await,
                StatementKind::Cursor(name, action) => return self.cursor(name, action).boxed().await,
                StatementKind::Define(definition) => self.define(definition).boxed().await?,
                StatementKind::Set(setting) => self.set(setting).boxed().await?,
                StatementKind::Print(message) => self.print(message).boxed().await?,
                StatementKind::Throw(arguments) => self.throw(arguments).boxed().await?,
                StatementKind::Raise(arguments) => self.raise(arguments).boxed().await?,
                StatementKind::Transaction(action, name) => self.transaction(*action, name.as_ref())?,
                StatementKind::ServerOnly => self.server_only()?,
                StatementKind::Refused(_) if self.may_not_run() => {}
                StatementKind::Refused(what) => {
                    let help = "nybble does not manage databases: start from an empty warehouse, or leave this out";
                    return Err(Error::script(format!("{what} is refused")).with_help(help));
                }
                _ => {}
            }
            self.batch.set_row_count(0, false);
            Ok(())
        }
        .boxed()
    }

    fn server_only(&self) -> Result<()> {
        match self.stage.access {
            Access::ReadOrDefer => Err(Error::script("only a server can run this")),
            _ => Ok(()),
        }
    }

    fn describe(&mut self, name: &TableName) -> Result<()> {
        let key = self.stage.place_of(name)?.into_name();
        let columns = match self.stage.tables.get(&key) {
            Some(table) => table.columns.clone(),
            None if self.stage.warehouse.table(&key).is_some() && !self.stage.is_dropped(&key) => {
                crate::bind::catalog::objects::other_table(self.stage, &key).columns
            }
            None => {
                let fields = self.binder().table(name, None)?.ranges.remove(0).fields;
                fields.iter().map(|field| Column::of_value(&field.name, &field.value)).collect()
            }
        };
        self.show(views::description(&columns, self.stage)?)
    }
}
