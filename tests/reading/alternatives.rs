//! REDEFINES and 01 levels with no `--when`, and the rules that `inspect` works out.

use serde_json::json;

use super::ways::{Options, Ways, ebcdic, packed};

const ALL: Options<'_> = Options("--alternatives all", r#"alternatives = "all""#, "alternatives = 'all'");

fn inspected(copybook: &str, data: &[u8]) -> String {
    let found = Ways::new(copybook, data).scratch.nybble("inspect DATA -c r.cpy --json").ok().json();
    found["flags"].as_array().unwrap().iter().map(|flag| flag.as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn an_invalid_alternative_needs_rules_and_the_error_offers_them() {
    let copybook = "01 R. 05 KIND PIC X. 05 NOTE PIC X(3). 05 FEE REDEFINES NOTE PIC S9(5) COMP-3.";
    let ways = Ways::new(copybook, &[ebcdic("1"), packed(75, 3), ebcdic("2OWN")].concat());
    let rules = Options(
        "--when NOTE:KIND=2 --when FEE:KIND=1",
        r#"when = ["NOTE:KIND=2", "FEE:KIND=1"]"#,
        "when = 'NOTE:KIND=2', when = 'FEE:KIND=1'",
    );
    assert_eq!(ways.stops(&["record 2, offset 5: field FEE"], rules).gives(rules, 2), "kind,note,fee|1,,75|2,OWN,");
    assert!(ways.stops(&[], ALL).gives(ALL, 2).ends_with(",75|2,OWN,"));
    for more in ["--on-error null", "--on-error reject", "--columns note"] {
        ways.scratch.nybble(&format!("decode DATA -c r.cpy {more}")).fails(1, &["no `when` rule"]);
    }
}

#[test]
fn different_numbers_of_the_same_bytes_need_rules() {
    let copybook = |conditions: &str| {
        format!(
            "01 R. 05 KIND PIC X. {conditions} 05 RATE PIC S9V9(4) COMP-3. 05 DAYS REDEFINES RATE PIC S9(5) COMP-3."
        )
    };
    let data = [ebcdic("1"), packed(425, 3), ebcdic("2"), packed(90, 3)].concat();
    let ways = Ways::new(&copybook(""), &data);
    ways.stops(&["record 1: RATE and DAYS read the same bytes", "KIND=1 could hold RATE or DAYS"], ALL);
    ways.scratch.nybble("inspect DATA -c r.cpy").fails(1, &["no level 88 says which"]);
    let declared = copybook("88 HAS-DAYS VALUE '2' '3'. 88 HAS-RATE VALUE '1'.");
    assert_eq!(inspected(&declared, &data), "--when RATE:KIND=1 --when DAYS:KIND=2,KIND=3");
}

#[test]
fn alternatives_that_agree_need_no_rule() {
    let copybook = "01 R. 05 DUE PIC 9(6). 05 FILLER REDEFINES DUE. 10 YEAR PIC 9(4). 10 MONTH PIC 99.
        05 DUE-TEXT REDEFINES DUE PIC X(6). 05 FEE PIC 9V99. 05 PARTS REDEFINES FEE. 10 EUROS PIC 9. 10 CENTS PIC 99.";
    let data = ebcdic("202603150");
    let rows = Ways::new(copybook, &data).gives(Options::default(), 1);
    assert_eq!(rows, "due,year,month,due_text,fee,euros,cents|202603,2026,3,202603,1.50,1,50");
    assert_eq!(inspected(copybook, &data.repeat(20)), "");
}

#[test]
fn damage_behind_a_redefines_is_not_taken_for_a_record_type() {
    let copybook = "01 R. 05 ID PIC 9. 05 BYTES PIC X(3). 05 FEE REDEFINES BYTES PIC S9(5) COMP-3.";
    let data = [ebcdic("1"), packed(5, 3), ebcdic("2"), vec![0, 0x0B, 0x1C], ebcdic("3"), packed(6, 3)].concat();
    let scratch = Ways::new(copybook, &data).scratch;
    scratch.nybble("decode DATA -c r.cpy").fails(1, &["record 2,", "--when 'FEE:*'"]);
    scratch.nybble("inspect DATA -c r.cpy").fails(1, &["fee is invalid in 1 of 3 records"]);
}

#[test]
fn inspect_tells_record_types_by_their_data_however_late_they_come() {
    let copybook = "01 R. 05 REC-TYPE PIC X. 05 BRANCH PIC XX. 05 BODY PIC X(16).
        05 HOLDER REDEFINES BODY. 10 HOLDER-NO PIC 9(9) COMP. 10 SURNAME PIC X(12).
        05 POSTING REDEFINES BODY. 10 ACCOUNT PIC 9(8). 10 AMOUNT PIC S9(7) COMP-3. 10 FILLER PIC X(4).
        05 FILLER REDEFINES BODY. 10 POSTINGS PIC 9(5). 10 FILLER PIC X(11).";
    let holder = |number: u32| [ebcdic("AN1"), number.to_be_bytes().to_vec(), ebcdic("LINDQVIST   ")].concat();
    let posting = |number: u64| [ebcdic(&format!("BN1{number:08}")), packed(number * 3, 4), ebcdic("    ")].concat();
    let data: Vec<u8> =
        (1..300).flat_map(holder).chain((1..=60_000).flat_map(posting)).chain(ebcdic("ZN160000           ")).collect();
    assert_eq!(
        inspected(copybook, &data),
        "--when HOLDER:REC-TYPE=A --when POSTING:REC-TYPE=B --when POSTINGS:REC-TYPE=Z"
    );
}

#[test]
fn inspect_reads_the_type_codes_of_01_levels_and_of_occurrences() {
    let levels = "01 OPENING. 05 CODE-1 PIC X VALUE 'O'. 05 FEE PIC 9(3)V99.
        01 CLOSING. 05 CODE-2 PIC X VALUE 'C'. 05 DAYS PIC 9(5).";
    assert_eq!(inspected(levels, &ebcdic("O01250C00030")), "--when OPENING:CODE-1=O --when CLOSING:CODE-1=C");

    let table = "01 R. 05 ENTRY OCCURS 2. 10 TAG PIC X. 10 NOTE PIC X(3). 10 FEE REDEFINES NOTE PIC S9(5) COMP-3.";
    let data = [vec![1], packed(75, 3), vec![2], ebcdic("OWN"), vec![2], ebcdic("TAX"), vec![1], packed(8, 3)].concat();
    assert_eq!(inspected(table, &data), "--when NOTE:TAG=X'02' --when FEE:TAG=X'01'");
}

#[test]
fn no_rule_shows_a_sensitive_value() {
    let copybook = "01 R. 05 KIND PIC XX. 05 NOTE PIC X(3). 05 FEE REDEFINES NOTE PIC S9(5) COMP-3.";
    let scratch = Ways::new(copybook, &[ebcdic("Q7"), packed(75, 3), ebcdic("Q8OWN")].concat()).scratch;
    assert!(!scratch.nybble("decode DATA -c r.cpy --sensitive kind").fails(1, &["--when"]).stderr.contains("Q7"));
    assert_eq!(
        scratch.nybble("inspect DATA -c r.cpy --sensitive kind --json").fails(1, &[]).json()["flags"],
        json!([])
    );
}

#[test]
fn text_that_is_read_as_a_binary_number_needs_rules() {
    let copybook = "01 R. 05 KIND PIC X. 05 CODE PIC X(4). 05 SERIAL REDEFINES CODE PIC 9(8) COMP.";
    let serial = [ebcdic("N"), 4711u32.to_be_bytes().to_vec()].concat();
    Ways::new(copybook, &serial).scratch.nybble("decode DATA -c r.cpy").ok();
    let scratch = Ways::new(copybook, &[serial, ebcdic("TLEAD")].concat()).scratch;
    let rules = "--when CODE:KIND=T --when SERIAL:KIND=N";
    scratch.nybble("decode DATA -c r.cpy").fails(1, &["record 2,", "more digits than its picture", rules]);
}
