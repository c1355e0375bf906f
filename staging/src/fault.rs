//! Values that broke a rule, and the errors that show or hide them.

use std::fmt;

use datafusion::arrow::error::ArrowError;
use nybble_diagnostics::{Error, ErrorKind};

/// A value that broke a rule. The value is kept apart from the words, so that a sensitive one can be left out.
#[derive(Debug)]
pub(crate) struct Fault {
    kind: ErrorKind,
    problem: String,
    value: Option<String>,
    help: Option<&'static str>,
    /// Its row in the array that was being worked on.
    pub row: usize,
}

impl Fault {
    pub fn new(problem: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Data, problem: problem.into(), value: None, help: None, row: 0 }
    }

    pub fn key(problem: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Key, ..Self::new(problem) }
    }

    pub fn of(self, value: impl fmt::Display) -> Self {
        Self { value: Some(value.to_string()), ..self }
    }

    pub fn in_row(self, row: usize) -> Self {
        Self { row, ..self }
    }

    pub fn with_help(self, help: &'static str) -> Self {
        Self { help: Some(help), ..self }
    }

    /// Names the column or table whose rule it was.
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self { problem: format!("{subject}: {}", self.problem), ..self }
    }

    /// The error to show. `origin` is the value's file and record.
    pub fn report(self, sensitive: bool, origin: Option<String>) -> Error {
        let value = self.value.map(|value| format!(": {}", if sensitive { HIDDEN } else { &value }));
        let origin = origin.map(|origin| format!(" ({origin})"));
        let message = [Some(self.problem), value, origin].into_iter().flatten().collect::<String>();
        self.help.into_iter().fold(Error::new(self.kind, message), Error::with_help)
    }
}

impl From<ArrowError> for Fault {
    fn from(error: ArrowError) -> Self {
        // Arrow's messages may quote the value.
        Self { kind: ErrorKind::External, ..Self::new("cannot compute a value").of(error) }
    }
}

/// What stands in for a sensitive value.
pub(crate) const HIDDEN: &str = "<sensitive>";
