//! Record types, child tables, control totals and rejects, as a night loads them.

use std::os::unix::fs::PermissionsExt;

use super::site::{Site, records};

const ORDERS: &str = "\
01 HEAD.\n 05 KIND PIC X.\n 05 RUN-DATE PIC 9(8).
01 SALE.\n 05 KIND PIC X.\n 05 ID PIC 99.\n 05 AMOUNT PIC 999.\n 05 STORE PIC 9.\n 05 LINE OCCURS 2.\n  10 ITEM PIC X.
01 TAIL.\n 05 KIND PIC X.\n 05 SALES PIC 99.\n 05 TOTAL PIC 9(6).\n";

const PIPELINE: &str = "
[[source]]
files = 'inbox/*'
copybook = 'orders.cpy'
encoding = 'ascii'
on_error = 'reject'
sequence = { kind = 'date', field = 'RUN-DATE' }
record = [
  { group = 'HEAD', when = { kind = 'H' } },
  { table = 'sales', group = 'SALE', when = { kind = 'S' } },
  { group = 'TAIL', when = { kind = 'T' }, totals = { of = 'sales', count = 'sales', sums = { total = 'amount' } } },
]
child = [{ table = 'lines', occurs = 'LINE', key = ['id'] }]

[[publish]]
from = 'stage.sales'
to = 'sales'
include = ['_file', '_record', '_sequence']

[[publish]]
from = 'stage.lines'
to = 'lines'
";

#[test]
fn one_file_fills_several_tables_if_its_trailer_agrees() {
    let site = Site::new("", "");
    site.write("orders.cpy", ORDERS);
    site.write("night.toml", PIPELINE);
    site.write("inbox/B", "");
    site.night("").fails(1, &["no trailer"]);
    site.write("inbox/B", "H20260301S010101abS020201cd");
    site.night("").fails(1, &["no trailer"]);
    site.write("inbox/B", "H20260301S010101abS020201cdT02000030");
    site.write("inbox/A", "H20260302S03030xefT01000030");
    site.night("").ok().says(&["1 record rejected"]);
    assert_eq!(site.query("SELECT * FROM lines ORDER BY 1, 2"), "1,1,a 1,2,b 2,1,c 2,2,d");
    let file = &site.nybble("history --file B --json").json()["files"][0];
    assert_eq!(file["control_totals"], serde_json::json!({ "sales": "2", "total": "30" }));

    let rejects = format!("rejects/{}", site.list("rejects")[0]);
    site.write(&rejects, "S030301ef");
    site.night(&format!("--mended {rejects}")).ok();
    let origins = site.query("SELECT id, _file, _record, _sequence FROM sales ORDER BY id");
    assert_eq!(origins, "1,B,2,2026-03-01 2,B,3,2026-03-01 3,A,2,2026-03-02");
}

#[test]
fn a_sensitive_field_stays_hidden_in_a_child_table() {
    let site = Site::new("", "");
    site.write("orders.cpy", ORDERS);
    let pipeline = PIPELINE.replace("on_error", "sensitive = ['ID']\non_error");
    site.write("night.toml", pipeline + "[[check]]\nsql = 'SELECT id, item FROM stage.lines'");
    site.write("inbox/B", "H20260301S770101abT01000010");
    assert!(!site.night("").fails(1, &["found 2 rows"]).stderr.contains("77"));
}

#[test]
fn mended_rejects_load_once_and_leave_with_their_origin() {
    let site = Site::new("on_error = 'reject'\non_resend = 'supersede'", "include = ['_file', '_record']");
    site.write("inbox/S1", "010100A020x00A030300A040x00A");
    let report = site.night("--json").ok().json();
    let rejects = report["files"][0]["rejects_file"].as_str().unwrap();
    assert_eq!(site.read(rejects), b"020x00A040x00A");
    assert_eq!(site.path(rejects).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(String::from_utf8(site.read(&format!("{rejects}.reasons"))).unwrap().contains("record 4"));
    assert_eq!(site.nybble("history --json").json()["runs"][0]["rejects"], 2);

    site.write(rejects, records(&[(1, 10), (2, 20), (4, 40)]));
    site.night(&format!("--mended {rejects}")).fails(1, &["has 3 records, but only 2 were rejected"]);
    site.write(rejects, "020200A040x00A");
    let second = site.night(&format!("--mended {rejects} --json")).ok().json();
    site.night(&format!("--mended {rejects}")).ok().says(&["nothing new"]);
    site.write(rejects, "020210A040x00A");
    site.night(&format!("--mended {rejects}")).fails(1, &["already loaded"]);
    let again = second["files"][0]["rejects_file"].as_str().unwrap().replace("rejects/", "inbox/");
    site.write(&again, "040400A");
    site.night("").ok();
    assert_eq!(site.query("SELECT k, v, _file, _record FROM t ORDER BY k"), "1,10,S1,1 2,20,S1,2 3,30,S1,3 4,40,S1,4");

    site.send("S1", &[(1, 11)]);
    site.night("").ok();
    assert_eq!(site.table(), "1,11");
}
