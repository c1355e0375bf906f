//! The order that names imply, where no `sequence` is set.

use std::time::{Duration, SystemTime};

use super::site::Site;

/// Noon of a day, in days since 1970.
pub fn noon(day: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(day * 86_400 + 43_200)
}

/// 2025-01-02.
const ARRIVAL: u64 = 20_090;

fn send(site: &Site, name: &str, rows: &[(u32, u32)]) {
    site.send(name, rows);
    site.date(&format!("inbox/{name}"), noon(ARRIVAL));
}

const EARLIER_AND_LATER: [(&str, &str); 13] = [
    ("S9", "S10"),
    ("S.20241231", "S.20250101"),
    ("S.12312024", "S.01012025"),
    ("S.31122024", "S.01012025"),
    ("S_31-12-2024.dat", "S_01-01-2025.dat"),
    ("S.123124", "S.010125"),
    ("S.D24366", "S.D25001"),
    ("S.1231", "S.0101"),
    ("S.31DEC2024", "S.01JAN2025"),
    ("S.122024", "S.012025"),
    ("S.20241231.T2359", "S.20250101.T0001"),
    ("S.20250101093000", "S.20250101170000"),
    ("S.G9999V00", "S.G0001V00"),
];

#[test]
fn files_of_one_run_load_in_the_order_of_their_dates_or_numbers() {
    for (earlier, later) in EARLIER_AND_LATER {
        let site = Site::new("", "key = 'k'");
        send(&site, earlier, &[(1, 10)]);
        send(&site, later, &[(1, 20)]);
        site.night("").ok();
        assert_eq!(site.table(), "1,20", "{earlier} and {later}");
    }
}

#[test]
fn a_file_that_comes_after_a_later_one_is_late() {
    for (earlier, later) in EARLIER_AND_LATER {
        let site = Site::new("", "key = 'k'");
        send(&site, later, &[(1, 20)]);
        site.night("").ok();
        send(&site, earlier, &[(1, 10)]);
        site.night("").fails(1, &[earlier, &format!("it is late: {later}")]);
    }
}

#[test]
fn the_spelling_nearest_the_arrival_decides_and_a_tie_names_sequence() {
    // The twelfth of November and the eleventh of December, either way round.
    let site = Site::new("", "key = 'k'");
    send(&site, "S.11122024", &[(1, 10)]);
    send(&site, "S.12112024", &[(1, 20)]);
    site.night("").fails(1, &["MMDDYYYY", "DDMMYYYY", "sequence"]);

    let site = Site::new("", "key = 'k'");
    send(&site, "S.12012024", &[(1, 10)]);
    send(&site, "S.01022025", &[(1, 20)]);
    send(&site, "S.12022024", &[(1, 15)]);
    site.night("").ok();
    assert_eq!(site.table(), "1,20");
}

#[test]
fn digits_beside_the_date_separate_series_and_no_gap_is_reported() {
    let site = Site::new("", "key = 'k'");
    for (name, value) in [("S.017.20250102", 10), ("S.004.20241220", 20), ("S.004.20250102", 30)] {
        send(&site, name, &[(1, value)]);
        site.night("--strict").ok();
    }
    send(&site, "S.017.20250101", &[(1, 40)]);
    site.night("").fails(1, &["it is late: S.017.20250102"]);
}

#[test]
fn names_that_say_nothing_of_the_order_are_never_late() {
    let site = Site::new("sequence = 'none'", "key = 'k'");
    for (name, value) in [("S31", 10), ("S01", 20)] {
        send(&site, name, &[(1, value)]);
        site.night("").ok();
    }
    assert_eq!(site.table(), "1,20");
}

#[test]
fn the_newest_snapshot_is_the_one_with_the_latest_date() {
    let site = Site::new("delivery = 'latest'", "mode = 'replace'");
    send(&site, "S.12312024", &[(1, 10)]);
    site.night("").ok();
    send(&site, "S.01022025", &[(1, 30)]);
    site.night("").ok();
    send(&site, "S.01012025", &[(1, 20)]);
    site.night("").ok().says(&["passed over"]);
    assert_eq!(site.table(), "1,30");
}

#[test]
fn an_older_set_does_not_replace_a_newer_one() {
    for sequence in ["", "sequence = 'date'"] {
        let site = Site::new(&format!("delivery = 'all'\narchive = 'done'\n{sequence}"), "mode = 'replace'");
        let send_set = |day: u32| {
            send(&site, &format!("S.EAST.2025010{day}"), &[(1, day)]);
            send(&site, &format!("S.WEST.2025010{day}"), &[(2, day)]);
        };
        send_set(2);
        site.night("").ok();
        send_set(1);
        site.night("").fails(1, &["but older than", "--allow-late"]);
        site.night("--allow-late").ok();
        assert_eq!(site.table(), "1,1 2,1");
    }
}

#[test]
fn the_same_content_under_other_digits_needs_identity_only_in_an_append() {
    for (identity, table) in [("name", "1,10 1,10"), ("content", "1,10")] {
        for is_one_run in [false, true] {
            let site = Site::new("", "");
            send(&site, "S.20250101", &[(1, 10)]);
            if !is_one_run {
                site.night("").ok();
            }
            send(&site, "S.20250102", &[(1, 10)]);
            site.night("").fails(1, &["S.20250102", "identity"]);
            site.configure(&format!("identity = '{identity}'"), "");
            site.night("").ok();
            assert_eq!(site.table(), table);
        }
    }
    let site = Site::new("", "key = 'k'");
    send(&site, "S.20250101", &[(1, 10)]);
    send(&site, "S.20250102", &[(1, 10)]);
    site.night("").ok();
}
