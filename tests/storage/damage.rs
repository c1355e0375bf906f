//! A damaged file is an error for whatever reads it.

use crate::load::site::Site;

const FOLDER: &str = "warehouse/data/main/t";

/// A table of two data files, and a delete file for the first.
fn upserted() -> Site {
    let site = Site::new("", "key = 'k'");
    site.send("S1", &(0..99).map(|key| (key, key * 7)).collect::<Vec<_>>());
    site.night("").ok();
    site.send("S2", &[(5, 1)]);
    site.night("").ok();
    site
}

#[test]
fn every_reader_names_a_data_or_delete_file_with_a_flipped_bit() {
    let site = upserted();
    let rows = site.table();
    assert_eq!(site.nybble("maintain --verify --json").ok().json()["files_verified"], 3);
    site.send("S3", &[(5, 2), (6, 2)]);
    for name in site.list(FOLDER) {
        let path = format!("{FOLDER}/{name}");
        let whole = site.read(&path);
        for at in [0, 30, whole.len() / 2, whole.len() - 6] {
            let mut damaged = whole.clone();
            damaged[at] ^= 4;
            site.write(&path, damaged);
            site.run(&["query", "SELECT sum(v) FROM t"]).fails(1, &[&name, "is damaged", "maintain --verify"]);
        }
        site.night("").fails(1, &[&name, "is damaged"]);
        site.nybble("maintain").fails(1, &[&name, "is damaged"]);
        site.nybble("maintain --verify").fails(1, &["1 of the warehouse's 3 files", &name]);
        site.write(&path, &whole[..whole.len() - 1]);
        site.run(&["query", "SELECT count(*) FROM t"]).fails(1, &[&name, "is damaged"]);
        site.write(&path, whole);
    }
    assert_eq!(site.table(), rows);
    site.night("").ok();
}

#[test]
fn verify_lists_every_fault_and_covers_earlier_snapshots() {
    let site = upserted();
    let earlier = site.list(FOLDER);
    site.nybble("maintain").ok().says(&["compacted 2 files into 1"]);
    site.remove(&format!("{FOLDER}/{}", earlier[0]));
    site.write(&format!("{FOLDER}/{}", earlier[1]), "");
    site.nybble("maintain --verify").fails(1, &["2 of the warehouse's 4 files", &earlier[0], &earlier[1]]);
    site.nybble("maintain --keep 0s --grace 0s").ok();
    site.nybble("maintain --verify").ok().says(&["verified the catalog and 1 file"]);
}

#[test]
fn a_large_file_is_checked_where_it_is_read() {
    let site = Site::new("", "");
    site.write("row.cpy", "01 R.\n 05 K PIC 9(18).\n 05 V PIC 9(18).\n 05 W PIC 9(18).\n");
    let mut random = fastrand::Rng::with_seed(1);
    site.write("inbox/S1", (0..150_000).map(|_| format!("{:018}", random.u64(..10_u64.pow(18)))).collect::<String>());
    site.night("").ok();
    let path = format!("{FOLDER}/{}", site.list(FOLDER)[0]);
    let (least, mut bytes) = (site.query("SELECT min(k) FROM t"), site.read(&path));
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    site.write(&path, bytes);
    assert_eq!(site.query("SELECT min(k) FROM t"), least);
    site.run(&["query", "SELECT min(v) FROM t"]).fails(1, &["do not match their checksum"]);
    site.nybble("maintain --verify").fails(1, &["is damaged"]);
}
