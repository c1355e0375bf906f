//! What the duplicates cost, and what each design would.

use std::collections::{BTreeMap, BTreeSet};

use nybble_diagnostics::{Error, Result};
use nybble_tsql::{TableName, same_name};
use serde::Serialize;

use super::plan::{Copies, Design, NewPublication, Plan};
use super::setup::Setup;

#[derive(Debug, Serialize)]
pub struct Comparison {
    /// What the numbers of changes rest on.
    pub basis: String,
    pub duplicates: Vec<Duplicate>,
    /// Tables in several publications whose articles differ.
    pub not_duplicates: Vec<Variant>,
    pub current: Cost,
    pub designs: Vec<Choice>,
    pub recommended: Option<Design>,
    pub reason: String,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Duplicate {
    pub database: Option<String>,
    pub table: String,
    pub publications: Vec<String>,
    pub changes: u64,
    pub commands: u64,
    pub duplicate_commands: u64,
    #[serde(skip)]
    pub source: TableName,
}

#[derive(Debug, Serialize)]
pub struct Variant {
    pub database: Option<String>,
    pub table: String,
    pub publications: Vec<String>,
    pub differ_in: BTreeSet<&'static str>,
}

#[derive(Debug, Default, Serialize)]
pub struct Cost {
    pub publications: usize,
    pub commands_stored: u64,
    pub rows_sent: u64,
    /// Sent to a subscriber that does not take the table today, or that already gets them.
    pub unneeded_rows: u64,
    /// The subscribers' tables that the migration fills again from a snapshot.
    pub tables_reloaded: usize,
}

#[derive(Debug, Serialize)]
pub struct Choice {
    pub design: Design,
    #[serde(flatten)]
    pub cost: Cost,
    pub new_publications: Vec<Outline>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Outline {
    pub name: String,
    pub tables: Vec<String>,
    pub subscribers: Vec<String>,
}

fn names(table: &Copies) -> Vec<String> {
    table.articles.iter().map(|(publication, _)| publication.name.clone()).collect()
}

fn times(changes: u64, count: usize) -> u64 {
    changes.saturating_mul(count as u64)
}

fn outline(new: &NewPublication) -> Outline {
    Outline {
        name: new.name.clone(),
        tables: new.tables.iter().map(|table| table.shape.source.to_string()).collect(),
        subscribers: new.subscribers().keys().map(ToString::to_string).collect(),
    }
}

impl Setup {
    /// Supposes `changes` to one table, or to every table.
    pub fn suppose(&mut self, table: Option<&TableName>, changes: u64) -> Result<()> {
        let articles = self.publications.iter_mut().flat_map(|publication| &mut publication.articles);
        let is_meant = |schema: &str, name: &str| {
            table.is_none_or(|it| same_name(it.table(), name) && same_name(it.schema().unwrap_or("dbo"), schema))
        };
        let meant: Vec<_> = articles.filter(|it| is_meant(&it.source.schema, &it.source.name)).collect();
        self.basis = match table {
            Some(table) if meant.is_empty() => return Err(Error::usage(format!("no publication has {table}"))),
            Some(table) => format!("{changes} changes to {table}; otherwise {}", self.basis),
            None => format!("{changes} changes to each table"),
        };
        meant.into_iter().for_each(|article| article.changes = changes);
        Ok(())
    }

    pub fn duplicates(&self) -> Vec<Duplicate> {
        let duplicate = |table: Copies| Duplicate {
            table: table.shape.source.to_string(),
            publications: names(&table),
            changes: table.changes(),
            commands: times(table.changes(), table.articles.len()),
            duplicate_commands: times(table.changes(), table.articles.len() - 1),
            database: table.shape.database,
            source: TableName::new(Some(&table.shape.source.schema), &table.shape.source.name),
        };
        Copies::among(&self.publications).into_iter().filter(Copies::is_duplicated).map(duplicate).collect()
    }

