//! Bad or moving input ends with a clear message, and the warehouse as it was.

use super::site::{Site, records};

fn loaded() -> Site {
    let site = Site::new("", "");
    site.send("S1", &[(1, 10)]);
    site.night("").ok();
    site.send("S2", &[(2, 20)]);
    site
}

#[track_caller]
fn is_untouched(site: &Site) {
    assert_eq!((site.table(), site.list("warehouse/data/main/t").len()), ("1,10".into(), 1));
    assert_eq!(site.nybble("history --json").json()["runs"].as_array().unwrap().len(), 1);
}

#[test]
fn a_bad_file_stops_the_good_ones_too() {
    let site = loaded();
    site.write("inbox/S3", records(&[(3, 30)]) + "04x400A");
    let failed = site.night("--json").fails(1, &["inbox/S3", "record 2", "78 34 30"]).json();
    assert_eq!((&failed["outcome"], &failed["exit_code"]), (&"failed".into(), &1.into()));
    is_untouched(&site);
    site.write("inbox/S3", records(&[(3, 30)]) + "04");
    site.night("").fails(1, &["inbox/S3", "7"]);
    is_untouched(&site);
    site.send("S3", &[(3, 30)]);
    site.night("").ok();
    assert_eq!(site.table(), "1,10 2,20 3,30");
}

#[test]
fn what_is_missing_is_named() {
    let site = loaded();
    std::os::unix::fs::symlink("nowhere", site.path("inbox/S3")).unwrap();
    site.night("").fails(1, &["cannot read inbox/S3"]);
    site.remove("inbox/S3");
    site.nybble("load inbox/S2 inbox/S9 --copybook row.cpy --table t").fails(1, &["cannot read inbox/S9"]);
    std::fs::remove_dir_all(site.path("inbox")).unwrap();
    site.night("").fails(1, &["the folder inbox does not exist"]);
    site.nybble("history --warehouse elsewhere").fails(1, &["there is no warehouse at elsewhere"]);
    is_untouched(&site);
}

#[test]
fn a_file_that_changes_while_it_is_hashed_or_decoded_is_not_loaded() {
    let site = loaded();
    for change in ["truncate -s 7000 inbox/S3", "printf 030300A >> inbox/S3", "cp inbox/S3 new && mv new inbox/S3"] {
        for mapping in [1, 2] {
            site.send("S3", &[(3, 30); 60_000]);
            site.with_fault("run night.toml", &format!("!{change}"), mapping)
                .fails(1, &["inbox/S3 changed while it was"]);
            is_untouched(&site);
        }
    }
}

#[test]
fn a_closed_pipe_is_a_normal_end() {
    let site = loaded();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut run = site.command(&["run", "night.toml", "--json"]);
    assert!(run.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().success());
    assert_eq!(site.table(), "1,10 2,20");
}
