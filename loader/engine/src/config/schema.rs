//! The JSON Schema of a pipeline file, from the types that parse it.
#![expect(dead_code, reason = "these types only put the sections together")]

use nybble_codecs::{ReadOptions, TabularOptions};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};

use super::check::CheckKeys;
use super::connection::ConnectionKeys;
use super::job::JobKeys;
use super::key::KeyKeys;
use super::replication::{SnapshotKeys, WaitKeys};
use super::source::SourceKeys;
use super::sql::StepKeys;
use super::{Keys, PublishKeys, replication};

/// A pipeline file of nybble's.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, title = "nybble pipeline")]
struct File {
    #[schemars(flatten)]
    keys: Keys,
    #[schemars(flatten)]
    replication_keys: replication::Keys,
    /// Keys for every source.
    defaults: Option<Defaults>,
    /// Which files to load, and how to read them.
    source: Option<Vec<Source>>,
    /// T-SQL that works on the staged rows.
    step: Option<Vec<StepKeys>>,
    /// Queries that must find no rows.
    check: Option<Vec<CheckKeys>>,
    /// Which stage table goes to which table of the warehouse.
    publish: Option<Vec<PublishKeys>>,
    /// Encryption keys.
    key: Option<Vec<KeyKeys>>,
    /// Other databases to read.
    connection: Option<Vec<ConnectionKeys>>,
    /// Queries that are kept as tables, and commands.
    job: Option<Vec<JobKeys>>,
    replication: Option<Replication>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Source {
    #[schemars(flatten)]
    keys: SourceKeys,
    #[schemars(flatten)]
    reading: ReadOptions,
    #[schemars(flatten)]
    tabular: TabularOptions,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, transform = require_nothing)]
struct Defaults {
    #[schemars(flatten)]
    source: Source,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Replication {
    #[schemars(flatten)]
    keys: replication::Keys,
    wait: Option<Vec<WaitKeys>>,
    snapshot: Option<Vec<SnapshotKeys>>,
}

fn require_nothing(schema: &mut Schema) {
    schema.remove("required");
}

/// In draft 7, which editors of TOML understand.
pub fn json_schema() -> serde_json::Value {
    // TOML has no null.
    let no_null_default = |schema: &mut Schema| {
        schema
            .as_object_mut()
            .into_iter()
            .for_each(|keys| keys.retain(|key, value| key != "default" || !value.is_null()));
    };
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(no_null_default));
    settings.into_generator().into_root_schema_for::<File>().to_value()
}
