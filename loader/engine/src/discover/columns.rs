//! The columns of the sources that have no copybook.
//!
//! Planning needs the columns, and choosing files needs the plan. So the columns are first settled from the files that
//! look new, and again if the run then chooses others.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use nybble_codecs::tabular::{Column, Survey, column_name};
use nybble_diagnostics::{Error, Result};
use nybble_storage::paths::absolute;
use nybble_warehouse::{Ledger, LedgerEntry, Warehouse};

use super::choose::InboxFile;
use super::{Selection, listing, rejects};
use crate::config::{OF_COLUMNS, Pipeline, Source, columns};
use crate::state::StateKey;
use crate::{Context, RunOptions, stored_table};

/// What the columns were settled from.
#[derive(Default)]
pub(crate) struct Settled {
    /// For each source without a copybook, its place and its files.
    files: Vec<(usize, Vec<InboxFile>)>,
    /// Why those files cannot load.
    pub(crate) objection: Option<Error>,
    /// Why a source has no columns at all, so that nothing can be planned.
    pub(crate) lack: Option<Error>,
}

impl Settled {
    /// Takes the files that the run has chosen, and says whether they are others.
    pub(crate) fn follow(&mut self, selection: &Selection) -> bool {
        let versions =
            |files: &[InboxFile]| files.iter().map(|it| (it.path.clone(), it.stamp.clone())).sorted().collect_vec();
        let mut has_changed = false;
        for (at, files) in &mut self.files {
            let chosen = selection.staged(*at).map(|choice| choice.file.clone()).collect_vec();
            has_changed |= versions(files) != versions(&chosen);
            *files = chosen;
        }
        has_changed
    }
}

/// Gives each such source its columns: for the files that `earlier` has followed, or else for those that look new.
pub(crate) async fn settle(
    pipeline: &mut Pipeline,
    warehouse: &dyn Warehouse,
    earlier: Option<Settled>,
    options: &RunOptions,
    context: &Context,
) -> Result<Settled> {
    let places = pipeline.sources.iter().positions(|source| source.layouts[0].copybook.is_none()).collect_vec();
    let mut settled = Settled { files: earlier.map(|earlier| earlier.files).unwrap_or_default(), ..Settled::default() };
    if places.is_empty() {
        return Ok(settled);
    }
    let (ledger, _progress) = (warehouse.ledger().await?, context.begin("finding columns"));
    for (place, at) in places.into_iter().enumerate() {
        let source = &pipeline.sources[at];
        let past = past_of(pipeline, source, &ledger);
        if settled.files.len() == place {
            settled.files.push((at, unknown_files(source, &past)?));
        }
        let known = Known {
            remembered: remembered(&past, &ledger),
            of_table: of_table(pipeline, source, warehouse).await?,
            has_steps: !pipeline.steps.is_empty(),
        };
        let (columns, objection) = known.columns(source, &settled.files[place].1, options, context);
        context.check()?;
        if columns.is_empty() {
            let nothing = || {
                Error::refused(format!(
                    "the columns of {} are unknown, as it has had no file with a header",
                    source.name
                ))
                .with_help("give it its first file, list its columns in `types`, or give it a `copybook`")
            };
            settled.lack.get_or_insert(objection.clone().unwrap_or_else(nothing));
        }
        settled.objection = settled.objection.or(objection);
        pipeline.sources[at].set_columns(&columns)?;
    }
    Ok(settled)
}

/// As [`settle`], for a command that loads nothing.
pub(crate) async fn assume(
    pipeline: &mut Pipeline,
    warehouse: &dyn Warehouse,
    options: &RunOptions,
    context: &Context,
) -> Result<()> {
    settle(pipeline, warehouse, None, options, context).await?.lack.map_or(Ok(()), Err)
}

