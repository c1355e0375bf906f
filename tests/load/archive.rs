//! Moving loaded files away.

use super::site::{Site, records};

#[test]
fn nothing_is_overwritten_and_markers_go_too() {
    let site = Site::new("archive = 'done'\non_resend = 'new'\nready = { marker = '.ok' }", "");
    for value in [10, 11] {
        site.send("S", &[(1, value)]);
        site.write("inbox/S.ok", "");
        site.night("").ok().says(&["1 file archived"]);
        assert!(site.list("inbox").is_empty());
    }
    let kept: Vec<_> = site.list("done").iter().map(|name| site.read(&format!("done/{name}"))).collect();
    assert_eq!(kept, [10, 11].map(|value| records(&[(1, value)]).into_bytes()));
}

#[test]
fn an_archive_below_the_inbox_is_not_part_of_it() {
    let site = Site::new("archive = 'done'", "");
    site.write("night.toml", String::from_utf8(site.read("night.toml")).unwrap().replace("inbox/S*", "**/S*"));
    for number in 1..=3 {
        site.send(&format!("S{number}"), &[(number, 0)]);
        site.night("").ok().says(&["1 file loaded, 1 file archived"]);
    }
    assert_eq!(site.list("done/inbox"), ["S1", "S2", "S3"]);
}

#[test]
fn a_latest_source_keeps_its_newest() {
    let site = Site::new("archive = 'done'\ndelivery = 'latest'", "mode = 'replace'");
    for number in 1..=3 {
        site.send(&format!("S{number}"), &[(1, number)]);
    }
    site.night("").ok();
    site.night("").ok().says(&["nothing new"]);
    assert_eq!((site.list("inbox").join(" "), site.list("done").join(" ")), ("S3".into(), "S1 S2".into()));
}

#[test]
fn a_failure_is_exit_3_and_the_next_run_finishes() {
    for (delivery, mode) in [("incremental", "append"), ("all", "replace")] {
        let site = Site::new(&format!("archive = 'done'\ndelivery = '{delivery}'"), &format!("mode = '{mode}'"));
        site.write("done", "a file in the way");
        site.send("S1", &[(1, 10)]);
        site.night("").fails(3, &["1 file loaded", "archiving failed"]);
        site.night("").fails(3, &["nothing new", "archiving failed"]);
        site.nybble("history").ok().says(&["1 task still pending"]);
        site.remove("done");
        site.night("").ok().says(&["1 file archived"]);
        assert_eq!((site.table(), site.list("done")), ("1,10".into(), vec!["S1".to_owned()]));
    }
}

#[test]
fn a_new_file_that_took_the_name_of_an_owed_one_is_loaded_first() {
    let site = Site::new("archive = 'done'\non_resend = 'new'", "");
    site.write("done", "");
    site.send("S", &[(1, 10)]);
    site.night("").fails(3, &[]);
    site.remove("done");
    site.send("S", &[(2, 20)]);
    site.night("").ok();
    assert_eq!(site.table(), "1,10 2,20");
}

#[test]
fn without_an_archive_a_known_file_is_not_read_again() {
    let site = Site::new("", "");
    site.send("S1", &[(1, 10); 60_000]);
    site.night("").ok();
    let is_read = || site.with_fault("run night.toml", "!echo mapped >&2", 1).ok().stderr.contains("mapped");
    assert!(!is_read());
    site.send("S1", &[(1, 10); 60_000]);
    assert!(is_read());
    assert!(!is_read());
}
