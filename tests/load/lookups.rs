//! Publishes that a second, full-snapshot source feeds.

use super::site::{SOURCE, Site};

pub const LOOK_UP: &str = "UPDATE s SET v = d.v FROM stage.s s JOIN stage.d d ON d.k = s.k";

/// The source `s`, the `latest` source `d`, one step, and a publish to `t`.
pub fn site(source: &str, sql: &str, publish: &str) -> Site {
    let (site, lookup) = (Site::new("", ""), SOURCE.replace("'s'", "'d'").replace("S*", "D*"));
    let lookup = format!("{lookup}delivery = 'latest'\nsequence = 'number'");
    let rest = format!("[[step]]\nsql = '{sql}'\n[[publish]]\nto = 't'\n{publish}");
    site.write("night.toml", format!("{SOURCE}sequence = 'number'\n{source}\n{lookup}\n{rest}"));
    site
}

pub fn send_night(site: &Site, night: u32) {
    site.send(&format!("S{night}"), &[(1, night)]);
    site.send(&format!("D{night}"), &[(1, 10 * night)]);
}

#[test]
fn the_whole_truth_is_never_appended_beside_new_files() {
    for (sql, from) in [
        ("SELECT * INTO stage.u FROM stage.s UNION ALL SELECT * FROM stage.d", "u"),
        ("WITH b AS (SELECT k FROM stage.d UNION SELECT k FROM stage.s) SELECT k INTO stage.u FROM b", "u"),
        ("SELECT d.k INTO stage.u FROM stage.s s FULL JOIN stage.d d ON d.k = s.k", "u"),
        ("INSERT INTO stage.s SELECT * FROM stage.d", "s"),
        ("MERGE stage.s s USING stage.d d ON d.k = s.k WHEN NOT MATCHED THEN INSERT (k) VALUES (d.k);", "s"),
    ] {
        for mode in ["", "mode = 'history'\nkey = 'k'"] {
            let site = site("", sql, &format!("from = '{from}'\n{mode}"));
            site.night("").fails(2, &["all the rows of d again with each new file of s"]);
        }
    }
}

#[test]
fn a_join_to_the_whole_truth_is_appended() {
    let sql = "SELECT s.k, x.v INTO stage.u FROM stage.s s \
               JOIN (SELECT k, v FROM stage.d UNION SELECT k, v FROM stage.d) x ON x.k = s.k";
    let site = site("", sql, "from = 'u'");
    send_night(&site, 1);
    site.night("").ok();
    send_night(&site, 2);
    send_night(&site, 3);
    site.night("").ok();
    assert_eq!(site.table(), "1,10 1,20 1,30");
}

#[test]
fn snapshots_are_never_recorded_with_a_later_nights_lookups() {
    let site = site("delivery = 'latest'", LOOK_UP, "from = 's'\nmode = 'history'\nkey = 'k'");
    send_night(&site, 1);
    send_night(&site, 2);
    site.night("").ok();
    // The lookup changes with the first of these nights, so both may use it.
    send_night(&site, 3);
    site.send("S4", &[(1, 4)]);
    site.night("").ok();
    assert_eq!(site.query("SELECT v, valid_from, valid_to FROM t ORDER BY v"), "10,1,2 20,2,3 30,3,");
}
