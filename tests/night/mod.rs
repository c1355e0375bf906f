//! `load`, `run`, `history` and `maintain`.

mod archive;
mod arrivals;
mod crashes;
pub mod duckdb;
pub mod example;
mod faults;
mod identity;
mod layouts;
pub mod load;
mod lookups;
mod pipeline_file;
mod records;
pub mod site;
mod steps;
