//! `nybble._native`: what the Python package calls. Options and reports cross as JSON, and rows as Arrow.
#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod capsule;
mod commands;
mod errors;
mod files;
mod layout;
mod stream;
mod threads;

use pyo3::prelude::*;

// Page faults cost more than decoding does, and mimalloc keeps freed memory for the next batch.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use crate::commands::{describe, inspect, option_keys, option_values, write};
    #[pymodule_export]
    use crate::files::{Files, create_folder, list_files};
    #[pymodule_export]
    use crate::layout::Layout;
    #[pymodule_export]
    use crate::stream::{Batch, Progress, Stream};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
