//! CSV for spreadsheets, and CSV as people type it.

use super::ways::{Ways, ebcdic};

const NOTE: &str = "01 R. 05 ID PIC 9. 05 NOTE PIC X(18).";

fn notes(texts: &[&str]) -> Vec<u8> {
    texts.iter().flat_map(|text| ebcdic(&format!("1{text:18}"))).collect()
}

#[test]
fn formulas_are_guarded_and_counted_and_encode_takes_the_guard_off() {
    let formulas = ["=A1", "@NOW()", "+A1", "-2+3", " =A1", "\t=A1", "'=A1", "-1*9"];
    let plain = ["-", "-12.50", "+1 (555) 010-0199", "-1.5E+10", "'TIS", "A=B"];
    let scratch = Ways::new(NOTE, &notes(&[formulas.as_slice(), &plain].concat())).scratch;
    let rows =
        formulas.map(|text| format!("1,\"'{text}\"\n")).concat() + &plain.map(|text| format!("1,{text}\n")).concat();
    let decoded = scratch.nybble("decode DATA -c r.cpy").ok().says(&["guarded 8 cells"]);
    let select = "SELECT id, note FROM read_mainframe('DATA', 'r.cpy')";
    let queried = scratch.run(&["query", select]).ok().says(&["guarded 8 cells"]);
    assert_eq!([decoded.stdout, queried.stdout], [format!("id,note\n{rows}"), format!("id,note\n{rows}")]);
    assert!(scratch.run(&["query", select, "--no-guard-formulas"]).ok().stdout.starts_with("id,note\n1,=A1\n"));

    for flag in ["", "--no-guard-formulas"] {
        scratch.nybble(&format!("decode DATA -c r.cpy -o rows.csv {flag}")).ok();
        scratch.nybble(&format!("encode rows.csv -c r.cpy -o BACK {flag}")).ok();
        assert_eq!(scratch.read("BACK"), scratch.read("DATA"));
    }
}

#[test]
fn encode_takes_a_space_after_a_comma_and_accents_apart_from_their_letters() {
    let scratch = Ways::new(NOTE, &[]).scratch;
    for (csv, note) in [
        ("id, note\n1, OPEN\n", "OPEN"),
        ("id, note\n1, \"A, B\"\n", "A, B"),
        ("id, note\n1,   \" B\"\n", " B"),
        ("id,note\n1, \"A, B\"\n", "A, B"),
        ("note; id\r\nOPEN; 1\r\n", "OPEN"),
        ("id,note\n1, INDENTED\n", " INDENTED"),
        ("id,note\n1,Cafe\u{301} Zoe\u{308}\n", "Café Zoë"),
    ] {
        scratch.write("rows.csv", csv);
        scratch.nybble("encode rows.csv -c r.cpy -o BACK").ok();
        assert_eq!(scratch.read("BACK"), notes(&[note]), "{csv}");
    }
}
