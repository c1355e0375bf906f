//! tiberius's errors as nybble's.

use nybble_diagnostics::{Error, ErrorKind};
use tiberius::error::{Error as Failure, TokenError};

/// Errors after which the same transaction may well succeed.
const TRANSIENT: &[&[u32]] = &[
    // A deadlock, and the conflicts and quotas of memory-optimized tables.
    &[1205, 41301, 41302, 41305, 41325, 41339, 41823, 41839, 41840],
    // The session was killed, or the server is stopping, starting or failing over.
    &[596, 922, 976, 983, 6005, 18401],
    // Azure SQL is moving, resuming or throttling the database.
    &[615, 926, 4221, 10928, 10929, 40143, 40197, 40501, 40540, 40613, 42108, 42109, 49918, 49919, 49920],
];

/// A null, a broken constraint, a duplicate key, and a value that is too long or too large.
const REFUSED: &[u32] = &[515, 547, 2601, 2627, 2628, 8115, 8152];

/// From this severity on, the server closes the connection.
const FATAL: u8 = 20;

pub(super) fn translate(failure: Failure) -> Error {
    match failure {
        Failure::Server(error) => from_server(&error),
        Failure::Io { message, .. } if message.contains("command_timeout") => {
            Error::storage("SQL Server did not answer within command_timeout")
                .with_help("raise it in the connection string, or leave it out to wait for as long as it takes")
        }
        Failure::Io { message, .. } => lost(&message),
        other => Error::storage(format!("cannot talk to SQL Server: {other}")),
    }
}

pub(super) fn lost(cause: &str) -> Error {
    Error::new(ErrorKind::Transient, format!("the connection to SQL Server was lost: {cause}"))
}

fn from_server(error: &TokenError) -> Error {
    let code = error.code();
    let is_transient = error.class() >= FATAL || TRANSIENT.iter().any(|codes| codes.contains(&code));
    let place = match (error.procedure(), error.line()) {
        ("", 0 | 1) => String::new(),
        ("", line) => format!(", line {line}"),
        (procedure, line) => format!(", line {line} of {procedure}"),
    };
    let lasting = if REFUSED.contains(&code) { ErrorKind::Refused } else { ErrorKind::Storage };
    let kind = if is_transient { ErrorKind::Transient } else { lasting };
    Error::new(kind, format!("{} (SQL Server error {code}{place})", error.message())).with_server_code(code)
}
