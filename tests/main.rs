//! End-to-end tests of the real binary. They are one test program because each costs a link.

mod connecting;
mod contract;
mod jobs;
mod night;
mod reading;
mod replication;
mod sources;
mod sql;
mod stand_in;
mod storage;
mod stored;
mod support;
