//! nybble's one error type: its cause, where it lies, and what to try.
#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod convert;
mod error;
mod kind;
mod place;
mod suggest;

#[cfg(feature = "sqlite")]
pub use convert::explain_sqlite;
pub use error::{Doing, Error, Result};
pub use kind::{Code, ErrorKind};
pub use place::{DataPlace, Position, Span};
pub use suggest::{nearest, similar};
