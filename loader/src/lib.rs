//! The `nybble` command: mainframe files into a warehouse, exactly once.
//!
//! The supported interface is the command line. [`run`] starts it from Rust:
//!
//! ```
//! use std::process::ExitCode;
//!
//! assert_eq!(nybble_loader::run(["nybble", "--version"]), ExitCode::SUCCESS);
//! ```

mod cli;
mod connect;
mod console;
mod federation;
mod interrupt;
mod jobs;
mod night;
mod page;
mod pipeline;
mod query;
mod reading;
mod replication;

pub use cli::run;
