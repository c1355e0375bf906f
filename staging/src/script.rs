//! A parsed script.

use std::sync::Arc;

use nybble_diagnostics::{Error, Result};
use nybble_tsql::ast::{Statement, TableName};

/// T-SQL that has been parsed. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Script {
    pub(crate) text: Arc<str>,
    pub(crate) batches: Arc<[Vec<Statement>]>,
}

impl Script {
    /// Fails on the first thing that is not T-SQL, or not supported.
    pub fn parse(text: &str) -> Result<Self> {
        let batches = nybble_tsql::parse(text).map_err(|error| Error::from(error).located_in(text))?;
        Ok(Self { text: text.into(), batches: batches.into() })
    }

    /// Whether the text has `@name` anywhere. A variable that no script mentions has probably been misspelled.
    pub fn mentions_variable(&self, name: &str) -> bool {
        let (text, wanted) = (self.text.to_lowercase(), variable_key(name));
        let goes_on = |c: char| c.is_alphanumeric() || c == '_';
        text.match_indices(&wanted).any(|(at, _)| !text[at + wanted.len()..].starts_with(goes_on))
    }
}

/// How a variable that is passed in, with or without its `@`, is looked up.
pub(crate) fn variable_key(name: &str) -> String {
    format!("@{}", name.trim_start_matches('@').to_lowercase())
}

pub(crate) fn table_name(text: &str) -> Result<TableName> {
    nybble_tsql::parse_table_name(text).map_err(|error| Error::script(format!("{text} is not a table's name: {error}")))
}
