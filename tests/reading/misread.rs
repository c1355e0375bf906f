//! Files whose every field is valid, but whose rows would be wrong.

use std::process::Stdio;

use super::ways::{Options, Ways, ebcdic, packed};
use crate::support::{Outcome, hex};

const PAYMENT: &str = "01 PAYMENT. 05 ID PIC 9(8). 05 PAYEE PIC X(12). 05 AMOUNT PIC S9(7)V99 COMP-3.";
const NONE: Options<'_> = Options("", "", "");

fn payment(id: u64, payee: &str, cents: u64) -> Vec<u8> {
    [ebcdic(&format!("{id:08}{payee:12}")), packed(cents, 5)].concat()
}

/// Each is for 2.50.
fn payments(count: u64) -> Vec<u8> {
    (1..=count).flat_map(|id| payment(id, "M OKAFOR", 250)).collect()
}

#[test]
fn low_values_that_end_a_file_are_not_rows() {
    let ways = Ways::new(PAYMENT, &[payments(30), vec![0; 25 * 21]].concat());
    let skip = Options("--low-values skip", r#"low_values = "skip""#, "low_values = 'skip'");
    ways.stops(&["record 31, offset 750: the 525 bytes", "low-values"], skip).gives(skip, 30);
    ways.gives(Options("--low-values keep", "low_values = 'keep'", "low_values = 'keep'"), 51);
    Ways::new(PAYMENT, &[payments(30), vec![0; 25 * 20]].concat()).gives(NONE, 50);
    Ways::new(PAYMENT, &[payments(30), vec![0; 25 * 40], payments(1)].concat()).gives(NONE, 71);
}

#[test]
fn the_ends_of_a_file_do_not_depend_on_how_it_is_cut_up() {
    // More than one range of `read_mainframe`, and many batches.
    const COUNT: u64 = 400_000;
    let details = payment(7, "M OKAFOR", 250).repeat(COUNT as usize);
    for (end, phrase) in [(vec![0; 25 * 9000], "low-values"), (payment(0, "TRAILER", 250 * COUNT), "total of a column")]
    {
        let scratch = Ways::new(PAYMENT, &[details.as_slice(), &end].concat()).scratch;
        for threads in ["1", "4"] {
            let select = "SELECT count(*) FROM read_mainframe('DATA', 'r.cpy')";
            scratch.run(&["query", select, "--threads", threads]).fails(1, &["record 400001,", phrase]);
            scratch
                .nybble(&format!("decode DATA -c r.cpy --to none --threads {threads}"))
                .fails(1, &["record 400001,", phrase]);
        }
        let mut piped = scratch.command(&["decode", "-", "-c", "r.cpy", "--to", "none", "--columns", "id"]);
        let mut child = piped.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        std::io::Write::write_all(&mut child.stdin.take().unwrap(), &scratch.read("DATA")).unwrap();
        Outcome::from(child.wait_with_output().unwrap()).fails(1, &["record 400001,", phrase]);
    }
}

#[test]
fn a_header_or_trailer_is_not_a_row() {
    let trailer = Ways::new(PAYMENT, &[payments(40), payment(40, "TRAILER", 0)].concat());
    let skip = Options("--skip-tail 25", "skip_tail = 25", "skip_tail = 25");
    trailer.stops(&["record 41, offset 1000: it is plainly a trailer", "count"], skip).gives(skip, 40);
    let accept = Options("--accept trailer", r#"accept = ["trailer"]"#, "accept = 'trailer'");
    trailer.stops(&[], accept).gives(accept, 41);

    let header = Ways::new(PAYMENT, &[payment(20_260_301, "HDR", 0), payments(40)].concat());
    let skip = Options("--skip-head 25", "skip_head = 25", "skip_head = 25");
    header.stops(&["record 1, offset 0: it is plainly a header", "a date"], skip).gives(skip, 40);
}

#[test]
fn a_marker_word_counts_only_with_a_figure_that_fits() {
    let decode = |first: Vec<u8>, last: Vec<u8>| {
        Ways::new(PAYMENT, &[first, payments(40), last].concat()).scratch.nybble("decode DATA -c r.cpy --to none")
    };
    for last in [payment(99_999_999, "TOTAL", 10_000), payment(0, "TRL 000040", 0), payment(41, "*EOF*", 10_000)] {
        decode(Vec::new(), last).fails(1, &["record 41,", "plainly a trailer"]);
    }
    for payee in ["TRAILER", "TRAILER PARK", "TOTAL OIL", "WEST END", "M OKAFOR"] {
        decode(Vec::new(), payment(41, payee, 1999)).ok();
    }
    decode(Vec::new(), payment(40, "M OKAFOR", 10_000)).ok();
    decode(payment(77, "HEADER", 1999), Vec::new()).ok();
    decode(payment(0, "FILEHDR", 20_260_301), Vec::new()).fails(1, &["plainly a header"]);

    let dated = "01 R. 05 ITEM PIC X(8). 05 SOLD PIC 9(8). 05 QTY PIC 9(4).";
    let goods = ebcdic(&format!("HEADER  202603010007{}TRAILER 202603020007", "HITCH   202603010005".repeat(12)));
    Ways::new(dated, &goods).scratch.nybble("decode DATA -c r.cpy").ok();
}

#[test]
fn a_trailer_that_is_rejected_is_no_row() {
    let scratch = Ways::new(PAYMENT, &[payments(40), ebcdic(&format!("{:25}", "TRAILER 00000040"))].concat()).scratch;
    scratch.nybble("decode DATA -c r.cpy --on-error reject").ok().says(&["decoded 40 rows", "rejected 1 record"]);
    scratch.nybble("decode DATA -c r.cpy --on-error null").fails(1, &["plainly a trailer"]);
    scratch.nybble("decode DATA -c r.cpy").fails(1, &["may be a trailer", "--skip-tail 25"]);
}

#[test]
fn a_short_last_line_with_no_line_end_is_cut_off() {
    let lines = |text: &str| {
        let keys = "format = 'text'\nencoding = 'ascii'";
        let given = Options("--format text --encoding ascii", keys, "format = 'text', encoding = 'ascii'");
        Ways::new("01 R. 05 N PIC 99. 05 TOWN PIC X(6).", text.as_bytes()).with(given)
    };
    let accept = Options("--accept short-last-line", r#"accept = ["short-last-line"]"#, "accept = 'short-last-line'");
    let rows = lines("01BERLIN\r\n02BERN").stops(&["record 2", "6 of 8 bytes", "cut off"], accept).gives(accept, 2);
    assert_eq!(rows, "n,town|1,BERLIN|2,BERN");
    for whole in ["01BERLIN\n02BERN\n", "01BERN\n02BERLIN"] {
        lines(whole).gives(NONE, 2);
    }
}

#[test]
fn text_of_the_other_family_is_not_read() {
    let copybook = "01 R. 05 PAYEE PIC X(10). 05 TOWN PIC X(8).";
    let text = "M OKAFOR  LAGOS   L SILVA   PORTO   ";
    let ascii = Options("--encoding ascii", r#"encoding = "ascii""#, "encoding = 'ascii'");
    let rows = Ways::new(copybook, text.as_bytes())
        .stops(&["record 1: the text of PAYEE is plainly ASCII"], ascii)
        .gives(ascii, 2);
    assert_eq!(rows, "payee,town|M OKAFOR,LAGOS|L SILVA,PORTO");

    let scratch = Ways::new(copybook, &ebcdic(text)).scratch;
    scratch.nybble("decode DATA -c r.cpy --encoding windows-1252").fails(1, &["plainly EBCDIC", "--encoding cp037"]);
    scratch.nybble("decode DATA -c r.cpy --encoding windows-1252 --accept foreign-text").ok();

    let scratch = Ways::new(copybook, &[ebcdic("M OKAFOR  "), b"LAGOS   ".to_vec()].concat().repeat(9)).scratch;
    scratch.nybble("decode DATA -c r.cpy").fails(1, &["--field-encodings TOWN=ascii"]);
    assert!(
        scratch.nybble("decode DATA -c r.cpy --field-encodings TOWN=ascii").ok().stdout.ends_with("M OKAFOR,LAGOS\n")
    );
}

#[test]
fn a_year_below_1000_is_a_date_without_its_century() {
    let dates = Options("--dates DUE=YYYYMMDD", "dates = { due = 'YYYYMMDD' }", "dates = 'due=YYYYMMDD'");
    let ways = Ways::new("01 R. 05 DUE PIC 9(8).", &ebcdic("000101011000010100260301")).with(dates);
    let accept = Options("--accept early-years", r#"accept = ["early-years"]"#, "accept = 'early-years'");
    let rows = ways.stops(&["record 3,", "DUE", "below 1000"], accept).gives(accept, 3);
    assert_eq!(rows, "due|0001-01-01|1000-01-01|0026-03-01");
}

#[test]
fn spaces_in_a_binary_field_need_a_choice_unless_it_uses_its_whole_range() {
    let data = hex("0007 4040 4041");
    let ways = Ways::new("01 R. 05 QTY PIC S9(4) COMP.", &data);
    let null = Options("--binary-spaces null", r#"binary_spaces = "null""#, "binary_spaces = 'null'");
    assert_eq!(ways.stops(&["record 2,", "QTY"], null).gives(null, 3), "qty|7|\"\"|16449");
    let number = Options("--binary-spaces number", r#"binary_spaces = "number""#, "binary_spaces = 'number'");
    assert_eq!(ways.stops(&[], number).gives(number, 3), "qty|7|16448|16449");
    for copybook in [
        "01 R. 05 QTY PIC S9(4) COMP-5.",
        "01 R. 05 QTY PIC 9(4) COMP-X.",
        "EXEC SQL DECLARE T TABLE (QTY SMALLINT) END-EXEC. 01 R. 05 QTY PIC S9(4) COMP.",
        "01 DCLSTOCK. 10 QTY PIC S9(4) USAGE COMP.",
    ] {
        assert_eq!(
            Ways::new(copybook, &data).scratch.nybble("decode DATA -c r.cpy").ok().stdout,
            "qty\n7\n16448\n16449\n"
        );
    }
}

#[test]
fn padding_is_not_blank_rows() {
    let padded = |length: usize| -> Vec<u8> {
        payments(12).chunks(25).flat_map(|record| [record, &vec![0x40; length - 25]].concat()).collect()
    };
    let length = Options("--record-length 75", "record_length = 75", "record_length = 75");
    Ways::new(PAYMENT, &padded(75)).stops(&["record 2 is blank"], length).gives(length, 12);
    for length in [50, 75, 80, 133, 400] {
        let found = Ways::new(PAYMENT, &padded(length)).scratch.nybble("inspect DATA -c r.cpy --json").ok().json();
        assert_eq!(found["flags"], serde_json::json!(["--record-length", length.to_string()]));
    }
}
