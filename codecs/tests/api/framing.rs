//! Where records begin and end.

use nybble_codecs::Event;
use serde_json::{Value, json};

use crate::support::{Layout, assert_says, hex};

const ITEM: &str = "01 R. 05 N PIC 99. 05 T PIC X(3).";

fn read(options: Value, bytes: &str) -> Result<String, String> {
    Layout::new(ITEM, options).csv(&hex(bytes))
}

#[test]
fn each_framing_gives_the_same_rows() {
    for (options, bytes) in [
        (json!({}), "F0F1C1C2C3 F0F2C44040"),
        (json!({ "record_length": 6, "skip_head": 1, "skip_tail": 2 }), "FF F0F1C1C2C3 00 F0F2C44040 00 FFFF"),
        (json!({ "format": "rdw" }), "00090000 F0F1C1C2C3 00070000 F0F2C4"),
        (
            json!({ "format": "rdw", "rdw_order": "little", "rdw_excludes_header": true }),
            "00000500 F0F1C1C2C3 00000300 F0F2C4",
        ),
        (json!({ "format": "bdw" }), "00140000 00090000 F0F1C1C2C3 00070000 F0F2C4"),
        (json!({ "format": "bdw" }), "80000014 00090000 F0F1C1C2C3 00070000 F0F2C4"),
        (
            json!({ "format": "bdw" }),
            "00090000 00050100 F0  000A0000 00060300 F1C1  00110000 00060200 C2C3 00070000 F0F2C4",
        ),
        (json!({ "format": "text" }), "F0F1C1C2C3 15 15 F0F2C4 0D25"),
        (json!({ "format": "text", "encoding": "ascii" }), "EFBBBF 3031414243 0D0A 303244 0A 1A"),
    ] {
        assert_eq!(read(options.clone(), bytes).as_deref(), Ok("n,t|1,ABC|2,D"), "{options}");
        assert_eq!(read(options, "").as_deref(), Ok("n,t"));
    }
}

#[test]
fn leftover_or_missing_bytes_are_an_error_that_gives_the_sizes() {
    let (rdw, bdw) = (json!({ "format": "rdw" }), json!({ "format": "bdw" }));
    for (options, bytes, phrase) in [
        (&json!({}), "F0F1C1C2C3 F0F2", "7 bytes is not a multiple of the record length, 5"),
        (
            &rdw,
            "00090000 F0F1C1C2C3 00090000 F0F2",
            "record 2, offset 9: the record needs 5 bytes, but the file ends after 2",
        ),
        (&rdw, "000A0000 F0F1C1C2C3C4", "it has 6 bytes, but its layout has only 5"),
        (&rdw, "00050000 F0", "the record ends partway through it"),
        (&rdw, "00030000", "00 03 00 00 is not a record descriptor word"),
        (&bdw, "00140000 00090000 F0F1C1C2C3", "the file ends 7 bytes before its last block does"),
        (&bdw, "00090000 00050100 F0", "ends inside a spanned record"),
        (&bdw, "00090000 00050200 F0", "out of order"),
        (&bdw, "FFFFFFFF 00090000", "is not a block descriptor word"),
    ] {
        assert_says(read(options.clone(), bytes), &[phrase]);
    }
}

#[test]
fn a_wrong_framing_is_refused_even_where_every_field_would_pass() {
    let text = |options| Layout::new("01 R. 05 T PIC X(4).", options);
    assert_says(text(json!({})).csv(&hex("00080000 C1C2C3C4").repeat(3)), &["descriptor words", "--format rdw"]);
    assert_says(text(json!({})).csv(&hex("C1C2C3C4 25").repeat(4)), &["line end", "--format text"]);
    let blocked = Layout::new("01 R. 05 T PIC X(20).", json!({ "format": "rdw" }));
    assert_says(blocked.csv(&hex("000A0000 00060000 C1C2")), &["bdw"]);
    let keyed = |options| Layout::new("01 R. 05 N PIC S9(9) COMP. 05 T PIC X(8).", options);
    assert_says(keyed(json!({})).csv(&hex("00100000 00000001 C1C2C3C4C5C6C7C8").repeat(6)), &["descriptor words"]);
    assert_says(keyed(json!({ "format": "rdw" })).csv(&hex("000C0000 00080000 00000001")), &["bdw"]);
    assert!(keyed(json!({})).csv(&hex("000C0000 C1C2C3C4C5C6C7C8").repeat(6)).is_ok());
    // Stating the length overrules the check.
    assert!(text(json!({ "record_length": 4 })).csv(&hex("C1C2C3C4 25").repeat(4)).is_ok());
}

const NESTED: &str = "01 R. 05 N PIC 9. 05 OUTER OCCURS 0 TO 2 DEPENDING ON N.
    10 M PIC 9. 10 INNER PIC X OCCURS 0 TO 2 DEPENDING ON M. 05 LAST PIC X.";

