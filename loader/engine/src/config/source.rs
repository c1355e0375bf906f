//! `[[source]]`: which files to load, how to read them, and what settles the doubtful cases.

use std::path::{Path, PathBuf};
use std::time::Duration;

use nybble_codecs::tabular::Column;
use nybble_codecs::{Input, ReadOptions, Spelling, TabularOptions};
use nybble_diagnostics::{Error, ErrorKind, Result};
use nybble_storage::Pattern;
use nybble_storage::{disk, files, paths};
use nybble_warehouse::MaxDelete;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use toml::Spanned;
use toml::de::DeTable;

use super::files::{Files, parse_pattern, parse_patterns};
use super::layout::{self, Layout, SourceTable};
use super::layouts::Layouts;
use super::sequence::{self, Kind, Order, Sequence};
use super::values::{self, Atomic, Forms, Names, OneOf, Unordered};
use super::{FileContext, Section, resolve};

pub const DEFAULT_REJECTS: &str = "rejects";

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Delivery {
    #[default]
    Incremental,
    Latest,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnResend {
    /// It holds further records
    New,
    /// It corrects the earlier file, whose appended rows are taken out
    Supersede,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Identity {
    /// Skip it
    Content,
    /// Load it
    Name,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Tolerance {
    Fail,
    Allow,
}

/// A file is ready once it meets all that is given here.
#[derive(Debug, Default)]
pub struct Ready {
    /// A name beside the file, in which `{name}` and `{stem}` stand for the file's.
    pub marker: Option<String>,
    pub manifest: Option<Pattern>,
    pub min_age: Option<Duration>,
    /// Files get their names only once they are whole.
    pub is_atomic: bool,
}

impl Ready {
    /// Whether the sender says when a file is whole, so that nothing need be guessed.
    pub(crate) fn is_signalled(&self) -> bool {
        self.is_atomic || self.marker.is_some() || self.manifest.is_some()
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadyKeys {
    marker: Option<String>,
    manifest: Option<String>,
    #[serde(default, deserialize_with = "values::duration")]
    #[schemars(with = "Option<values::Quantity>")]
    min_age: Option<Duration>,
    #[serde(skip)]
    is_atomic: bool,
}

fn ready_keys<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ReadyKeys, D::Error> {
    const EXPECTED: &str = "\"atomic\", or a table with `marker`, `manifest` or `min_age`";
    let of_word = |word: &str| match word.eq_ignore_ascii_case("atomic") {
        true => Ok(ReadyKeys { is_atomic: true, ..ReadyKeys::default() }),
        false => Err(format!("expected {EXPECTED}")),
    };
    deserializer.deserialize_any(Forms::<_, _> { expecting: EXPECTED, of_word, of_table: Some(Ok), of_list: None })
}

/// Bounds on the number of new files.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table with `min` or `max`")]
pub struct Expect {
    pub min: Option<u64>,
    pub max: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LayoutKeys {
    #[schemars(with = "Option<serde_json::Value>")]
    from: Option<toml::Value>,
    copybook: PathBuf,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SourceKeys {
    name: Option<String>,
    table: Option<String>,
    files: Names,
    copybook: Option<PathBuf>,
    #[serde(default)]
    layouts: Vec<LayoutKeys>,
    #[serde(default)]
    delivery: Delivery,
    #[serde(default)]
    #[schemars(with = "Option<OneOf<Kind, OneOf<Unordered, sequence::Keys>>>")]
    sequence: Order,
    on_resend: Option<OnResend>,
    identity: Option<Identity>,
    on_gap: Option<Tolerance>,
    on_late: Option<Tolerance>,
    #[serde(default, deserialize_with = "ready_keys")]
    #[schemars(with = "Option<OneOf<Atomic, ReadyKeys>>")]
    ready: ReadyKeys,
    #[serde(default)]
    expect: Expect,
    #[serde(default, deserialize_with = "values::max_delete")]
    #[schemars(with = "Option<values::Quantity>")]
    max_shrink: Option<MaxDelete>,
    archive: Option<PathBuf>,
    #[serde(default, deserialize_with = "values::duration")]
    #[schemars(with = "Option<values::Quantity>")]
    keep: Option<Duration>,
    rejects: Option<PathBuf>,
}

pub struct Source {
    /// In lower case.
    pub name: String,
    pub tables: Vec<SourceTable>,
    pub files: Files,
    pub options: ReadOptions,
    /// Oldest first, and never empty.
    pub layouts: Layouts,
    /// Without a copybook, the columns whose types `types` and `dates` give.
    pub declared: Vec<Column>,
    pub delivery: Delivery,
    pub sequence: Option<Sequence>,
    /// `sequence = "none"`.
    pub is_unordered: bool,
    pub on_resend: Option<OnResend>,
    pub identity: Option<Identity>,
    pub allow_gap: bool,
    pub allow_late: bool,
    pub ready: Ready,
    pub expect: Expect,
    pub max_shrink: Option<MaxDelete>,
    pub archive: Option<PathBuf>,
    /// How long its archived files and mended rejects stay.
    pub keep: Option<Duration>,
    /// The folder for rejected records.
    pub rejects: PathBuf,
}

impl Source {
    /// `defaults` has the keys for every source.
    pub(super) fn read<'a>(context: &FileContext, mut section: Section<'a>, defaults: &DeTable<'a>) -> Result<Self> {
        let span = section.span();
        add_defaults(section.get_mut(), defaults);
        let mut take = |keys: &[&str]| {
            Spanned::new(span.clone(), keys.iter().filter_map(|key| section.get_mut().remove_entry(*key)).collect())
        };
        let (reading, tabular) = (take(ReadOptions::KEYS), take(TabularOptions::KEYS));
        let document = context.document;
        let keys = document.keys(section, &[ReadOptions::KEYS, TabularOptions::KEYS].concat())?;
        let source =
            Self::resolve(keys, document.keys(reading, &[])?, &document.keys(tabular, &[])?, context.directory);
        // A copybook's errors show its own lines.
        source.map_err(|failure| match failure.kind().is_usage() {
            true => context.document.point(failure, span.start),
            false => failure,
        })
    }

    fn resolve(keys: SourceKeys, mut options: ReadOptions, tabular: &TabularOptions, directory: &Path) -> Result<Self> {
        let sequence = keys.sequence.sequence();
        if sequence.is_none() && keys.on_gap.is_some() {
            return Err(Error::usage("`on_gap` needs a `sequence`"));
        }
        if keys.max_shrink.is_some() && keys.delivery == Delivery::Incremental {
            return Err(Error::usage("`max_shrink` is for delivery = \"latest\" or \"all\""));
        }
        if keys.expect.max.is_some() && keys.expect.max < keys.expect.min {
            return Err(Error::usage("`expect` has a `max` below its `min`"));
        }
        keys.archive.as_deref().map_or(Ok(()), paths::check)?;
        keys.rejects.as_deref().map_or(Ok(()), disk::refuse_object).map_err(|error| error.about("`rejects`"))?;
        options.spelling = Spelling::Toml;
        options.copy_path.iter_mut().chain(&mut options.ddl).for_each(|path| *path = resolve(directory, &path));
        let always = keys.copybook.map(|copybook| LayoutKeys { from: None, copybook });
        let layouts = compile(always.into_iter().chain(keys.layouts), sequence, &options, directory)?;
        let layouts = if layouts.is_empty() { vec![Layout::tabular(&options, tabular)?] } else { layouts };
        refuse_tabular_options(&layouts[0], tabular)?;
        let files = Files::Matching(parse_patterns(directory, &keys.files.0)?);
        let source = Self::new(keys.table.as_deref(), files, layouts, options, &keys.sequence)?;
        let ReadyKeys { marker, manifest, min_age, is_atomic } = keys.ready;
        let is_suffix = |marker: &str| marker.starts_with('.') && !marker.contains(['{', '/']);
        Ok(Self {
            name: keys.name.map_or(source.name, |name| name.to_lowercase()),
            delivery: keys.delivery,
            on_resend: keys.on_resend,
            identity: keys.identity,
            allow_gap: keys.on_gap == Some(Tolerance::Allow),
            allow_late: keys.on_late == Some(Tolerance::Allow),
            ready: Ready {
                marker: marker.map(|marker| if is_suffix(&marker) { format!("{{name}}{marker}") } else { marker }),
                manifest: manifest.map(|text| parse_pattern(directory, &text)).transpose()?,
                min_age,
                is_atomic,
            },
            expect: keys.expect,
            max_shrink: keys.max_shrink,
            archive: keys.archive.map(|folder| resolve(directory, folder)),
            keep: keys.keep,
            rejects: resolve(directory, keys.rejects.unwrap_or(DEFAULT_REJECTS.into())),
            ..source
        })
    }

    /// The source that `load` stands for.
    pub fn of_inputs(
        table: &str,
        inputs: Vec<(PathBuf, Input)>,
        layout: Layout,
        options: ReadOptions,
        order: &Order,
    ) -> Result<Self> {
        Self::new(Some(table), Files::Named(inputs), vec![layout], options, order)
    }

    fn new(
        table: Option<&str>,
        files: Files,
        layouts: Vec<Layout>,
        options: ReadOptions,
        order: &Order,
    ) -> Result<Self> {
        let sequence = order.sequence().cloned();
        let tables = layout::tables(&layouts, table, sequence.as_ref())?;
        let first = tables.first().ok_or_else(|| Error::usage("none of the record types has a `table`"))?;
        if let Some(field) = sequence.as_ref().and_then(|sequence| sequence.field.as_ref()) {
            let has_field = |table: &nybble_codecs::Table| table.schema.column_with_name(field).is_some();
            let lacks_it = |layout: &&Layout| !layout.header_decoder.tables().iter().any(has_field);
            if let Some(layout) = layouts.iter().filter(|layout| layout.copybook.is_some()).find(lacks_it) {
                return Err(Error::usage(format!("sequence: {} has no column {field}", layout.name())));
            }
        }
        Ok(Self {
            name: first.name.clone(),
            tables,
            files,
            options,
            declared: layouts[0].decoder.tabular().map(|tabular| tabular.columns().to_vec()).unwrap_or_default(),
            layouts: layouts.into(),
            delivery: Delivery::default(),
            sequence,
            is_unordered: matches!(order, Order::None),
            on_resend: None,
            identity: None,
            allow_gap: false,
            allow_late: false,
            ready: Ready::default(),
            expect: Expect::default(),
            max_shrink: None,
            archive: None,
            keep: None,
            rejects: DEFAULT_REJECTS.into(),
        })
    }

    /// The layout of a file at this place in the sequence. A file with no place gets the oldest.
    pub(crate) fn layout_for(&self, sequence: Option<i64>) -> Option<&Layout> {
        match sequence {
            Some(_) => self.layouts.iter().rfind(|layout| layout.from <= sequence),
            None => self.layouts.first(),
        }
    }

    /// Gives a source without a copybook the columns that this run reads.
    pub(crate) fn set_columns(&mut self, columns: &[Column]) -> Result<()> {
        let layouts = Vec::from_iter(self.layouts[0].with_columns(columns));
        let table = values::bracketed("stage", &self.tables[0].name);
        self.tables = layout::tables(&layouts, Some(&table), self.sequence.as_ref())?;
        self.layouts = layouts.into();
        Ok(())
    }

    pub(crate) fn is_full_snapshot(&self) -> bool {
        self.delivery != Delivery::Incremental
    }
}

fn compile(
    listed: impl Iterator<Item = LayoutKeys>,
    sequence: Option<&Sequence>,
    options: &ReadOptions,
    directory: &Path,
) -> Result<Vec<Layout>> {
    let start = |from: toml::Value| {
        let sequence =
            sequence.ok_or_else(|| Error::usage("`layouts` chooses by sequence, so it needs a `sequence`"))?;
        let text = from.as_str().map_or_else(|| from.to_string(), str::to_owned);
        sequence.literal(&text).ok_or_else(|| Error::usage(format!("layouts: `{text}` is not in the sequence")))
    };
    let layout = |keys: LayoutKeys| {
        let path = resolve(directory, keys.copybook);
        paths::check(&path)?;
        if let Err(error) = files::status(&path) {
            // A store that does not answer is no mistake in the pipeline.
            let is_missing = !paths::is_object(&path) || error.kind() == std::io::ErrorKind::NotFound;
            let error = Error::reading(path.display(), &error);
            return Err(if is_missing { error.with_kind(ErrorKind::Usage) } else { error });
        }
        Layout::compile(keys.from.map(start).transpose()?, path, options)
    };
    let mut layouts = listed.map(layout).collect::<Result<Vec<_>>>()?;
    layouts.sort_by_key(|layout| layout.from);
    if let Some([a, b]) = layouts.windows(2).find(|pair| pair[0].from == pair[1].from) {
        let (a, b) = (a.name(), b.name());
        return Err(Error::usage(format!("the layouts {a} and {b} start at the same place"))
            .with_help("give each its own `from`"));
    }
    Ok(layouts)
}

pub fn refuse_tabular_options(layout: &Layout, tabular: &TabularOptions) -> Result<()> {
    if layout.copybook.is_none() || *tabular == TabularOptions::default() {
        return Ok(());
    }
    Err(Error::usage(format!("these keys are only for a file without a copybook: {}", TabularOptions::KEYS.join(", "))))
}

/// A source takes the defaults that it does not set, except those for the other kind of file.
fn add_defaults<'a>(section: &mut DeTable<'a>, defaults: &DeTable<'a>) {
    let names_copybook = |keys: &DeTable| keys.contains_key("copybook") || keys.contains_key("layouts");
    let has_copybook = names_copybook(section) || names_copybook(defaults);
    for (key, value) in defaults {
        let name = key.get_ref().as_ref();
        // A default encoding is the mainframe's.
        let is_shared = TabularOptions::READING_KEYS.contains(&name) && name != "encoding";
        let applies = match has_copybook {
            true => !TabularOptions::KEYS.contains(&name),
            false => is_shared || !ReadOptions::KEYS.contains(&name),
        };
        if applies && !section.contains_key(name) {
            section.insert(key.clone(), value.clone());
        }
    }
}
