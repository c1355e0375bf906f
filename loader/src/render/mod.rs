//! What people and programs are shown: the terminal, JSON and HTML.

pub(crate) mod console;
pub(crate) mod jobs;
pub(crate) mod log;
pub(crate) mod page;
pub(crate) mod replication;
pub(crate) mod run;
