//! `load`, `run`, `history` and `maintain`.

mod archive;
mod arrivals;
mod crashes;
mod duckdb;
mod example;
mod faults;
mod history_tables;
mod identity;
mod layouts;
mod load;
mod model;
mod pipeline_file;
mod records;
mod site;
mod steps;
