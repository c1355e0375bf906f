//! The pipeline file: what a run loads, does and publishes.
//!
//! Each part exists twice: as keys, just as they are typed, and resolved, with paths joined, copybooks compiled
//! and SQL parsed. Work starts only from the second.

mod check;
pub(crate) mod columns;
mod connection;
mod decoder;
mod document;
mod files;
pub mod job;
mod key;
mod layout;
mod layouts;
mod lookup;
mod publish;
pub mod replication;
pub(crate) mod schedule;
mod schema;
pub mod scripts;
pub mod sequence;
mod source;
mod sql;
pub mod values;

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nybble_diagnostics::{Error, Result};
use nybble_server::Staging;
use nybble_staging::Keyring;
use nybble_storage::paths::resolve;
use nybble_warehouse::TableName;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub use self::check::Check;
pub(crate) use self::check::OnFail;
pub use self::connection::Connections;
pub(crate) use self::decoder::AnyDecoder;
use self::document::Document;
pub use self::files::Files;
pub use self::job::{Job, When, Work};
use self::key::KeyKeys;
pub(crate) use self::layout::OF_COLUMNS;
pub use self::layout::{Layout, SourceTable};
pub use self::lookup::Lookup;
pub use self::publish::{Duplicates, OnEmptied, Publish, PublishKeys};
pub use self::schedule::Schedule;
use self::schedule::Zone;
pub use self::schema::json_schema;
pub use self::scripts::ScriptOptions;
pub use self::source::{DEFAULT_REJECTS, Delivery, Identity, OnResend, Ready, Source, refuse_tabular_options};
pub use self::sql::{Phase, Sql, Step};

pub const DEFAULT_WAREHOUSE: &str = "warehouse";
const DEFAULT_KEEP_UNDO: Duration = Duration::from_hours(7 * 24);

#[derive(Default)]
pub struct Pipeline {
    /// How the history names its runs.
    pub command: String,
    pub path: PathBuf,
    /// What its paths are relative to.
    pub(crate) directory: PathBuf,
    pub memory_limit: Option<usize>,
    pub scripts: ScriptOptions,
    pub(crate) staging: Option<Staging>,
    pub replication: replication::Replication,
    pub sources: Vec<Source>,
    /// In the order in which they run.
    pub steps: Vec<Step>,
    pub checks: Vec<Check>,
    pub publishes: Vec<Publish>,
    pub connections: Connections,
    pub jobs: Vec<Job>,
    /// The command to run when a run fails.
    pub(crate) on_failure: Option<Vec<String>>,
    /// Of its file and its scripts.
    pub(crate) hash: Option<String>,
    keep_undo: Option<Duration>,
    max_parallel: Option<NonZeroU16>,
    warehouse: Option<String>,
    keys: Vec<KeyKeys>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Keys {
    warehouse: Option<String>,
    #[serde(default, deserialize_with = "values::size")]
    #[schemars(with = "Option<values::Quantity>")]
    memory_limit: Option<usize>,
    #[serde(default, deserialize_with = "values::duration")]
    #[schemars(with = "Option<values::Quantity>")]
    keep_undo: Option<Duration>,
    max_parallel: Option<NonZeroU16>,
    timezone: Option<Zone>,
    staging: Option<Staging>,
    #[schemars(with = "Option<String>")]
    collation: Option<Spanned<String>>,
    #[schemars(with = "Option<String>")]
    script_encoding: Option<Spanned<String>>,
    #[serde(default)]
    paths: std::collections::BTreeMap<String, PathBuf>,
    #[serde(default, deserialize_with = "values::command")]
    on_failure: Option<Vec<String>>,
}

const SECTIONS: [&str; 7] = ["source", "step", "check", "publish", "key", "connection", "job"];

/// The file being read, for the parts that resolve its sections.
struct FileContext<'a> {
    document: &'a Arc<Document>,
    directory: &'a Path,
    script_encoding: Option<&'static encoding_rs::Encoding>,
}

type Section<'a> = Spanned<DeTable<'a>>;

