//! A full snapshot that comes much smaller than the last.

use super::lookups::{self, LOOK_UP};
use super::site::Site;

fn rows(count: u32) -> Vec<(u32, u32)> {
    (0..count).map(|number| (number % 100, number / 100)).collect()
}

#[test]
fn a_lookup_may_not_turn_empty_or_fall_from_100_records_to_under_half() {
    for (before, now, stops) in [(1, 0, true), (100, 49, true), (100, 50, false), (99, 1, false)] {
        let site =
            lookups::site("", "SELECT k, v INTO stage.u FROM stage.s WHERE k IN (SELECT k FROM stage.d)", "from = 'u'");
        site.send("D1", &rows(before));
        site.send("S1", &[(0, 10)]);
        site.night("").ok();
        site.send("D2", &rows(now));
        site.send("S2", &[(0, 20)]);
        if stops {
            site.night("").fails(1, &["D2", "max_shrink"]);
            assert_eq!(site.table(), "0,10");
            site.night("--max-shrink 100%").ok();
        }
        site.night("").ok();
    }
}

#[test]
fn each_snapshot_of_a_catch_up_is_judged() {
    let site = lookups::site("", LOOK_UP, "from = 's'");
    (1..=3).for_each(|night| lookups::send_night(&site, night));
    site.send("D2", &[]);
    site.night("").fails(1, &["D2", "max_shrink"]);
}

#[test]
fn max_shrink_is_exact_and_raises_the_default_of_max_delete() {
    let site = Site::new("delivery = 'latest'\nmax_shrink = 1", "mode = 'replace'");
    for (name, count) in [("S1", 10), ("S2", 9)] {
        site.send(name, &rows(count));
        site.night("").ok();
    }
    site.send("S3", &rows(2));
    site.night("").fails(1, &["from 9 records to 2", "max_shrink is 1"]);
    site.configure("delivery = 'latest'\nmax_shrink = '80%'", "mode = 'replace'");
    site.night("").ok();
    assert_eq!(site.table(), "0,0 1,0");
    site.configure("max_shrink = '80%'", "");
    site.night("").fails(2, &["`max_shrink` is for"]);
}

#[test]
fn a_set_may_not_have_fewer_files_unless_expect_allows_it() {
    let site = Site::new("delivery = 'all'\narchive = 'done'", "mode = 'replace'");
    let send = |names: &[&str], value| (0..).zip(names).for_each(|(key, name)| site.send(name, &[(key, value)]));
    // The second set is loaded already but for one file, and still has three.
    for value in [1, 2] {
        send(&["SA", "SB", "SC"], 1);
        send(&["SA"], value);
        site.night("").ok();
    }
    send(&["SA", "SB"], 3);
    site.night("").fails(1, &["has 2 files, and last time the whole set had 3", "expect"]);
    site.configure("delivery = 'all'\narchive = 'done'\nexpect = { min = 2 }", "mode = 'replace'");
    site.night("").ok();
    assert_eq!(site.table(), "0,3 1,3");
}
