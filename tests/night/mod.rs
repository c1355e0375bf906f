//! `load`, `run`, `history` and `maintain`.

mod archive;
mod arrivals;
mod corrections;
mod crashes;
mod duckdb;
mod example;
mod faults;
mod history_tables;
mod identity;
mod layouts;
mod load;
mod lookups;
mod model;
mod pipeline_file;
mod records;
mod site;
mod steps;
