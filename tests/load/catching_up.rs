//! Several nights in one run, against a run on each night.

use super::lookups::LOOK_UP;
use super::site::{SOURCE, Site};

const DATED: &str = "sequence = 'date'";
const WEEKLY: &str = "sequence = { kind = 'date', every = 'week' }";
const JOIN: &str = "SELECT s.k, s.v * d.v AS v INTO stage.u FROM stage.s s JOIN stage.d d ON d.k = s.k";

/// The source `s`, the `latest` source `d`, one step, and a publish to `t`.
fn site([source, lookup]: [&str; 2], sql: &str, publish: &str) -> Site {
    let (site, second) = (Site::new("", ""), SOURCE.replace("'s'", "'d'").replace("S*", "D*"));
    let rest = format!("[[step]]\nsql = '{sql}'\n[[publish]]\nto = 't'\n{publish}");
    site.write("night.toml", format!("{SOURCE}{source}\n{second}delivery = 'latest'\n{lookup}\n{rest}"));
    site
}

/// Sends the files of a day in March 2026, whose second is a Monday.
fn send(site: &Site, day: u32, has_lookup: bool) {
    site.send(&format!("S.202603{day:02}"), &[(1, day), (day, 1)]);
    if has_lookup {
        site.send(&format!("D.202603{day:02}"), &Vec::from_iter((1..12).map(|key| (key, 10 * day))));
    }
}

/// Loads the first of `days` alone, and the rest both night by night and at once. Gives the table, which is the same.
fn both_ways(make: impl Fn() -> Site, days: &[(u32, bool)], query: &str) -> String {
    let (nightly, at_once) = (make(), make());
    for (at, &(day, has_lookup)) in days.iter().enumerate() {
        send(&nightly, day, has_lookup);
        nightly.night("").ok();
        send(&at_once, day, has_lookup);
        if at == 0 || at + 1 == days.len() {
            at_once.night("--strict").ok();
        }
    }
    at_once.night("").ok().says(&["nothing new"]);
    assert_eq!(at_once.query(query), nightly.query(query));
    at_once.query(query)
}

const DAILY: [(u32, bool); 4] = [(2, true), (3, true), (4, true), (5, true)];
const KEY_ONE: &str = "SELECT v FROM t WHERE k = 1 ORDER BY v";

#[test]
fn each_night_looks_up_its_own_snapshot_in_every_mode() {
    let all = "SELECT * FROM t ORDER BY k, v";
    for source in [DATED, "sequence = 'date'\ndelivery = 'latest'\narchive = 'done'"] {
        for publish in ["", "key = 'k'", "key = 'k'\nmode = 'history'"] {
            let table = both_ways(|| site([source, DATED], LOOK_UP, &format!("from = 's'\n{publish}")), &DAILY, all);
            assert!(table.contains("3,30") && table.contains("5,50"), "{table}");
        }
    }
    assert_eq!(both_ways(|| site([DATED; 2], JOIN, "from = 'u'"), &DAILY, KEY_ONE), "40 90 160 250");
    assert_eq!(both_ways(|| site([DATED; 2], JOIN, "from = 'u'\nkey = 'k'"), &DAILY, KEY_ONE), "250");
}

#[test]
fn nights_before_a_snapshot_came_use_the_one_before_it() {
    let days = [(6, true), (7, false), (8, false), (9, true), (10, false)];
    let make = || site([DATED, &format!("{WEEKLY}\narchive = 'done'")], JOIN, "from = 'u'");
    assert_eq!(both_ways(make, &days, KEY_ONE), "360 420 480 810 900");
}

#[test]
fn a_snapshot_that_is_ahead_of_the_files_is_loaded_but_not_used() {
    let site = site([DATED; 2], JOIN, "from = 'u'\n[[publish]]\nfrom = 'd'\nto = 'rates'\nmode = 'replace'");
    (2..=4).for_each(|day| send(&site, day, true));
    site.remove("inbox/S.20260304");
    site.night("").ok();
    assert_eq!((site.query(KEY_ONE), site.query("SELECT max(v) AS v FROM rates")), ("40 90".into(), "40".into()));
}

#[test]
fn sums_over_dated_files_are_each_nights_own() {
    let sums = "SELECT k, sum(v) AS v INTO stage.u FROM stage.s GROUP BY k";
    assert_eq!(both_ways(|| site([DATED; 2], sums, "from = 'u'"), &DAILY, KEY_ONE), "2 3 4 5");
}

#[test]
fn without_a_sequence_several_nights_of_both_stop_the_run() {
    for keys in [["", ""], [DATED, ""], ["", DATED]] {
        let site = site(keys, JOIN, "from = 'u'");
        (2..=3).for_each(|day| send(&site, day, true));
        site.night("--dry-run").fails(1, &["`sequence`"]);
        site.night("").fails(1, &["several nights of s and d", "`sequence`"]);
    }
}

#[test]
fn one_night_of_many_files_needs_no_sequence() {
    let site = site(["", ""], JOIN, "from = 'u'");
    for day in 2..=3 {
        site.send(&format!("D.{day}"), &[(1, day)]);
        (1..=2).for_each(|store| site.send(&format!("S.{store}.2026030{day}"), &[(1, 10 * day + store)]));
        site.night("--strict").ok();
    }
    assert_eq!(site.query(KEY_ONE), "42 44 93 96");
}

#[test]
fn a_failure_on_a_later_night_publishes_none_and_checks_see_one_night() {
    let check = "from = 'u'\n[[check]]\nsql = 'SELECT 1 AS n WHERE (SELECT count(*) FROM stage.u) <> 2 \
                 OR (SELECT count(*) FROM stage._files WHERE records > 0) <> 2'";
    let site = site([DATED; 2], JOIN, check);
    send(&site, 2, true);
    site.night("").ok();
    (3..=5).for_each(|day| send(&site, day, true));
    site.send("D.20260305", &[(1, 50)]);
    site.night("").fails(1, &["the check"]);
    assert_eq!(site.query(KEY_ONE), "40");
    send(&site, 5, true);
    site.night("").ok();
}

#[test]
fn steps_that_read_what_they_publish_catch_up_one_night_at_a_time() {
    let sql = format!("{JOIN}; UPDATE stage.u SET v = v + (SELECT count(*) FROM t)");
    let site = site([DATED; 2], JOIN, "from = 'u'");
    send(&site, 2, true);
    site.night("").ok();
    let pipeline = String::from_utf8(site.read("night.toml")).unwrap();
    site.write("night.toml", pipeline.replace(JOIN, &sql));
    (3..=4).for_each(|day| send(&site, day, true));
    site.night("").fails(1, &["the steps read dbo.t", "--one-night"]);
    site.night("--one-night").ok().says(&["2 files waiting"]);
    site.night("--one-night --strict").ok();
    assert_eq!(site.query(KEY_ONE), "40 92 164");
}

#[test]
fn a_table_made_from_snapshots_follows_its_sql_whenever_anything_runs() {
    for publish in ["mode = 'replace'", "key = 'k'"] {
        let publishes = format!("from = 'u'\n{publish}\n[[publish]]\nfrom = 's'\nto = 'facts'");
        let site = site(["", ""], "SELECT k, v + 0 AS v INTO stage.u FROM stage.d", &publishes);
        send(&site, 2, true);
        site.night("").ok();
        site.write("night.toml", String::from_utf8(site.read("night.toml")).unwrap().replace("+ 0", "+ 1"));
        send(&site, 3, false);
        site.night("").ok();
        assert_eq!(site.query(KEY_ONE), "21");
    }
}