/// Without a plan, which says just what tables a source feeds, any of the pipeline's will do.
fn past_of<'l>(pipeline: &Pipeline, source: &Source, ledger: &'l Ledger) -> Vec<&'l LedgerEntry> {
    let path = absolute(&pipeline.path).display().to_string();
    let targets = pipeline.publishes.iter().map(|publish| publish.to.canonical()).collect_vec();
    let is_own = |table: &String| targets.contains(table) || (!pipeline.steps.is_empty() && table.ends_with(&path));
    let is_of_pipeline = |entry: &LedgerEntry| entry.tables.is_empty() || entry.tables.iter().any(is_own);
    ledger.files.iter().filter(|entry| entry.source == source.name && is_of_pipeline(entry)).collect()
}

fn unknown_files(source: &Source, past: &[&LedgerEntry]) -> Result<Vec<InboxFile>> {
    let known: HashSet<_> = past.iter().map(|entry| (&*entry.name, &*entry.stamp)).collect();
    let mut files = listing::list(source, |_| false)?.files;
    files.retain(|file| !known.contains(&(&*file.name, &*file.stamp)));
    files.iter_mut().for_each(|file| file.mends = rejects::origin(&file.name, past).map(|entry| entry.id));
    files.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(files)
}

/// The columns that the source's last file was read into.
fn remembered(past: &[&LedgerEntry], ledger: &Ledger) -> Vec<(String, Option<Column>)> {
    let last = past.iter().rfind(|entry| entry.run.is_some() && entry.layout.starts_with(OF_COLUMNS));
    let stored = last.and_then(|entry| StateKey::Layout(&entry.layout).value_in(&ledger.state));
    let fields: Vec<(String, String)> = stored.and_then(|fields| serde_json::from_str(fields).ok()).unwrap_or_default();
    fields.iter().map(|field| (column_name(&field.0), columns::described(field))).collect()
}

/// The columns of the tables that the source's own is published to.
async fn of_table(pipeline: &Pipeline, source: &Source, warehouse: &dyn Warehouse) -> Result<Vec<Column>> {
    let is_own =
        |from: &str| nybble_tsql::parse_table_name(from).is_ok_and(|name| name.table.folded() == source.tables[0].name);
    let mut all = Vec::new();
    for publish in pipeline.publishes.iter().filter(|publish| is_own(&publish.from)) {
        let stored = stored_table::read(
            (warehouse.catalog(None).await?.as_ref(), warehouse.default_schema()),
            &publish.to,
            |_| true,
            false,
        )
        .await?;
        all.extend(stored.iter().flat_map(|it| it.fields.iter()).filter_map(|field| columns::of_table(field)));
    }
    // Bytes there may be text that a step has encrypted.
    all.retain(|column| pipeline.steps.is_empty() || !column.data_type.is_binary());
    Ok(all)
}

/// What is known of a source's columns before its new files are read.
struct Known {
    remembered: Vec<(String, Option<Column>)>,
    of_table: Vec<Column>,
    has_steps: bool,
}

impl Known {
    fn column(&self, source: &Source, name: &str) -> Option<Column> {
        let named = |columns: &[Column]| columns.iter().find(|column| column_name(&column.name) == name).cloned();
        let remembered = self.remembered.iter().find(|(own, _)| own == name).and_then(|(_, column)| column.clone());
        let of_table = named(&self.of_table);
        let spelled = of_table.as_ref().or(remembered.as_ref()).map(|column| column.name.clone());
        let mut column = match (named(&source.declared), remembered, of_table) {
            (Some(declared), ..) => declared,
            // A step may have given the table another type than the files have.
            (_, Some(remembered), Some(of_table)) if self.has_steps || remembered.data_type == of_table.data_type => {
                remembered
            }
            (_, remembered, of_table) => of_table.or(remembered)?,
        };
        column.name = spelled.unwrap_or(column.name);
        Some(column)
    }

