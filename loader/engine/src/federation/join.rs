//! A join within one connection, inside a larger query, as a table of its own.

use std::collections::{BTreeMap, BTreeSet};

use nybble_tsql::ast::TableExpr;
use nybble_tsql::lone::LoneSelect;
use nybble_tsql::{Span, quote_name};

use super::outline::{Outline, TableUse};
use super::{Connection, SourceTable, distinct};

/// With its digest, a name still fits PostgreSQL's 63 bytes.
const LONGEST_STEM: usize = 52;

pub struct Join {
    /// The same for the same join and columns, whichever query it is in.
    pub name: String,
    pub tables: Vec<SourceTable>,
    pub query: String,
}

/// Tables of one connection that are joined to each other before anything else.
pub struct Local<'a> {
    pub span: Span,
    pub tables: Vec<SourceTable>,
    uses: Vec<TableUse<'a>>,
    owner: Span,
}

pub fn holds(outer: Span, inner: Span) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// The tables of a join that has only tables, and a condition on each: without one, the stored rows would multiply.
fn leaves(from: &TableExpr) -> Option<Vec<TableUse<'_>>> {
    match from {
        TableExpr::Table { name, alias } => Some(vec![TableUse { name, alias: alias.as_ref() }]),
        TableExpr::Join { left, right, on: Some(_), .. } => Some([leaves(left)?, leaves(right)?].concat()),
        _ => None,
    }
}

impl<'a> Local<'a> {
    /// The largest such joins.
    pub fn all(outline: &Outline<'a>, connections: &[Connection]) -> Vec<Self> {
        let mut found = Vec::<Self>::new();
        for local in outline.joins.iter().filter_map(|&(join, owner)| Self::of(join, owner, connections)) {
            if !found.iter().any(|larger| holds(larger.span, local.span)) {
                found.push(local);
            }
        }
        found
    }

    fn of(join: &'a TableExpr, owner: Span, connections: &[Connection]) -> Option<Self> {
        let (TableExpr::Join { on: Some(on), .. }, uses) = (join, leaves(join)?) else { return None };
        let tables: Vec<_> = uses.iter().map(|it| SourceTable::named(it.name, connections)).collect::<Option<_>>()?;
        let is_theirs = |connection: &Connection| tables.iter().all(|table| table.connection == connection.name);
        connections.iter().find(|connection| !connection.spare && is_theirs(connection))?;
        Some(Self { span: uses[0].name.span.to(on.span), tables: distinct(tables), uses, owner })
    }

    /// The columns that the rest of the query wants, by label and then name in lower case, each as it is written.
    /// Only the server knows them if there is a `*` or a column with no qualifier.
    fn wanted(&self, outline: &Outline) -> Option<BTreeMap<String, BTreeMap<String, String>>> {
        let labels: Vec<_> = self.uses.iter().map(|table| table.label().folded()).collect();
        let is_shared = |label: &String| outline.labels.iter().filter(|other| *other == label).count() > 1;
        if labels.iter().any(is_shared) || outline.outside_values.iter().any(|value| holds(self.span, *value)) {
            return None;
        }
        let mut wanted = BTreeMap::<_, BTreeMap<_, _>>::new();
        for column in outline.columns.iter().filter(|column| holds(self.owner, column.span)) {
            let label = column.qualifier.last()?.folded();
            match (labels.contains(&label), holds(self.span, column.span)) {
                (true, false) if column.qualifier.len() == 1 => {
                    let name = column.name?;
                    wanted.entry(label).or_default().entry(name.folded()).or_insert_with(|| name.value.clone());
                }
                (true, true) | (false, false) => {}
                _ => return None,
            }
        }
        Some(wanted)
    }

    /// The join as a job, and what stands in its place in `script`: its table, seen through the old labels.
    pub fn stored(&self, script: &str, outline: &Outline) -> Option<(Join, String)> {
        let wanted = self.wanted(outline)?;
        let pairs = || wanted.iter().flat_map(|(label, names)| names.keys().map(move |name| (label, name)));
        let stored = |label: &str, name: &str| quote_name(&format!("{label}_{name}"));
        if pairs().map(|(label, name)| stored(label, name)).collect::<BTreeSet<_>>().len() < pairs().count() {
            return None;
        }
        let items = pairs()
            .map(|(label, name)| format!("{}.{} AS {}", quote_name(label), quote_name(name), stored(label, name)));
        let items = if wanted.is_empty() { "1 AS one".to_owned() } else { items.collect::<Vec<_>>().join(", ") };
        let query = format!("SELECT {items} FROM {}", &script[self.span.start..self.span.end]);
        // A join that starts or ends inside brackets does not parse by itself.
        let digest = blake3::hash(LoneSelect::parse(&query).ok()?.normalized().as_bytes()).to_hex();
        let parts = [&self.tables[0].connection].into_iter().chain(self.tables.iter().map(|source| &source.table));
        let stem = parts.map(|part| part.to_lowercase()).collect::<Vec<_>>().join("__");
        let name = format!("{}__{}", &stem[..stem.floor_char_boundary(LONGEST_STEM)], &digest[..8]);

        let table = quote_name(&name);
        let view = |(label, names): (&String, &BTreeMap<String, String>)| {
            let item = |(name, written): (&String, &String)| {
                format!("{table}.{} AS {}", stored(label, name), quote_name(written))
            };
            let written = self.uses.iter().map(TableUse::label).find(|own| own.folded() == *label);
            let items = names.iter().map(item).collect::<Vec<_>>().join(", ");
            format!(" CROSS APPLY (SELECT {items}) AS {}", quote_name(written.map_or(label, |own| &own.value)))
        };
        let replacement = format!("(dbo.{table}{})", wanted.iter().map(view).collect::<String>());
        Some((Join { name, tables: self.tables.clone(), query }, replacement))
    }
}
