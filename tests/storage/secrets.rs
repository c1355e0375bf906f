//! A column that was published as sensitive stays out of every later message.

use crate::load::site::Site;
use crate::support::servers::Postgres;
use crate::support::{Outcome, Scratch};

fn published(scratch: Scratch) -> Site {
    let site = Site::in_folder(scratch, "sensitive = ['owner']", "key = 'owner'");
    site.write("row.cpy", "01 R.\n 05 OWNER PIC X(6).\n 05 TOWN PIC X(4).\n");
    site.write("inbox/S1", "HUSHEDOSLO");
    site.night("").ok();
    site
}

#[track_caller]
fn is_discreet(outcome: Outcome, phrase: &str) {
    let outcome = outcome.fails(1, &[phrase]);
    assert!(!format!("{outcome:?}").contains("HUSH"), "{outcome:?}");
}

fn later_commands_hide_it(site: &Site) {
    site.run(&["query", "SELECT CAST(town AS int) FROM t"]).fails(1, &["OSLO"]);
    assert_eq!(site.query("SELECT owner, count(*) FROM t GROUP BY owner"), "HUSHED,1");
    // This load does not say that the column is sensitive.
    let load = "load more --copybook row.cpy --encoding ascii --table t --key owner";
    site.write("more", "HUSHESROMEHUSHESBERN");
    is_discreet(site.nybble(load), "comes twice");
    site.write("more", "HUSHESROME");
    site.nybble(load).ok();
    site.nybble("maintain").ok();
    is_discreet(site.run(&["query", "SELECT CAST(owner AS int) FROM t"]), "int");
}

#[test]
fn in_the_embedded_warehouse_and_through_a_job() {
    let site = published(Scratch::new());
    later_commands_hide_it(&site);
    is_discreet(site.run(&["query", "SELECT CAST(owner AS int) FROM t", "--as-of", "1"]), "int");
    site.write("jobs.toml", "[[job]]\nname = 'names'\nquery = 'SELECT upper(owner) AS name FROM t'");
    site.nybble("jobs run jobs.toml").ok();
    is_discreet(site.run(&["query", "SELECT CAST(name AS int) FROM names"]), "int");
}

#[test]
fn on_postgres_and_in_the_sql_that_it_runs() {
    let database = Postgres::shared().database();
    let site = published(Scratch::publishing_to(&database.url()));
    later_commands_hide_it(&site);
    site.write("inbox/S2", "OTHERSBONN");
    let step = "key = 'owner'\n[[step]]\non = 'warehouse'\nsql = ";
    site.configure("", &format!("{step}'SELECT owner::int FROM dbo.t WHERE pg_backend_pid() > 0'"));
    is_discreet(site.night(""), "is hidden");
    site.configure("", &format!("{step}'SELECT pg_backend_pid()'\n[[check]]\nsql = 'SELECT owner FROM dbo.t'"));
    is_discreet(site.night(""), "owner = (hidden)");
}

#[test]
fn a_login_that_may_not_read_the_ledger_can_still_query() {
    let database = Postgres::shared().database();
    published(Scratch::publishing_to(&database.url()));
    let role = format!("{}_reader", database.name);
    database.sql(&format!("CREATE ROLE {role} LOGIN PASSWORD 'p'; GRANT SELECT ON t TO {role}"));
    let url = database.url().replace("postgres@", &format!("{role}:p@"));
    assert_ne!(url, database.url());
    let answer = Scratch::publishing_to(&url).run(&["query", "SELECT town FROM t", "--to", "csv"]);
    assert_eq!(answer.ok().stdout, "town\nOSLO\n");
}