    /// The columns for these files, and why they cannot load if they cannot.
    fn columns(
        &self,
        source: &Source,
        files: &[InboxFile],
        options: &RunOptions,
        context: &Context,
    ) -> (Vec<Column>, Option<Error>) {
        let layout = &source.layouts[0];
        let mut names = self.remembered.iter().map(|(name, _)| name.clone()).collect_vec();
        // One that is gone stays, as a rebuild needs it for the earlier files.
        let gone = self.remembered.iter().filter(|(_, column)| column.as_ref().is_some_and(|it| it.is_optional));
        let mut optional = gone.map(|(name, _)| name.clone()).collect_vec();
        let (mut surveys, mut objection) = (Vec::<Arc<Survey>>::new(), None);
        for file in files {
            let decoder = if file.mends.is_some() { &layout.rejects_decoder } else { &layout.decoder };
            let Some(tabular) = decoder.tabular() else { continue };
            match file.input().and_then(|input| tabular.survey(&input, &context.stop)) {
                Ok(survey) => {
                    if file.known.is_none() && file.mends.is_none() && !survey.omits_nulls() {
                        let is_lacking =
                            |name: &&String| is_wanted(source, name) && survey.names().all(|own| own != *name);
                        let lacking = names.iter().filter(is_lacking).filter(|name| !optional.contains(name)).cloned();
                        let lacking = lacking.collect_vec();
                        match lacking.first().filter(|_| !options.accept_layout) {
                            Some(name) => objection = objection.or(Some(lack(source, file, name, &survey, &names))),
                            None => optional.extend(lacking),
                        }
                    }
                    names = names.into_iter().chain(survey.names().map(str::to_owned)).unique().collect();
                    surveys.push(survey);
                }
                Err(error) => objection = objection.or(Some(error)),
            }
        }
        names.retain(|name| is_wanted(source, name));
        if names.is_empty() || surveys.iter().all(|survey| survey.omits_nulls()) {
            names =
                names.into_iter().chain(source.declared.iter().map(|column| column.name.clone())).unique().collect();
        } else {
            objection = unknown_name(source, &names).or(objection);
        }
        let column = |name: &String| {
            let known = self.column(source, name).map(|known| known.widened(&surveys));
            let mut column = known.unwrap_or_else(|| Column::inferred(name, &surveys));
            column.is_optional = optional.contains(name);
            column
        };
        (names.iter().map(column).collect(), objection)
    }
}

/// Whether `columns` and `rename` leave a column of this name.
fn is_wanted(source: &Source, name: &str) -> bool {
    let (columns, rename) = (&source.options.columns, &source.options.rename);
    let is_renamed = rename.iter().any(|(old, new)| column_name(old) == name && column_name(new) != name);
    let is_listed = columns.iter().chain(rename.values()).any(|wanted| column_name(wanted) == name);
    !is_renamed && (columns.is_empty() || is_listed)
}

/// A heading that has been changed would leave its column null.
fn lack(source: &Source, file: &InboxFile, lacking: &str, survey: &Survey, names: &[String]) -> Error {
    let new = survey.names().find(|own| names.iter().all(|name| name != own)).unwrap_or("NEW");
    let message = format!("{} lacks the column {lacking}, which earlier files of {} have", file.name, source.name);
    Error::refused(message).with_help(format!(
        "if its heading has changed, set `rename` (--rename {new}={lacking}); if it is gone, run once with --accept-layout"
    ))
}

/// A key that names no column has been mistyped, which for `sensitive` would show values.
fn unknown_name(source: &Source, names: &[String]) -> Option<Error> {
    let options = &source.options;
    let is_renamed = |name: &&String| options.rename.keys().any(|old| column_name(old) == column_name(name));
    let declared = source.declared.iter().map(|it| &it.name);
    let named = declared.chain(&options.sensitive).chain(options.rename.values());
    let mut named = named.chain(options.columns.iter().filter(|name| !is_renamed(name))).map(|name| column_name(name));
    let unknown = named.find(|name| !names.contains(name))?;
    let error = Error::usage(format!("the files of {} have no column {unknown}", source.name));
    Some(error.with_help(format!("they have {}", names.iter().take(40).join(", "))))
}