    pub fn compare(&self) -> Comparison {
        let tables = Copies::among(&self.publications);
        let choice = |design| {
            let plan = Plan::new(self, design);
            let (cost, warnings) = (self.cost(&tables, &plan), self.warnings(&plan));
            Choice { design, cost, warnings, new_publications: plan.new.iter().map(outline).collect() }
        };
        let designs = [Design::Common, Design::Single, Design::Selective].map(choice);
        let duplicates = self.duplicates();
        let (recommended, reason) = self.recommend(&designs, !duplicates.is_empty());
        let with_duplicates = tables.iter().filter(|table| table.is_duplicated()).flat_map(|table| &table.articles);
        let fixed: BTreeMap<_, _> = with_duplicates.filter_map(|(it, _)| Some((&it.name, it.why_fixed()?))).collect();
        let fixed = fixed.into_iter().map(|(name, why)| format!("no design changes {name}, as {why}"));
        Comparison {
            basis: self.basis.clone(),
            duplicates,
            not_duplicates: variants(&tables),
            current: self.cost(&tables, &Plan::default()),
            designs: designs.into(),
            recommended,
            reason: reason.to_owned(),
            notes: self.notes.iter().cloned().chain(fixed).collect(),
        }
    }

    fn cost(&self, tables: &[Copies], plan: &Plan) -> Cost {
        let kept = self.publications.iter().filter(|it| it.is_transactional() && !plan.empties(it));
        let mut cost = Cost { publications: kept.count() + plan.new.len(), ..Cost::default() };
        let moved =
            plan.new.iter().flat_map(|new| new.tables.iter().map(move |it| (&it.shape, new.receivers(it).len())));
        let moved: BTreeMap<_, _> = moved.collect();
        for table in tables {
            let staying = table.articles.iter().filter(|(publication, article)| !plan.moves(publication, article));
            let takers = staying.map(|(it, article)| it.subscriptions.iter().filter(|it| it.takes(article)).count());
            // For each article that there will be, how many subscribers it goes to.
            let sent: Vec<usize> = takers.chain(moved.get(&table.shape).copied()).collect();
            let (changes, deliveries) = (table.changes(), sent.iter().sum::<usize>());
            let unneeded = times(changes, deliveries - table.audience().len());
            cost.commands_stored = cost.commands_stored.saturating_add(times(changes, sent.len()));
            cost.rows_sent = cost.rows_sent.saturating_add(times(changes, deliveries));
            cost.unneeded_rows = cost.unneeded_rows.saturating_add(unneeded);
            cost.tables_reloaded += moved.get(&table.shape).unwrap_or(&0);
        }
        cost
    }

    /// All three store each change once, so what else they cost decides.
    fn recommend(
        &self,
        [common, single, selective]: &[Choice; 3],
        has_duplicates: bool,
    ) -> (Option<Design>, &'static str) {
        let is_tidier = |choice: &Choice| choice.cost.publications < common.cost.publications;
        match () {
            () if !has_duplicates => (None, "no table's changes are stored twice"),
            () if common.new_publications.is_empty() => {
                (None, "the duplicates are in publications that no design changes")
            }
            () if single.cost.tables_reloaded == selective.cost.tables_reloaded && is_tidier(single) => {
                (Some(Design::Single), "every subscriber takes every table, so one publication serves them all")
            }
            () if common.new_publications.len() > 1
                && is_tidier(selective)
                && self.has_memory_filegroup == Some(false) =>
            {
                (Some(Design::Selective), "it sends no unneeded row, with fewer publications than the common design")
            }
            () => (
                Some(Design::Common),
                "it sends no unneeded row, reloads only the shared tables, and needs no database snapshot",
            ),
        }
    }
}

/// Shapes sort by their table first, so those of one table are neighbours.
fn variants(tables: &[Copies]) -> Vec<Variant> {
    let of_one = tables.chunk_by(|a, b| (&a.shape.database, &a.shape.source) == (&b.shape.database, &b.shape.source));
    let variant = |shapes: &[Copies]| Variant {
        database: shapes[0].shape.database.clone(),
        table: shapes[0].shape.source.to_string(),
        publications: shapes.iter().flat_map(names).collect::<BTreeSet<_>>().into_iter().collect(),
        differ_in: shapes.iter().flat_map(|other| shapes[0].shape.differences(&other.shape)).collect(),
    };
    of_one.filter(|shapes| shapes.len() > 1).map(variant).collect()
}
