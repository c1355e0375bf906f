//! Binary data that is read as text is no key.

use crate::load::site::Site;
use crate::support::Scratch;
use crate::support::servers::Postgres;

#[test]
fn a_control_character_in_a_key_stops_every_mode_and_raw_keeps_the_keys_apart() {
    let database = Postgres::shared().database();
    for scratch in [Scratch::new(), Scratch::publishing_to(&database.url())] {
        let site = Site::in_folder(scratch, "", "");
        site.write("row.cpy", "01 R.\n 05 K PIC X(3).\n 05 V PIC X.\n");
        site.write("inbox/S1", b"ABC1\x01\x00\x072");
        site.write("inbox/S2", b"\x01 \x073");
        for mode in ["upsert", "history"] {
            site.configure("", &format!("key = 'k'\nmode = '{mode}'"));
            site.night("").fails(1, &["record 2 of", "S1 has a control character in k", "--raw"]);
        }
        site.configure("delivery = 'all'", "key = 'k'\nmode = 'replace'");
        site.night("").fails(1, &["a control character in k"]);
        site.configure("raw = ['K']", "key = 'k'");
        site.night("").ok();
        assert_eq!(site.query("SELECT v FROM t ORDER BY v"), "1 2 3");
    }
}

#[test]
fn signs_and_accents_in_a_key_and_control_characters_elsewhere_are_text() {
    let site = Site::new("", "");
    site.write("row.cpy", "01 R.\n 05 K PIC X(2).\n 05 V PIC X(2).\n");
    site.write("keys", b"\xB1\x51\xC1\x05");
    site.nybble("load keys --copybook row.cpy --encoding cp037 --table t --key k").ok();
    assert_eq!(site.query("SELECT k FROM t"), "£é");
}
