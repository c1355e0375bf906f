//! `load` in each mode, and what the operator sees of it.

use std::io::Write;
use std::process::Stdio;

use super::site::{Site, records};
use crate::support::Outcome;

fn load(site: &Site, rest: &str) -> Outcome {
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
fn reload_takes_the_place_of_the_earlier_rows() {
    let site = Site::new("", "");
    site.send("S1", &[(1, 10)]);
    site.send("S2", &[(1, 10)]);
    load(&site, "inbox/S1 inbox/S2").ok();
    for flags in ["inbox/S1 --reload", "--reload inbox/S1", "inbox/S1 --reload ./inbox/S1", "inbox/S2 --reload"] {
        load(&site, flags).ok().says(&["reloaded"]);
        assert_eq!(site.table(), "1,10");
    }
    site.send("S3", &[(1, 10)]);
    load(&site, "inbox/S3").ok().says(&["already loaded as"]);
    load(&site, "inbox/S3 --reload --identity name").ok();
    assert_eq!(site.table(), "1,10 1,10");
}

#[test]
fn an_upsert_counts_what_it_does_and_the_last_file_wins() {
    let site = Site::new("", "");
    site.send("S1", &[(1, 10), (2, 20)]);
    load(&site, "inbox/S1 --key K").ok();
    site.send("S9", &[(2, 21), (3, 30)]);
    site.send("S10", &[(1, 10), (2, 22)]);
    let table = &load(&site, "inbox/S10 inbox/S9 --key k --json").ok().json()["tables"][0];
    let counts = ["rows", "inserted", "updated", "unchanged", "superseded"].map(|name| table[name].as_u64().unwrap());
    assert_eq!((counts, site.table()), ([4, 1, 1, 1, 1], "1,10 2,22 3,30".into()));

    site.send("S11", &[(4, 40), (4, 41)]);
    load(&site, "inbox/S11 --key k").fails(1, &["k = 4", "record 1 of S11", "record 2 of S11", "duplicates"]);
    load(&site, "inbox/S11 --key k --duplicates last").ok();
    site.write("inbox/S12", "  0500A");
    load(&site, "inbox/S12 --key k").fails(1, &["record 1 of S12 has a null key"]);
    load(&site, "inbox/S12 --key nope").fails(2, &["nope"]);
    assert_eq!(site.table(), "1,10 2,22 3,30 4,41");
}

#[test]
fn a_delete_is_judged_on_the_highest_version_even_when_an_older_row_comes_later() {
    let site = Site::new("", "key = 'k'\nversion = 'ver'\ndelete_when = \"code_1 = 'D'\"");
    site.write("inbox/S1", "010101A020201A030301A");
    site.write("inbox/S2", "010105D020205D030310A");
    site.night("").ok();
    site.write("inbox/S3", "010113A020226A");
    site.night("").ok();
    assert_eq!(site.table(), "2,22 3,30");
}

#[test]
fn a_replace_holds_exactly_its_files_and_guards_against_a_short_one() {
    let site = Site::new("", "");
    site.send("A", &[(1, 10), (2, 20)]);
    site.send("B", &[(3, 30)]);
    load(&site, "inbox/A inbox/B --mode replace").ok();
    load(&site, "inbox/A inbox/B --mode replace").ok().says(&["nothing new"]);
    load(&site, "inbox/B --mode replace").fails(1, &["would delete 2 of the 3 rows", "--max-delete"]);
    load(&site, "inbox/B --mode replace --max-delete 100%").ok();
    assert_eq!(site.table(), "3,30");
    site.send("C", &[(4, 40)]);
    load(&site, "inbox/C").ok();
    load(&site, "inbox/B --mode replace").ok();
    assert_eq!(site.table(), "3,30");
    site.write("inbox/D", records(&[(5, 50)]) + "0x0600A");
    load(&site, "inbox/D --mode replace --on-error reject").fails(1, &["refuses rejects", "record 2"]);
    assert_eq!((site.table(), site.list("rejects").len()), ("3,30".into(), 0));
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

#[test]
fn a_forgotten_mode_or_key_is_refused() {
    let [history, upsert] = ["--mode history --key k", "--key k"].map(|flags| {
        let site = Site::new("", "");
        site.send("S1", &[(1, 10)]);
        site.send("S2", &[(1, 20)]);
        load(&site, &format!("inbox/S1 {flags}")).ok();
        site
    });
    for flags in ["", "--key k", "--mode replace"] {
        load(&history, &format!("inbox/S2 {flags}")).fails(1, &["is a history table", "--mode history"]);
    }
    load(&upsert, "inbox/S2").fails(1, &["was last upserted", "--key"]);
    load(&upsert, "inbox/S2 --mode append").ok();
    assert_eq!([history.table(), upsert.table()], ["1,10", "1,10 1,20"]);
}
