//! Reading a SQL Server warehouse, where each statement sees its own moment.

use super::warehouse::warehouse;
use super::{COLUMNS, site};
use crate::support::servers::tds::{Options, Reply};

fn state(written: &str) -> String {
    format!(r#"{{"version":1,"written":"{written}","sensitive":["code_1"]}}"#)
}

#[test]
fn a_commit_that_lands_during_a_query_fails_it_and_a_sensitive_column_is_known() {
    let server = warehouse(Options::default());
    server.create(&format!("CREATE TABLE t ({COLUMNS})"));
    server.create("CREATE TABLE nybble_ledger.format (version int)");
    let marks = |written| Reply::rows("name nvarchar(400), value nvarchar(400)", [["table dbo.t", &state(written)]]);
    server.reply("WHERE name LIKE N'table %'", marks("first"));
    server.reply("WHERE name = N'table dbo.t'", marks("first"));
    server.reply(r"^SELECT \[code_1\] FROM", Reply::rows("code_1 varchar(9)", [["HUSHED"]]));
    let site = site(&server, "", "");
    assert_eq!(site.query("SELECT code_1 FROM t"), "HUSHED");
    assert!(!site.run(&["query", "SELECT CAST(code_1 AS int) FROM t"]).fails(1, &["int"]).stderr.contains("HUSHED"));

    server.reply("WHERE name = N'table dbo.t'", marks("second"));
    site.run(&["query", "SELECT code_1 FROM t"]).fails(1, &["dbo.t", "a commit has changed it", "again"]);
    server.assert_all_parse();
}
