//! Real database servers on loopback, a scripted stand-in for SQL Server, and a proxy that fails on cue.
#![allow(dead_code, unused_imports)]

mod certificate;
mod database;
mod home;
mod kdc;
mod mariadb;
mod pgbouncer;
mod postgres;
mod proxy;
mod session;
pub mod tds;
mod tests;

use std::time::{Duration, Instant};

pub use self::certificate::{Authority, certificate};
pub use self::database::Database;
pub use self::kdc::Kdc;
pub use self::mariadb::MariaDb;
pub use self::pgbouncer::PgBouncer;
pub use self::postgres::Postgres;
pub use self::proxy::{COMMIT, Cut, Proxy};
pub use self::session::{Rows, Session};

/// Waits for something that another process does. The limit only turns a hang into a failure.
#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let (started, mut pause) = (Instant::now(), Duration::from_millis(5));
    while !has_happened() {
        assert!(started.elapsed() < Duration::from_secs(180), "gave up waiting until {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}
