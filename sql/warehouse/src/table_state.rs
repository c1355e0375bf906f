//! What the ledger keeps about each table beside its rows: which commit last wrote it, and its columns' secrets.
//!
//! Every warehouse stores this as JSON under the state key `table <name>`. Add keys, but never rename or reuse one.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::arrow::datatypes::{Field, Schema};
use nybble_diagnostics::{Error, Result};
use nybble_tsql::{ENCRYPTION_KEY, SENSITIVE_KEY, same_name};
use serde::{Deserialize, Serialize};

use crate::{Commit, Publish, TableName};

pub const KEY_PREFIX: &str = "table ";
const FORMAT: u32 = 1;

/// Columns are named in lower case.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct TableState {
    version: u32,
    /// New with each commit that writes the table.
    written: String,
    /// A column stays here for as long as its table does, since the earlier rows keep their values.
    sensitive: BTreeSet<String>,
    encryption: BTreeMap<String, String>,
}

/// What is known of a warehouse's tables.
#[derive(Clone, Debug, Default)]
pub struct TableStates {
    default_schema: String,
    committed: BTreeMap<String, TableState>,
    /// A writer's changes, which enter the ledger with its next commit.
    pending: BTreeMap<String, TableState>,
    /// Changes whenever another program writes. `None` where that cannot be seen.
    other_writers: Option<String>,
}

impl TableStates {
    /// `state` are those that start with [`KEY_PREFIX`].
    pub fn new(default_schema: &str, state: BTreeMap<String, String>) -> Result<Self> {
        let parse = |(state_key, text): (String, String)| {
            let (name, state) = (&state_key[KEY_PREFIX.len()..], serde_json::from_str::<TableState>(&text)?);
            if state.version > FORMAT {
                return Err(Error::storage(format!("a newer nybble has written {name}")).with_help("upgrade nybble"));
            }
            Ok((name.to_owned(), state))
        };
        let committed = state.into_iter().map(parse).collect::<Result<_>>()?;
        Ok(Self { default_schema: default_schema.to_owned(), committed, ..Self::default() })
    }

    pub fn seeing_other_writers(self, last_write: String) -> Self {
        Self { other_writers: Some(last_write), ..self }
    }

    fn key(&self, table: &TableName) -> String {
        TableName::new(table.schema().filter(|schema| !same_name(schema, &self.default_schema)), table.table())
            .canonical()
    }

    fn get(&self, table: &TableName) -> Option<&TableState> {
        let key = self.key(table);
        self.pending.get(&key).or_else(|| self.committed.get(&key))
    }

    /// Text that changes with every commit to the table. There is none for a server's table or view that nybble has
    /// never written, as nothing says when that changes.
    pub fn version(&self, table: &TableName) -> Option<String> {
        let parts = [self.get(table).map(|state| state.written.as_str()), self.other_writers.as_deref()];
        parts.iter().any(Option::is_some).then(|| parts.into_iter().flatten().collect())
    }

    /// The name of the table's state, if it has one.
    pub fn state_key(&self, table: &TableName) -> Option<String> {
        self.get(table).map(|_| format!("{KEY_PREFIX}{}", self.key(table)))
    }

    /// A column's field, with what was published about its values.
    pub fn annotate(&self, table: &TableName, mut field: Field) -> Field {
        let Some(state) = self.get(table) else { return field };
        let name = field.name().to_lowercase();
        let sensitive = state.sensitive.contains(&name).then(|| (SENSITIVE_KEY.to_owned(), true.to_string()));
        let encryption = state.encryption.get(&name).map(|how| (ENCRYPTION_KEY.to_owned(), how.clone()));
        field.metadata_mut().extend(sensitive.into_iter().chain(encryption));
        field
    }

    /// The publish, also hiding the columns that were sensitive in an earlier one.
    pub fn protect(&self, mut publish: Publish) -> Publish {
        let earlier = self.get(&publish.to).into_iter().flat_map(|state| &state.sensitive);
        publish.sensitive.extend(earlier.cloned());
        publish
    }

    /// Whether some SQL may read a table that has a sensitive column. It errs towards yes.
    pub fn may_read_secrets(&self, sql: &str) -> bool {
        let sql = sql.to_lowercase();
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let words: BTreeSet<&str> = sql.split(|c| !is_word(c)).collect();
        let is_named =
            |name: &str| name.rsplit(|c| !is_word(c)).find(|it| !it.is_empty()).is_none_or(|it| words.contains(it));
        self.committed.iter().any(|(name, state)| !state.sensitive.is_empty() && is_named(name))
    }

    fn write(&mut self, key: String) -> &mut TableState {
        let state =
            self.pending.entry(key).or_insert_with_key(|key| self.committed.get(key).cloned().unwrap_or_default());
        (state.version, state.written) = (FORMAT, uuid::Uuid::new_v4().simple().to_string());
        state
    }

    /// Notes that the next commit writes a table, if it is one that has a version.
    pub fn touch(&mut self, table: &TableName) {
        if self.get(table).is_some() {
            self.write(self.key(table));
        }
    }

    /// Notes that the next commit may write any table.
    pub fn touch_all(&mut self) {
        for key in self.committed.keys().cloned().collect::<Vec<_>>() {
            self.write(key);
        }
    }

    /// Notes that the next commit writes rows with these columns.
    pub fn record_rows(&mut self, table: &TableName, columns: &Schema) {
        let state = self.write(self.key(table));
        for field in columns.fields() {
            let name = field.name().to_lowercase();
            if field.metadata().get(SENSITIVE_KEY).is_some_and(|value| value == "true") {
                state.sensitive.insert(name.clone());
            }
            match field.metadata().get(ENCRYPTION_KEY) {
                Some(how) => state.encryption.insert(name, how.clone()),
                None => state.encryption.remove(&name),
            };
        }
    }

    pub fn record_publish(&mut self, publish: &Publish) {
        self.record_rows(&publish.to, &publish.rows.schema());
        self.write(self.key(&publish.to)).sensitive.extend(publish.sensitive.iter().map(|name| name.to_lowercase()));
    }

    /// Adds the pending changes to a commit. Follow it with [`complete`](Self::complete).
    pub fn add_to(&self, commit: &mut Commit) -> Result<()> {
        for (name, state) in &self.pending {
            commit.state.insert(format!("{KEY_PREFIX}{name}"), serde_json::to_string(state)?);
        }
        Ok(())
    }

    /// Ends a transaction.
    pub fn complete(&mut self, is_committed: bool) {
        let pending = std::mem::take(&mut self.pending);
        if is_committed {
            self.committed.extend(pending);
        }
    }
}
