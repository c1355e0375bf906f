//! nybble's one error type, with its cause and its help.

mod convert;
mod error;

#[cfg(feature = "sqlite")]
pub use convert::explain_sqlite;
pub use error::{Doing, Error, ErrorKind, Result};
