//! What a run says of earlier nights: their pending work, and their rejects.

use super::site::{Site, records};

#[test]
fn a_rerun_that_only_finishes_a_job_does_not_judge_expect() {
    let job = "[[job]]\nname = 'count'\nquery = 'SELECT count(*) AS n FROM dbo.t'\n\
               [[job]]\nname = 'export'\ncommand = ['touch', 'share/done']\nafter = 'count'";
    for (source, mode) in [("", "append"), ("delivery = 'all'\narchive = 'done'", "replace")] {
        let site = Site::new(&format!("expect = {{ min = 1 }}\n{source}"), &format!("mode = '{mode}'\n{job}"));
        site.send("S1", &[(1, 10)]);
        site.night("").fails(3, &[]);
        site.write("share/mounted", "");
        site.night("--wait 1h").ok();
        assert!(site.path("share/done").exists());
        site.night("").fails(1, &["`expect` asks for at least 1"]);
    }
}

#[test]
fn a_snapshot_that_came_again_unchanged_has_arrived() {
    for (delivery, second) in [("latest", "S2"), ("latest", "S1"), ("all", "S1")] {
        let site = Site::new(&format!("delivery = '{delivery}'\nexpect = {{ min = 1 }}"), "mode = 'replace'");
        for name in ["S1", second] {
            site.send(name, &[(1, 10)]);
            site.night("").ok();
        }
        site.night("").fails(1, &["`expect` asks for at least 1"]);
    }
}

#[test]
fn every_run_lists_rejects_until_they_are_mended_or_given_up() {
    let site = Site::new("on_error = 'reject'", "");
    site.write("inbox/S1", "010x00A020200A");
    site.write("inbox/S2", "030x00A");
    site.night("--strict").fails(6, &["the tables are published", "2 rejected records"]);
    assert_eq!(site.table(), "2,20");
    site.night("").ok().says(&["2 earlier rejects not mended yet"]);

    let report = site.night("--strict --json").fails(6, &[]).json();
    assert_eq!((&report["exit_code"], &report["unmended"][1]["name"]), (&6.into(), &"S2".into()));
    for (at, content) in [records(&[(1, 10)]), String::new()].into_iter().enumerate() {
        let path = report["unmended"][at]["rejects_file"].as_str().unwrap();
        assert!(std::fs::exists(path).unwrap());
        site.write(path, content);
        site.night(&format!("--mended {path}")).ok();
    }
    site.night("--strict").ok();
    assert_eq!(site.table(), "1,10 2,20");
}

#[test]
fn strict_fails_on_a_warning_but_not_in_a_dry_run() {
    let site = Site::new("", "");
    site.send("S1", &[(1, 10)]);
    site.night("--strict").ok();
    site.configure("", "[[publish]]\nfrom = 's'\nto = 'u'");
    site.send("S2", &[(2, 20)]);
    site.night("--strict --dry-run").ok();
    site.night("--strict").fails(6, &["warning: dbo.u does not get the 1 file", "1 warning"]);
}