impl Pipeline {
    /// Reads and checks a pipeline file. Its paths are relative to it.
    pub fn from_path(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let document = Arc::new(Document::read(path)?);
        let directory = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new(".")).to_owned();
        let mut context = FileContext { document: &document, directory: &directory, script_encoding: None };
        let mut table = document.parse()?;
        let replication = replication::Replication::read(&context, table.get_mut())?;
        let [sources, steps, checks, publishes, keys, connections, jobs] =
            SECTIONS.map(|name| sections(&document, table.get_mut(), name));
        let defaults = defaults(&document, table.get_mut())?;
        let Keys {
            warehouse,
            memory_limit,
            keep_undo,
            max_parallel,
            timezone,
            staging,
            collation,
            script_encoding,
            paths,
            on_failure,
        } = document.keys(table, &[&SECTIONS[..], &replication::KEYS, &["defaults"]].concat())?;
        if on_failure.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::usage(format!("{}: `on_failure` names no program", document.name)));
        }
        let scripts = ScriptOptions::read(&document, &directory, [collation, script_encoding], paths)?;
        context.script_encoding = scripts.encoding;

        let mut pipeline = Self {
            scripts,
            command: format!("run {}", path.display()),
            memory_limit,
            staging,
            replication,
            warehouse,
            on_failure,
            ..Self::default()
        };
        for section in sources? {
            let (span, source) = (section.span(), Source::read(&context, section, &defaults)?);
            if pipeline.sources.iter().any(|other| other.name == source.name) {
                let failure = document.wrong(format!("two sources are named {}", source.name), &span);
                return Err(failure.with_help("give each its own `name`"));
            }
            let is_shared = |table: &&SourceTable| {
                let unlike =
                    pipeline.sources.iter().filter(|other| other.is_full_snapshot() != source.is_full_snapshot());
                unlike.flat_map(|other| &other.tables).any(|other| other.name == table.name)
            };
            if let Some(table) = source.tables.iter().find(is_shared) {
                let message = format!("stage.{} would hold both new files and a full snapshot", table.name);
                return Err(document
                    .wrong(message, &span)
                    .with_help("give the sources one `delivery`, or a table each"));
            }
            pipeline.sources.push(source);
        }
        for (section, number) in steps?.into_iter().zip(1..) {
            pipeline.steps.push(Step::read(&context, section, number)?);
        }
        pipeline.steps.sort_by_key(|step| step.phase);
        for (section, number) in checks?.into_iter().zip(1..) {
            pipeline.checks.push(Check::read(&context, section, number)?);
        }
        let local = pipeline.steps.iter().filter(|step| step.phase != Phase::Warehouse).map(|step| &step.sql);
        let are_checks_local = pipeline.warehouse_steps().next().is_none();
        let checks = pipeline.checks.iter().filter(|check| are_checks_local || check.is_final).map(|check| &check.sql);
        for sql in local.chain(checks) {
            sql.script()?;
        }
        for section in publishes? {
            let (span, publish) = (section.span(), Publish::read(&context, section)?);
            if pipeline.publishes.iter().any(|other| other.to == publish.to) {
                let failure = document.wrong(format!("{} is published twice", publish.to), &span);
                return Err(failure.with_help("a table has one writer: bring the rows together in a step"));
            }
            pipeline.publishes.push(publish);
        }
        pipeline.keys = keys?.into_iter().map(|section| document.keys(section, &[])).collect::<Result<_>>()?;
        for section in connections? {
            pipeline.connections.add(&context, section)?;
        }
        for section in jobs? {
            pipeline.jobs.push(Job::read(&context, section, &pipeline.connections, timezone.as_ref())?);
        }
        let is_connection = |schema: &str| pipeline.connections.location(schema).is_some();
        if let Some(publish) = pipeline.publishes.iter().find(|publish| publish.to.schema().is_some_and(is_connection))
        {
            let message = format!("{} cannot be published to: a connection is only read", publish.to);
            return Err(publish.blame(Error::usage(message)));
        }
        if pipeline.sources.is_empty()
            && pipeline.publishes.is_empty()
            && pipeline.steps.is_empty()
            && pipeline.keys.is_empty()
            && !pipeline.has_script_options()
            && !pipeline.has_jobs_or_connections()
            && pipeline.replication.is_unset()
        {
            return Err(Error::usage(format!("{} has no [[source]] and no [[publish]]", document.name)));
        }
        let mut hasher = blake3::Hasher::new();
        for text in [&document.text].into_iter().chain(pipeline.all_sql().map(|sql| &sql.text)) {
            hasher.update(text.as_bytes());
        }
        let hash = Some(hasher.finalize().to_hex().to_string());
        Ok(Self { path: path.to_owned(), directory, max_parallel, hash, keep_undo, ..pipeline })
    }

    /// How long a server keeps what a run has replaced.
    pub(crate) fn keep_undo(&self) -> Duration {
        self.keep_undo.unwrap_or(DEFAULT_KEEP_UNDO)
    }

    fn has_script_options(&self) -> bool {
        self.scripts.collation.is_some() || self.scripts.encoding.is_some() || !self.scripts.paths.is_empty()
    }

    pub fn has_jobs_or_connections(&self) -> bool {
        !(self.jobs.is_empty() && self.connections.all.is_empty())
    }

    /// How many jobs may run at once.
    pub fn max_parallel(&self) -> usize {
        self.max_parallel.map_or(1, |most| most.get().into())
    }

    /// The pipeline that `load` stands for.
    pub fn of_one(source: Source, publish: Publish) -> Self {
        let (command, directory) = (format!("load {}", publish.to), ".".into());
        Self { command, directory, sources: vec![source], publishes: vec![publish], ..Self::default() }
    }

    /// That of the steps and the checks.
    pub fn all_sql(&self) -> impl Iterator<Item = &Sql> {
        self.steps.iter().map(|step| &step.sql).chain(self.checks.iter().map(|check| &check.sql))
    }

    /// The checks that run before the publishes, or the final ones.
    pub(crate) fn checks(&self, are_final: bool) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(move |check| check.is_final == are_final)
    }

    pub(crate) fn warehouse_steps(&self) -> impl Iterator<Item = &Sql> {
        self.steps.iter().filter(|step| step.phase == Phase::Warehouse).map(|step| &step.sql)
    }

    /// The warehouse that `--warehouse` names, or else the file does.
    pub fn warehouse(&self, flag: Option<&str>) -> Result<String> {
        let own = self.warehouse.as_deref().unwrap_or(DEFAULT_WAREHOUSE);
        nybble_drivers::check_location(flag.unwrap_or(own))?;
        if flag.is_some() || own.is_empty() || !nybble_drivers::is_folder(own) {
            return Ok(flag.unwrap_or(own).to_owned());
        }
        let mut folder = resolve(&self.directory, own);
        // The pipeline's own folder may have a name that looks like an address.
        if folder.to_str().is_some_and(|path| !nybble_drivers::is_folder(path)) {
            folder = Path::new(".").join(folder);
        }
        let folder = folder.into_os_string();
        folder.into_string().map_err(|path| Error::usage(format!("the path {} is not UTF-8", path.display())))
    }

    /// Spells the warehouse's own name for its default schema as `dbo`, so that the ledger knows each table by one name.
    pub(crate) fn use_default_schema(&mut self, name: &str) {
        for Publish { to, lookups, .. } in &mut self.publishes {
            for table in lookups.iter_mut().map(|lookup| &mut lookup.dimension).chain([to]) {
                *table = TableName::new(table.schema().filter(|it| !it.eq_ignore_ascii_case(name)), table.table());
            }
        }
    }

    pub(crate) fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    pub fn keyring(&self) -> Result<Keyring> {
        key::keyring(&self.keys, &self.directory)
    }
}

/// Takes `[defaults]` out of the file's table.
fn defaults<'a>(document: &Document, table: &mut DeTable<'a>) -> Result<DeTable<'a>> {
    let Some(value) = table.remove("defaults") else { return Ok(DeTable::new()) };
    match (value.span(), value.into_inner()) {
        (_, DeValue::Table(keys)) => Ok(keys),
        (span, _) => Err(document.wrong("write the keys for every source under [defaults], in single brackets", &span)),
    }
}

/// Takes the `[[name]]` sections out of the file's table.
fn sections<'a>(document: &Document, table: &mut DeTable<'a>, name: &str) -> Result<Vec<Section<'a>>> {
    let Some(value) = table.remove(name.rsplit('.').next().unwrap_or(name)) else { return Ok(Vec::new()) };
    let span = value.span();
    let wrong = || document.wrong(format!("write each {name} under [[{name}]], in double brackets"), &span);
    let DeValue::Array(items) = value.into_inner() else { return Err(wrong()) };
    let section = |item: Spanned<DeValue<'a>>| match (item.span(), item.into_inner()) {
        (span, DeValue::Table(keys)) => Ok(Spanned::new(span, keys)),
        _ => Err(wrong()),
    };
    items.into_iter().map(section).collect()
}
