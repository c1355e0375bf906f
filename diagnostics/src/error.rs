//! Why a warehouse could not do what was asked.

use std::fmt::Display;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The cause of an [`Error`]. After any kind but [`UnknownCommit`](Self::UnknownCommit), nothing was committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request is wrong whatever the data, such as a key that names no column.
    Usage,
    /// The rows, or their columns, cannot go into the table.
    Refused,
    /// Another writer holds the lock.
    Locked,
    /// The disk or the server failed, or holds something that this release cannot read.
    Storage,
    /// The caller asked to stop.
    Interrupted,
    /// The commit may or may not have happened. The ledger knows, so running again is safe.
    UnknownCommit,
    /// The connection was lost, or the server asks for another try, as after a deadlock. Start again from the lock.
    Transient,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    code: Option<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), help: None, code: None }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What to try.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    /// SQL Server's or MySQL's error number, or PostgreSQL's SQLSTATE.
    pub fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }

    pub fn with_code(mut self, code: impl Display) -> Self {
        self.code = Some(code.to_string());
        self
    }

    pub fn about(mut self, subject: impl Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    pub fn with_help(mut self, help: impl Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub fn refused(message: impl Display) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub fn storage(message: impl Display) -> Self {
        Self::new(ErrorKind::Storage, message)
    }
}

/// Says what was being done to which file.
pub trait Doing<T> {
    fn doing(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T, E: Display> Doing<T> for Result<T, E> {
    fn doing(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| {
            let cause = error.to_string();
            Error::storage(format!("cannot {verb} {}: {}", path.display(), cause.trim_start_matches("External: ")))
        })
    }
}
