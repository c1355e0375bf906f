//! Rewriting a query to read copies and stored joins in place of its sources.

use nybble_tsql::{Span, SyntaxError, quote_name};
use nybble_warehouse::TableName;

use super::join::{Join, Local, holds};
use super::outline::{Outline, TableUse};
use super::{Connection, Reads, SourceTable, distinct, in_warehouse};

/// What a job's query is made of.
pub struct Split {
    pub copies: Vec<SourceTable>,
    pub joins: Vec<Join>,
    /// What `query` still reads at its source: all of it is in one connection, or its join cannot be stored apart.
    pub live: Vec<SourceTable>,
    /// It names the warehouse tables of the copies and joins.
    pub query: String,
}

type Edit = (Span, String);

fn edited(script: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(span, _)| span.start);
    edits.dedup_by_key(|(span, _)| span.start);
    let mut text = script.to_owned();
    edits.iter().rev().for_each(|(span, new)| text.replace_range(span.start..span.end, new));
    text
}

fn to_copy(outline: &Outline, table: TableUse, source: &SourceTable) -> Vec<Edit> {
    to_table(outline, table, "dbo.", &quote_name(&source.copy_name()))
}

/// The edits that put another table in a table's place, under the name that the script knows it by.
fn to_table(outline: &Outline, table: TableUse, qualifier: &str, other: &str) -> Vec<Edit> {
    if table.alias.is_some() {
        return vec![(table.name.span, format!("{qualifier}{other}"))];
    }
    let (name, written) = (table.name.table.folded(), table.name.to_string().to_lowercase());
    let is_namesake =
        |other: &TableUse| other.label().folded() == name && other.name.to_string().to_lowercase() != written;
    let is_used = outline.columns.iter().any(|column| matches!(column.qualifier, [only] if only.folded() == name));
    // Tables of one name may share a FROM only while their schemas tell them apart.
    let label = if !is_used && outline.tables.iter().any(is_namesake) {
        other.to_owned()
    } else {
        quote_name(&table.name.table.value)
    };
    let in_full = outline.columns.iter().filter_map(|column| match column.qualifier {
        [first, .., last]
            if column.qualifier.iter().map(|part| part.folded()).collect::<Vec<_>>().join(".") == written =>
        {
            Some((first.span.to(last.span), label.clone()))
        }
        _ => None,
    });
    in_full.chain([(table.name.span, format!("{qualifier}{other} AS {label}"))]).collect()
}

fn source_uses<'a>(outline: &Outline<'a>, connections: &[Connection]) -> Vec<(TableUse<'a>, SourceTable)> {
    outline.tables.iter().filter_map(|table| Some((*table, SourceTable::named(table.name, connections)?))).collect()
}

/// The script with each source table that is `stored` replaced by its copy.
pub fn redirect(
    script: &str,
    connections: &[Connection],
    stored: impl Fn(&SourceTable) -> bool,
) -> Result<String, SyntaxError> {
    let batches = nybble_tsql::parse(script)?;
    let outline = Outline::of(&batches);
    let uses = source_uses(&outline, connections).into_iter().filter(|(_, source)| stored(source));
    Ok(edited(script, uses.flat_map(|(table, source)| to_copy(&outline, table, &source)).collect()))
}

/// The script with each of the warehouse's tables for which `temporary` names a temporary table replaced by that.
pub fn substitute(
    script: &str,
    connections: &[Connection],
    temporary: impl Fn(&TableName) -> Option<String>,
) -> Result<String, SyntaxError> {
    let batches = nybble_tsql::parse(script)?;
    let outline = Outline::of(&batches);
    let edits =
        |table: &TableUse| Some(to_table(&outline, *table, "", &temporary(&in_warehouse(table.name, connections)?)?));
    Ok(edited(script, outline.tables.iter().filter_map(edits).flatten().collect()))
}

pub fn split(query: &str, connections: &[Connection]) -> Result<Split, SyntaxError> {
    let batches = nybble_tsql::parse(query)?;
    let outline = Outline::of(&batches);
    let (Reads { sources, warehouse }, uses) = (Reads::of(&outline, connections), source_uses(&outline, connections));
    let does_it_all = |connection: &Connection| {
        (!connection.spare || uses.len() == 1) && sources.iter().all(|source| source.connection == connection.name)
    };
    if warehouse.is_empty() && connections.iter().any(does_it_all) {
        return Ok(Split { copies: Vec::new(), joins: Vec::new(), live: sources, query: query.to_owned() });
    }
    let (locals, mut joins, mut live, mut edits) =
        (Local::all(&outline, connections), Vec::new(), Vec::new(), Vec::new());
    for local in &locals {
        match local.stored(query, &outline) {
            Some((join, replacement)) => {
                joins.push(join);
                edits.push((local.span, replacement));
            }
            None => live.extend_from_slice(&local.tables),
        }
    }
    let mut copies = Vec::new();
    for (table, source) in
        uses.into_iter().filter(|(it, _)| !locals.iter().any(|local| holds(local.span, it.name.span)))
    {
        let is_apart = |(span, _): &Edit| !locals.iter().any(|local| holds(local.span, *span));
        edits.extend(to_copy(&outline, table, &source).into_iter().filter(is_apart));
        copies.push(source);
    }
    Ok(Split { copies: distinct(copies), joins, live: distinct(live), query: edited(query, edits) })
}
