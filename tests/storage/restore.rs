//! A catalog that has gone back in time costs no later night its files.

use crate::load::site::Site;
use crate::support::Scratch;

const FOLDER: &str = "warehouse/data/main/t";

/// Puts the catalog of `backup` in place of the site's.
pub fn restore_catalog(site: &Scratch, backup: &Scratch) {
    for name in ["catalog.sqlite", "catalog.sqlite-wal", "catalog.sqlite-shm"].map(|name| format!("warehouse/{name}")) {
        site.write(&name, std::fs::read(backup.path(&name)).unwrap_or_default());
    }
}

/// Two nights, under the catalog of the first; and a copy with the newest catalog.
fn restored(source: &str) -> (Site, Site) {
    let site = Site::new(source, "");
    site.send("S1", &[(1, 10)]);
    site.night("").ok();
    let backup = site.copy();
    site.send("S2", &[(2, 20)]);
    site.night("").ok();
    let newest = site.copy();
    restore_catalog(&site, &backup);
    (site, newest)
}

#[test]
fn maintain_and_a_run_refuse_until_the_newest_catalog_is_back() {
    let (site, newest) = restored("archive = 'done'");
    let refusal = ["catalog.sqlite is older", "loaded S2", "--accept-catalog"];
    site.nybble("maintain --keep 0s --grace 0s").fails(1, &refusal);
    site.night("").fails(1, &refusal);
    site.send("S3", &[(3, 30)]);
    site.night("").fails(1, &refusal);
    assert_eq!((site.table(), site.list(FOLDER).len()), ("1,10".into(), 2));

    restore_catalog(&site, &newest);
    site.night("").ok();
    site.nybble("maintain").ok();
    assert_eq!(site.table(), "1,10 2,20 3,30");
}

#[test]
fn a_run_may_load_the_lost_nights_again_and_their_old_files_stay_until_that_is_accepted() {
    let (site, _) = restored("");
    site.send("S3", &[(3, 30)]);
    site.night("").ok();
    site.send("S4", &[(4, 40)]);
    site.night("").ok();
    let files = site.list(FOLDER);
    site.nybble("maintain").fails(1, &["lacks the commits that wrote", &files[1]]);
    assert_eq!(site.list(FOLDER), files);
    assert_eq!(site.nybble("maintain --accept-catalog --json").ok().json()["orphans_removed"], 1);
    site.nybble("maintain").ok();
    assert_eq!(site.table(), "1,10 2,20 3,30 4,40");
}

#[test]
fn the_files_that_compaction_wrote_count_too() {
    let (site, newest) = restored("");
    restore_catalog(&site, &newest);
    site.nybble("maintain --keep 0s --grace 0s").ok();
    restore_catalog(&site, &newest);
    site.nybble("maintain").fails(1, &["lacks the commits that wrote"]);
    assert_eq!(site.list(FOLDER).len(), 1);
}

#[test]
fn whatever_a_killed_run_left_is_cleared_and_whatever_it_committed_is_logged() {
    let start = Site::new("", "");
    start.send("S1", &[(1, 10)]);
    start.night("").ok();
    start.send("S2", &[(2, 20)]);
    let calls = start.copy().with_fault("run night.toml", "trace", 0).ok().stderr.matches("call: ").count();
    let (mut cleared, mut committed) = (0, 0);
    for at in 1..=calls as u32 {
        let site = start.copy();
        assert_eq!(site.with_fault("run night.toml", "kill", at).code, None);
        cleared += site.nybble("maintain --json").ok().json()["orphans_removed"].as_u64().unwrap();
        if site.table() == "1,10" {
            assert_eq!(site.list(FOLDER).len(), 1, "at call {at}");
        } else {
            committed += 1;
            restore_catalog(&site, &start);
            site.nybble("maintain").fails(1, &["loaded S2"]);
        }
    }
    assert!(cleared > 0 && committed > 0, "{cleared} and {committed}");
}
