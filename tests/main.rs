//! End-to-end tests of the real binary. They are one test program because each costs a link.
// Tests talk to whoever runs them, and to each other.
#![allow(clippy::print_stderr)]

mod connecting;
mod contract;
mod domain_logins;
mod jobs;
mod load;
mod reading;
mod replication;
mod sources;
mod sql;
mod stand_in;
mod storage;
mod stored;
mod support;
