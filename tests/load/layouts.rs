//! Copybooks that change.

use super::site::{COPYBOOK, Site};

const WIDER: &str = "01 ROW.\n 05 K PIC 99.\n 05 V PIC 9(8)V99.\n 05 NOTE PIC X(3).\n";

#[test]
fn a_change_stops_the_run_until_it_is_accepted() {
    let site = Site::new("", "");
    site.send("S1", &[(1, 10)]);
    site.night("").ok();
    site.write(
        "row.cpy",
        format!("      * Retyped\r\n{}", COPYBOOK.to_lowercase().replace("999", "9(3)").replace("05", "10")),
    );
    site.send("S2", &[(2, 20)]);
    site.night("").ok();

    site.write("row.cpy", WIDER);
    site.write("inbox/S3", "030000003050new");
    let difference =
        ["- VER: 9(1), 1 bytes at offset 5", "~ V: was 9(3), 3 bytes at offset 2, is 9(8)V9(2)", "+ NOTE: X(3)"];
    site.night("").fails(1, &difference).says(&["--accept-layout"]);
    site.night("--accept-layout").ok().says(&["dbo.t gains the column note", "dbo.t.v widens"]);
    site.write("inbox/S4", "040000004000   ");
    site.night("").ok();
    assert_eq!(site.table(), "1,10.00 2,20.00 3,30.50 4,40.00");

    site.write("row.cpy", WIDER.replace("K PIC 99", "K PIC XX"));
    site.write("inbox/S5", "050000005000   ");
    site.night("--accept-layout").fails(1, &["k: int32 in the table, varchar offered"]);
}

#[test]
fn a_late_file_is_read_with_the_layout_of_its_day() {
    let layouts = "layouts = [{ from = 2026-03-03, copybook = 'wider.cpy' }]";
    let site = Site::new(&format!("sequence = 'date'\non_gap = 'allow'\non_late = 'allow'\n{layouts}"), "");
    site.write("wider.cpy", WIDER);
    site.send("S.20260301", &[(1, 10)]);
    site.write("inbox/S.20260303", "030000003050new");
    site.night("").ok();
    site.send("S.20260302", &[(2, 20)]);
    site.night("").ok();
    assert_eq!(site.query("SELECT k, v, note, ver FROM t ORDER BY k"), "1,10.00,,0 2,20.00,,0 3,30.50,new,");
}
