//! A file that comes after a newer one, where no `sequence` is set: it loads only if it changes no row.

use super::Warehouse;
use crate::load::site::Site;

const DELETES: &str = "key = 'k'\ndelete_when = \"code_1 = 'D'\"";

/// A site that has loaded `S2`, and has `S1` waiting.
fn after(on: Warehouse, publish: &str, newer: &str, late: &str) -> Site {
    let site = on.site("", publish);
    site.write("inbox/S2", newer);
    site.night("").ok();
    site.write("inbox/S1", late);
    site
}

#[track_caller]
fn is_refused(site: &Site) {
    let before = site.table();
    site.night("").fails(1, &["S1", "it is late: S2", "k = 1"]);
    assert_eq!(site.table(), before);
}

fn a_late_file_may_add_keys_and_repeat_rows(on: Warehouse) {
    for mode in ["upsert", "history"] {
        let site = after(on, &format!("{DELETES}\nmode = '{mode}'"), "010200A", "010200A020100A030100D");
        site.night("").ok();
        assert_eq!(site.table(), "1,20 2,10");
    }
}

fn a_late_file_may_not_update_delete_or_revive_a_row(on: Warehouse) {
    for mode in ["upsert", "history"] {
        for (newer, late) in [("010200A", "010100A"), ("010200A", "010200D"), ("010200D020200A", "010100A")] {
            is_refused(&after(on, &format!("{DELETES}\nmode = '{mode}'"), newer, late));
        }
    }
}

fn a_newer_file_of_the_same_run_or_the_flag_settles_an_upsert(on: Warehouse) {
    let site = after(on, DELETES, "010200A", "010100A");
    site.send("S3", &[(1, 30)]);
    site.night("").ok();
    assert_eq!(site.table(), "1,30");

    let site = after(on, DELETES, "010200A", "010100A020100A");
    site.night("--allow-late --reload S2").ok();
    assert_eq!(site.table(), "1,20 2,10");
}

fn versions_settle_a_late_file_unless_they_tie(on: Warehouse) {
    let versioned = format!("{DELETES}\nversion = 'ver'");
    let site = after(on, &versioned, "010202A020202A030202D", "010101A020103A030101A040101A");
    site.night("").ok();
    assert_eq!(site.table(), "1,20 2,10 4,10");
    is_refused(&after(on, &versioned, "010202A", "010102A"));
    is_refused(&after(on, &versioned, "010202D020202A", "010102A"));
    is_refused(&after(on, &format!("{versioned}\nmode = 'history'"), "010202A", "010101A"));
}

fn a_file_is_late_after_one_that_was_skipped_as_a_duplicate(on: Warehouse) {
    let site = on.site("", "key = 'k'");
    for name in ["S0", "S2"] {
        site.send(name, &[(1, 20)]);
        site.night("").ok();
    }
    site.send("S1", &[(1, 10)]);
    is_refused(&site);
}

on_every_warehouse!(
    a_late_file_may_add_keys_and_repeat_rows,
    a_late_file_may_not_update_delete_or_revive_a_row,
    a_newer_file_of_the_same_run_or_the_flag_settles_an_upsert,
    versions_settle_a_late_file_unless_they_tie,
    a_file_is_late_after_one_that_was_skipped_as_a_duplicate,
);
