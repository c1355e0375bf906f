//! `load`, and what the operator sees of it.

use std::io::Write;
use std::process::Stdio;

use super::site::{Site, records};
use crate::support::Outcome;

pub fn load(site: &Site, rest: &str) -> Outcome {
    site.nybble(&format!("load --copybook row.cpy --encoding ascii --table t {rest}"))
}

#[test]
fn a_file_loads_once_under_any_name_compressed_or_piped() {
    let site = Site::new("", "");
    site.send("S1", &[(1, 10), (2, 20)]);
    load(&site, "inbox/S1").ok().says(&["run 1 published: 1 file loaded", "inserted", "dbo.t is new"]);
    load(&site, "inbox/S1").ok().says(&["nothing new, 1 file skipped"]);
    site.write("OTHER", site.read("inbox/S1"));
    assert!(std::process::Command::new("gzip").arg("-k").arg(site.path("OTHER")).status().unwrap().success());
    load(&site, "OTHER OTHER.gz").ok().says(&["already loaded as S1", "2 files skipped"]);
    site.night("").ok().says(&["nothing new"]);
    for _ in 0..2 {
        let mut piped = site.command(&["load", "-", "-c", "row.cpy", "--encoding", "ascii", "-t", "t"]);
        let mut child = piped.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(records(&[(3, 30)]).as_bytes()).unwrap();
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(site.table(), "1,10 2,20 3,30");
    assert_eq!(site.query("SELECT * FROM t WHERE k = 1"), "1,10,0,A");
    for alias in ["T", "dbo.t", "[main].t"] {
        site.nybble(&format!("load inbox/S1 -c row.cpy --encoding ascii -t {alias}")).ok().says(&["nothing new"]);
    }
    site.nybble("load inbox/S1 -c row.cpy --encoding ascii -t other.t").ok().says(&["1 file loaded"]);
}

#[test]
fn a_dry_run_creates_nothing() {
    let site = Site::new("", "");
    site.send("S1", &[(1, 10)]);
    load(&site, "inbox/S1 --dry-run").ok().says(&["S1", "not loaded before", "dry run: 1 file would be loaded"]);
    assert!(!site.path("warehouse").exists());
}

#[test]
fn history_and_as_of_show_earlier_nights() {
    let site = Site::new("", "key = 'k'");
    for (name, value) in [("S1", 10), ("S2", 11)] {
        site.send(name, &[(1, value)]);
        site.night("").ok();
    }
    let runs = &site.nybble("history --json").ok().json()["runs"];
    assert_eq!((&runs[1]["files"][0], &runs[1]["tables"][0]["updated"]), (&"S2".into(), &1.into()));
    let text = site.nybble("history --file inbox/S1").ok().stdout;
    assert!(text.contains("by run 1") && text.contains("BLAKE3") && text.contains("1 in s"), "{text}");
    site.nybble("history --file S3").fails(1, &["no file named S3"]);

    let as_of = || site.run(&["query", "SELECT v FROM t", "--as-of", "1", "--to", "csv"]);
    site.nybble("maintain").ok();
    assert_eq!(as_of().ok().stdout, "v\n10\n");
    site.nybble("maintain --keep 0s").ok();
    as_of().fails(1, &["expired"]);
    site.night("").ok().says(&["nothing new"]);
}

#[test]
fn the_last_run_stays_readable_after_compaction_and_expiry() {
    let site = Site::new("", "");
    for number in 1..=3 {
        site.send(&format!("S{number}"), &[(number, 10)]);
        site.night("").ok();
    }
    site.nybble("maintain --keep 0s --grace 0s").ok();
    let as_of = |run| site.run(&["query", "SELECT count(*) AS n FROM t", "--as-of", run, "--to", "csv"]);
    assert_eq!(as_of("3").ok().stdout, "n\n3\n");
    as_of("2").fails(1, &["expired"]);
}