#[test]
fn nested_tables_slide_or_are_padded() {
    let columns = "n,m_1,inner_1_1,inner_1_2,m_2,inner_2_1,inner_2_2,last";
    let slide = Layout::new(NESTED, json!({ "format": "odo" }));
    assert_eq!(slide.csv(&hex("F2 F1C1 F2C2C3 E9  F0 E8")), Ok(format!("{columns}|2,1,A,,2,B,C,Z|0,,,,,,,Y")));
    assert_says(slide.csv(&hex("F1 F3C1C2C3 E9")), &["M = 3", "from 0 to 2"]);
    let padded = Layout::new(NESTED, json!({ "odo": "padded" }));
    assert_eq!(padded.csv(&hex("F1 F1C1FF FFFFFF E9")), Ok(format!("{columns}|1,1,A,,,,,Z")));
    let lists = Layout::new(NESTED, json!({ "format": "odo", "occurs": "list" }));
    let expected = r#"{"n":2,"outer":[{"m":0,"inner":[]},{"m":1,"inner":["A"]}],"last":"Z"}"#;
    assert_eq!(lists.json_lines(&hex("F2 F0 F1C1 E9")).unwrap().trim_end(), expected);
}

#[test]
fn a_length_field_counts_the_whole_record_within_its_layout() {
    let layout = Layout::new(
        "01 R. 05 LEN PIC 9(9) COMP. 05 T PIC X(3).",
        json!({ "format": "length-field", "length_field": "len" }),
    );
    assert_eq!(layout.csv(&hex("00000005 C1 00000007 C1C2C3")).as_deref(), Ok("len,t|5,A|7,ABC"));
    assert_says(layout.csv(&hex("7FFFFFFF C1C2C3")), &["LEN = 2147483647", "from 4 to 7"]);
    assert_says(layout.csv(&hex("00000000 C1C2C3")), &["LEN = 0"]);
    let mut adjusted = layout;
    adjusted.options.length_adjustment = 4;
    assert_eq!(adjusted.csv(&hex("00000001 C1")).as_deref(), Ok("len,t|1,A"));
    assert_eq!(adjusted.encode("len,t\n,A"), Ok(hex("00000003 C14040")));
}

#[test]
fn rejects_keep_their_framing_and_their_number_is_bounded() {
    let bytes = hex("00090000 F0F1C1C2C3 00070000 F04BC4 00060000 F0F3 00060000 4BF4");
    let layout = Layout::new(ITEM, json!({ "format": "rdw", "on_error": "reject" }));
    assert_eq!(layout.csv(&bytes).as_deref(), Ok("n,t|1,ABC|3,\"\""));
    let reject = |event| if let Event::Rejected(reject) = event { Some((reject.record, reject.bytes)) } else { None };
    let rejects: Vec<_> = layout.events(&bytes).unwrap().into_iter().filter_map(reject).collect();
    assert_eq!(rejects, [(2, hex("00070000 F04BC4")), (4, hex("00060000 4BF4"))]);
    let bounded = Layout::new(ITEM, json!({ "format": "rdw", "on_error": "reject", "max_rejects": 1 }));
    assert_says(bounded.csv(&bytes), &["record 4", "max_rejects"]);
}

#[test]
fn cut_off_gzip_is_an_error() {
    let layout = Layout::new(ITEM, json!({ "compression": "gzip" }));
    let file = layout.generate(1000, 1).unwrap();
    assert_says(Layout::new(ITEM, json!({})).csv(&file[..file.len() - 5]), &["gzip data is damaged or cut off"]);
}

#[test]
fn gzip_may_have_several_members_and_be_padded_with_zeros() {
    let file = Layout::new(ITEM, json!({ "compression": "gzip" })).encode("n,t\n1,A").unwrap();
    assert_eq!(Layout::new(ITEM, json!({})).csv(&[&file[..], &file, &[0; 70]].concat()).as_deref(), Ok("n,t|1,A|1,A"));
}

#[test]
fn a_line_that_packed_data_has_ended_is_an_error() {
    let layout = Layout::new("01 R. 05 A PIC X. 05 B PIC S9(3) COMP-3.", json!({ "format": "text" }));
    assert_says(layout.csv(&hex("C1 150C 15 C2 001C 15")), &["record 1", "field B"]);
}

#[test]
fn a_rejected_line_keeps_its_line_end() {
    let options = json!({ "format": "text", "encoding": "ascii", "on_error": "reject", "accept": ["short-last-line"] });
    let layout = Layout::new(ITEM, options);
    let bytes = |event| if let Event::Rejected(reject) = event { reject.bytes } else { Vec::new() };
    assert_eq!(
        layout.events(b"xx\r\n01\r\nyy").unwrap().into_iter().flat_map(bytes).collect::<Vec<_>>(),
        b"xx\r\nyy\n"
    );
}

#[test]
fn data_after_a_short_alternative_is_an_error_unless_it_fills_the_record() {
    let copybook = "01 R. 05 A PIC X. 05 B REDEFINES A PIC X(4).";
    let layout = Layout::new(copybook, json!({ "format": "text", "encoding": "ascii", "when": ["A:*"] }));
    assert_eq!(layout.csv(b"a\nb \ncold").as_deref(), Ok("a,b|a,|b,|c,"));
    assert_says(layout.csv(b"ab"), &["it has 2 bytes, but its alternative has only 1"]);
}

#[test]
fn a_short_01_level_may_be_padded_up_to_the_longest() {
    let copybook = "01 A. 05 K PIC X. 01 B. 05 T PIC X(4).";
    let layout = Layout::new(copybook, json!({ "format": "text", "encoding": "ascii", "when": ["A:K=a", "B:*"] }));
    assert_eq!(layout.csv(b"a  \nbeta\n").as_deref(), Ok("k,t|a,|,beta"));
    assert_says(layout.csv(b"a z\n"), &["it has 3 bytes, but its layout has only 1"]);
}
