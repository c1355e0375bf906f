//! Files that reach a source's tables by another way: through another source, or under another spelling of their path.

use std::collections::{HashMap, HashSet};

use nybble_storage::paths::absolute;
use nybble_storage::stamp::inode;
use nybble_warehouse::{Ledger, LedgerEntry};

use super::choose::{Choice, Elsewhere, InboxFile, plain_name};
use super::plan::Plan;
use crate::config::Delivery;

/// Tells each new file of the source `at` where else it has been. `this_run` has the choices of the sources before it.
pub(crate) fn mark(plan: &Plan, at: usize, ledger: &Ledger, this_run: &[Vec<Choice>], files: &mut [InboxFile]) {
    let sources = &plan.pipeline.sources;
    let is_new = |file: &InboxFile| file.known.is_none() && file.bytes > 0 && file.mends.is_none() && !file.reload;
    if sources[at].delivery != Delivery::Incremental {
        return;
    }
    // A source that reads the same file by another layout gets other rows from it.
    let own_tables = plan.tables_of(at);
    let gives_same_rows = |tables: &[String], layout: &str| {
        tables.iter().any(|table| own_tables.contains(table))
            && sources[at].layouts.iter().any(|own| own.reads_like(layout))
    };

    let names: HashSet<String> =
        files.iter().filter(|file| is_new(file)).map(|file| last_part(&file.name).to_owned()).collect();
    let mut namesakes = HashMap::<&str, Vec<&LedgerEntry>>::new();
    for entry in ledger.files.iter().filter(|entry| entry.run.is_some() && names.contains(last_part(&entry.name))) {
        if gives_same_rows(&entry.tables, &entry.layout) {
            let entries = namesakes.entry(last_part(&entry.name)).or_default();
            // What came before a later file of its name is history, which choosing judges by itself.
            let is_same_line =
                |earlier: &LedgerEntry| earlier.source == entry.source || inode(&earlier.stamp) == inode(&entry.stamp);
            entries.retain(|earlier| earlier.name != entry.name || !is_same_line(earlier));
            entries.push(entry);
        }
    }
    let mut taken = HashMap::new();
    for (other, choices) in
        this_run.iter().enumerate().filter(|(other, _)| sources[*other].delivery == Delivery::Incremental)
    {
        let tables = plan.tables_of(other);
        if sources[other].layouts.iter().any(|layout| gives_same_rows(&tables, &layout.fingerprint)) {
            let loading = choices.iter().filter(|choice| choice.action.is_new());
            taken.extend(loading.map(|choice| (absolute(&choice.file.path), &sources[other].name)));
        }
    }

    for file in files.iter_mut().filter(|file| is_new(file)) {
        let entries = namesakes.get(last_part(&file.name)).into_iter().flatten();
        let copies: Vec<_> = entries.filter(|entry| entry.hash == file.hash && entry.superseded_by.is_none()).collect();
        let is_this_file = |entry: &LedgerEntry| !file.stamp.is_empty() && inode(&entry.stamp) == inode(&file.stamp);
        let itself = copies
            .iter()
            .find(|entry| is_this_file(entry) && (entry.source != sources[at].name || entry.stamp == file.stamp));
        let copy = copies.iter().find(|entry| entry.source != sources[at].name);
        file.elsewhere = match (taken.get(&absolute(&file.path)), itself, copy) {
            (Some(&source), ..) => Some(Elsewhere::ThisRun { source: source.clone() }),
            (_, Some(entry), _) => Some(Elsewhere::Itself { name: entry.name.clone() }),
            (.., Some(entry)) => Some(Elsewhere::Copy { name: entry.name.clone(), source: entry.source.clone() }),
            _ => None,
        };
    }
}

fn last_part(name: &str) -> &str {
    plain_name(name.rsplit('/').next().unwrap_or_default())
}
