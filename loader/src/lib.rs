//! The `nybble` command: mainframe files into a warehouse, exactly once.
//!
//! The supported interface is the command line. [`run`] starts it from Rust:
//!
//! ```
//! use std::process::ExitCode;
//!
//! assert_eq!(nybble_loader::run(["nybble", "--version"]), ExitCode::SUCCESS);
//! ```
#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod commands;
mod interrupt;
mod render;

// Only `main.rs` uses it.
use mimalloc as _;

pub use commands::main as run;
