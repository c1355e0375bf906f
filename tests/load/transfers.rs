//! Files that are not whole yet, where no `ready` says so.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

use super::command::load;
use super::site::{PUBLISH, SOURCE, Site, finish, records};

fn numbered(keys: std::ops::Range<u32>) -> Vec<(u32, u32)> {
    keys.map(|number| (number % 100, number / 100)).collect()
}

fn count(site: &Site) -> String {
    site.query("SELECT count(*) AS n FROM t")
}

#[test]
fn temporary_names_match_no_wildcard_unless_the_pattern_spells_them() {
    let site = Site::new("", "");
    site.send("S0", &[(1, 10)]);
    for name in ["S1.filepart", "S2.PART", "S3.partial", "S4.Tmp", "S5.crdownload", "S6~"] {
        site.send(name, &[(2, 20)]);
    }
    site.night("--strict").ok().says(&["1 file loaded", "S2.PART is left alone"]);
    site.write("night.toml", SOURCE.replace("S*", "*.PART") + PUBLISH);
    site.night("").ok();
    assert_eq!(site.table(), "1,10 2,20");
}

#[test]
fn load_refuses_a_temporary_name_among_its_files() {
    let site = Site::new("", "");
    site.send("S1", &[(1, 10)]);
    site.send("S2.part", &[(2, 20)]);
    load(&site, "inbox/S1 inbox/S2.part").fails(1, &["S2.part", "has not finished"]);
    load(&site, "inbox/S2.part --ready atomic").ok();
    assert_eq!(site.table(), "2,20");
}

#[test]
fn a_file_that_is_open_for_writing_waits_unless_arrival_is_atomic() {
    let site = Site::new("", "");
    site.send("S1", &[(1, 10)]);
    site.send("S2", &[(2, 20)]);
    let reader = File::open(site.path("inbox/S1")).unwrap();
    let writer = site.hold_open("inbox/S2");
    site.night("").ok().says(&["1 file loaded, 1 file waiting", "holds it open for writing"]);
    site.night("--strict").fails(6, &["1 waiting file"]);
    load(&site, "inbox/S2").fails(1, &["holds it open for writing", "--ready atomic"]);
    site.configure("ready = 'atomic'", "");
    site.night("").ok();
    assert_eq!(site.table(), "1,10 2,20");
    drop((reader, writer));
}

#[test]
fn a_file_that_is_still_growing_is_loaded_whole() {
    let site = Site::new("", "");
    let append = |key| {
        let mut file = File::options().create(true).append(true).open(site.path("inbox/S1")).unwrap();
        file.write_all(records(&[(key, 0)]).as_bytes()).unwrap();
    };
    append(0);
    let run = site.start_night();
    for key in 1..30 {
        std::thread::sleep(Duration::from_millis(100));
        append(key);
    }
    finish(run).ok();
    assert_eq!(count(&site), "30");
}

#[test]
fn a_file_from_a_clock_that_is_ahead_loads() {
    let site = Site::new("", "");
    site.send("S1", &[(1, 10)]);
    site.date("inbox/S1", SystemTime::now() + Duration::from_secs(86_400));
    site.night("").ok().says(&["1 file loaded"]);
}

#[test]
fn a_file_that_grows_in_the_archive_stops_the_next_run() {
    for publish in ["", "key = 'k'"] {
        let site = Site::new("archive = 'done'", publish);
        site.send("S1", &[(1, 10)]);
        site.night("").ok();
        site.write("done/S1", records(&[(1, 10), (2, 20)]));
        site.send("S2", &[(3, 30)]);
        site.night("").fails(1, &["S1 has grown", "--reload", "done/S1"]);
        assert_eq!(site.table(), "1,10");
        site.night("--reload done/S1").ok();
        site.night("").ok().says(&["nothing new"]);
        assert_eq!(site.table(), "1,10 2,20 3,30");
    }
}

#[test]
fn a_grown_file_is_reloaded_from_under_its_second_name_in_a_subfolder() {
    let site = Site::new("archive = 'done'\non_resend = 'new'", "");
    site.write("night.toml", String::from_utf8(site.read("night.toml")).unwrap().replace("S*", "*/S"));
    for key in 1..=2 {
        site.send("east/S", &[(key, 0)]);
        site.night("").ok();
    }
    let second = format!("done/east/{}", site.list("done/east")[1]);
    site.write(&second, records(&[(2, 0), (3, 0)]));
    site.send("east/S", &[(4, 0)]);
    site.night("").fails(1, &["east/S has grown", &second]);
    site.night(&format!("--reload {second}")).ok();
    site.night("--reload done/east/S").ok();
    assert_eq!(site.table(), "1,0 2,0 3,0 4,0");
}

#[test]
fn an_append_refuses_a_file_that_starts_with_the_whole_of_another_of_any_size() {
    for rows in [1, 10, 100, 1000] {
        let site = Site::new("", "");
        site.send("S.cut", &numbered(0..rows));
        site.night("").ok();
        site.remove("inbox/S.cut");
        site.send("S.whole", &numbered(0..3 * rows));
        site.night("").fails(1, &["starts with the whole of S.cut", "--reload"]);
        site.night("--reload inbox/S.whole").ok();
        assert_eq!(count(&site), (3 * rows).to_string());
    }
}

#[test]
fn a_file_and_its_start_are_not_appended_in_one_run() {
    for (first, second) in [(5, 20), (20, 5)] {
        let site = Site::new("", "");
        site.send("S1", &numbered(0..first));
        site.send("S2", &numbered(0..second));
        site.night("").fails(1, &["S1", "identity"]);
    }
}

#[test]
fn a_header_that_every_file_has_is_neither_a_start_nor_a_duplicate() {
    let types = "record = [{ group = 'ROW', when = { code_1 = 'H' } }, { group = 'ROW', when = { code_1 = 'A' }, table = 's' }]\n";
    let site = Site::new("", "");
    site.write("night.toml", SOURCE.replace("table = 's'\n", types) + PUBLISH);
    for (name, rows) in [("S1", ""), ("S2", ""), ("S3", "010100A")] {
        site.write(&format!("inbox/{name}"), format!("000000H{rows}"));
        site.night("").ok();
    }
    assert_eq!(site.table(), "1,10");
}

#[test]
fn new_rows_wait_for_a_lookup_that_is_on_its_way() {
    let site = super::lookups::site("", super::lookups::LOOK_UP, "from = 's'");
    super::lookups::send_night(&site, 1);
    site.night("").ok();
    super::lookups::send_night(&site, 2);
    let writer = site.hold_open("inbox/D2");
    site.night("").fails(1, &["D2 is not ready", "--wait"]);
    drop(writer);
    site.night("").ok();
    assert_eq!(site.table(), "1,10 1,20");
}

#[test]
fn a_manifest_may_have_any_line_ends() {
    for end in ["\r", "\r\n", "\u{85}"] {
        let site = Site::new("ready = { manifest = 'inbox/*.txt' }", "");
        site.send("S1", &[(1, 10)]);
        site.send("S2", &[(2, 20)]);
        fs::write(site.path("inbox/sent.txt"), format!("S1 7{end}S2 7{end}\u{1a}")).unwrap();
        site.night("--strict").ok().says(&["2 files loaded"]);
    }
}
