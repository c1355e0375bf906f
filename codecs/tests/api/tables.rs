//! Alternatives, record types, child tables and control totals.

use serde_json::{Value, json};

use crate::support::{Layout, assert_says};

const BATCHES: &str = "
    01 HEAD. 05 KIND PIC X. 05 BRANCH PIC XX.
    01 DETAIL. 05 KIND PIC X. 05 AMOUNT PIC S99V9.
    01 TRAIL. 05 KIND PIC X. 05 LINES PIC 9(5). 05 TOTAL PIC S9(6)V99.";

fn lines(mut options: Value) -> Layout {
    (options["encoding"], options["format"]) = (json!("ascii"), json!("text"));
    Layout::new(BATCHES, options)
}

fn batches() -> Layout {
    let totals = json!({ "of": "details", "count": "lines", "sums": { "total": "amount" } });
    lines(json!({ "record": [
        { "table": "heads", "group": "HEAD", "when": { "kind": "H" } },
        { "table": "details", "group": "DETAIL", "when": { "kind": ["D", "E"] }, "parent": "heads", "carry": ["branch"] },
        { "group": "TRAIL", "when": { "kind": "T" }, "totals": totals },
    ] }))
}

#[test]
fn record_types_go_to_their_tables_with_their_header() {
    let file = b"HNY\nD125\nE02N\nT000020000100{\nHLA\nD001\nT000010000001{\n";
    assert_eq!(batches().csv(file).unwrap(), "kind,branch|H,NY|H,LA|kind,amount,branch|D,12.5,NY|E,-2.5,NY|D,0.1,LA");
}

#[test]
fn headers_and_totals_hold_across_batches() {
    let file = format!("HNY\n{}T200000020000{{\n", "D001\n".repeat(20_000));
    let csv = batches().csv(file.as_bytes()).unwrap();
    assert_eq!(csv.matches("|D,0.1,NY").count(), 20_000);
}

#[test]
fn a_file_that_disagrees_with_its_trailer_is_refused() {
    for (file, phrase) in [
        ("HNY\nD125\n", "it has no trailer"),
        ("HNY\nD125\nT000020000125{\n", "lines is 2, but the count of records is 1"),
        ("HNY\nD125\nT000010000125A\n", "total is 12.51, but the records add up to 12.50"),
        ("HNY\nD125\nT000010000125{\nD001\n", "follow its last trailer"),
        ("D125\nT000010000125{\n", "record 1"),
        ("HNY\nX125\n", "matches no `when` rule, with KIND = \"X\""),
    ] {
        assert_says(batches().csv(file.as_bytes()), &[phrase]);
    }
}

#[test]
fn all_alternatives_are_read_on_request_and_with_rules_only_one() {
    let columns = "head_kind,branch,detail_kind,amount,trail_kind,lines,total";
    assert_says(lines(json!({})).csv(b"HNY\nD125"), &["--when HEAD:KIND=H --when DETAIL:KIND=D"]);
    assert_eq!(
        lines(json!({ "alternatives": "all" })).csv(b"HNY\nD125"),
        Ok(format!("{columns}|H,NY,H,,H,,|D,12,D,12.5,D,,"))
    );
    let ruled = lines(json!({ "when": ["HEAD:KIND=H", "DETAIL:*"] }));
    assert_eq!(ruled.csv(b"HNY\nD125"), Ok(format!("{columns}|H,NY,,,,,|,,D,12.5,,,")));
    assert_says(ruled.csv(b"D1x5"), &["AMOUNT"]);
}

#[test]
fn a_child_table_has_its_parents_key_and_an_index() {
    let copybook = "01 R. 05 ID PIC 9. 05 N PIC 9. 05 LINE OCCURS 0 TO 3 DEPENDING ON N. 10 SKU PIC X. 05 LAST PIC X.";
    let child = json!([{ "table": "lines", "occurs": "LINE", "key": ["id"] }]);
    let layout =
        Layout::new(copybook, json!({ "encoding": "ascii", "format": "odo", "child": child, "on_error": "reject" }));
    assert_eq!(
        layout.csv(b"12ABx20y?1Qq31Cz").unwrap(),
        "id,n,last|1,2,x|2,0,y|3,1,z|id,line_index,sku|1,1,A|1,2,B|3,1,C"
    );
}

#[test]
fn a_copy_of_a_sensitive_column_is_sensitive() {
    let copybook = "01 R. 05 CARD PIC 9. 05 ALIAS REDEFINES CARD PIC X. 05 N PIC 9. 05 LINE OCCURS 2. 10 SKU PIC X.";
    let child = json!([{ "table": "lines", "occurs": "LINE", "key": ["n", "card"] }]);
    let tables = Layout::new(copybook, json!({ "child": child, "sensitive": ["card"] })).decoder().unwrap().tables();
    assert_eq!(tables.iter().map(|table| table.sensitive.join(" ")).collect::<Vec<_>>(), ["card alias", "card"]);
}

#[test]
fn a_rule_chooses_the_alternatives_around_its_own_and_may_list_values() {
    let copybook = "01 R. 05 K PIC X. 05 A. 10 N PIC 99. 10 T REDEFINES N PIC XX. 05 B REDEFINES A PIC XX.";
    let layout = Layout::new(copybook, json!({ "encoding": "ascii", "when": ["B:*", "N:K=1,K=2", "T:K=3"] }));
    assert_eq!(layout.csv(b"1112223tt4bb").as_deref(), Ok("k,n,t,b|1,11,,|2,22,,|3,,tt,|4,,,bb"));
    assert_says(layout.csv(b"1x1"), &["field N"]);
}

/// Walks are remembered by their counters, up to a limit. Here there are more of them, and each comes twice.
#[test]
fn records_of_many_shapes_each_get_their_own_values() {
    let copybook = "01 R.\n 05 N PIC 99.\n 05 A PIC 9 OCCURS 0 TO 24 DEPENDING ON N.\n 05 M PIC 99.\n \
                    05 B PIC X OCCURS 0 TO 24 DEPENDING ON M.\n 05 Z PIC 9(4).";
    let layout = Layout::new(copybook, json!({"encoding": "ascii", "format": "text"}));
    let (mut random, mut file, mut expected) = (fastrand::Rng::with_seed(1), String::new(), Vec::new());
    for row in 0..2 * 25 * 25 {
        let (n, m) = (row % 25, row / 25 % 25);
        // A blank is a null among the occurrences that are there.
        let a: String = (0..n).map(|_| random.choice("0123456789 ".chars().collect::<Vec<_>>()).unwrap()).collect();
        let b: String = (0..m).map(|_| random.alphabetic()).collect();
        file += &format!("{n:02}{a}{m:02}{b}{row:04}\n");
        let cells = |text: &str| format!("{text:24}").chars().map(|c| format!("{c},")).collect::<String>();
        expected.push(format!("{n},{}{m},{}{row}", cells(&a), cells(&b)).replace(' ', ""));
    }
    let csv = layout.csv(file.as_bytes()).unwrap();
    assert_eq!(csv.split('|').skip(1).collect::<Vec<_>>(), expected);
}
