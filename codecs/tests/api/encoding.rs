//! Rows as people save them, and values that do not fit.

use nybble_codecs::OutputFormat;
use serde_json::json;

use crate::support::{Layout, assert_says, hex};

fn price() -> Layout {
    Layout::new("01 R. 05 ITEM-CODE PIC X(3). 05 PRICE PIC 9(3)V99 COMP-3.", json!({}))
}

#[test]
fn every_way_of_saving_rows_gives_the_same_records() {
    let utf16: Vec<u8> =
        "\u{FEFF}item_code\tprice\r\né\t1.5\r\n\"\"\t\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for rows in [
        "item_code,price,\né,1.50,\n ,,\n".as_bytes(),
        "\u{FEFF}PRICE;Item-Code\r\n1.5;\"é\"\r\n\r\n  \r\n;\"\"".as_bytes(),
        "sep=|\n\n Item Code | price |_file\né|+15e-1|x\n||y\n".as_bytes(),
        "item_code,price\ré,1.500\r ,\r".as_bytes(),
        "{\"PRICE\":\"1.5\",\"item_code\":\"\\u00e9\"}\r\n\n{\"item_code\":\"\"}".as_bytes(),
        &utf16,
    ] {
        assert_eq!(price().encode(rows), Ok(hex("514040 00150F 404040 404040")), "{}", String::from_utf8_lossy(rows));
    }
}

#[test]
fn what_does_not_fit_is_refused_with_its_line() {
    for (row, phrase) in [
        ("A,1000", "PRICE cannot hold 1000.00: it has too many digits"),
        ("A,1.005", "more than 2 decimal places"),
        ("A,1.2E+2", "a spreadsheet may have dropped its last digits"),
        ("A,-1", "the picture has no sign"),
        ("A,\"1,50\"", "decimal point"),
        ("ABCD,1", "it takes 4 bytes, and the field has 3"),
        ("€,1", "cp037 has no '€'"),
        ("A,1,50", "has 3 cells, and the header has 2"),
        ("A,\"1", "never closed"),
        (",", "nothing but delimiters"),
    ] {
        assert_says(price().encode(format!("item_code,price\r\nB,2\r\n\r\n{row}\r\n")), &["rows: line 4", phrase]);
    }
    assert_says(price().encode(b"item_code,price\n\xE9,1\n"), &["line 2", "not UTF-8"]);
    assert_says(price().encode("item_code,price,\nA,1,50\n"), &["cell 3, which has no heading"]);
    assert_says(price().encode("item_code;price\nA;1.500\n"), &["may mark thousands or decimals"]);
    assert_says(Layout::new("01 R. 05 N PIC 9.", json!({})).encode("n\n1\n\n3\n"), &["line 3 is empty"]);
    assert_says(price().encode("item_code,prise\n"), &["did you mean price?"]);
    assert_says(price().encode("item_code\nA\n"), &["lacks the column price"]);
    assert_says(price().encode("{\"price\":1,\"PRICE\":2}"), &["line 1", "twice"]);
    assert_says(price().encode("{\"price\":true}"), &["needs text, a number or null"]);
    assert_says(price().encode("[{}]"), &["JSON array"]);
    assert_says(price().encode("PAR1 and no more"), &["Parquet"]);
    assert_says(Layout::new("01 R. 05 N PIC 9(4) COMP.", json!({})).encode("{}"), &["cannot hold a null"]);
}

#[test]
fn values_that_the_record_would_lose_are_refused() {
    let table = "01 R. 05 N PIC 9. 05 T PIC 9 OCCURS 0 TO 2 DEPENDING ON N.";
    assert_says(Layout::new(table, json!({})).encode("n,t_1,t_2\n1,5,6"), &["T(2) has a value"]);
    assert_says(Layout::new(table, json!({})).encode("n,t_1,t_2\n3,5,6"), &["not a count from 0 to 2"]);
    let list = Layout::new(table, json!({ "occurs": "list" }));
    assert_says(list.encode(r#"{"n":2,"t":[5]}"#), &["fewer elements"]);
    assert_says(list.encode(r#"{"n":2,"t":[5,6,7]}"#), &["room for 2"]);
    let shared = Layout::new("01 R. 05 A PIC XX. 05 B REDEFINES A PIC 99.", json!({}));
    assert_says(shared.encode("a,b\n12,13"), &["another field gives its bytes another value"]);
    assert_eq!(shared.encode("a,b\n12,12\n,34\nAB,"), Ok(hex("F1F2 F3F4 C1C2")));
    let line = Layout::new("01 R. 05 A PIC X(3).", json!({ "format": "text" }));
    assert_says(line.encode("a\n\"x\ny\""), &["line end"]);
}

#[test]
fn columns_that_are_left_out_are_spaces_or_zero() {
    let layout = Layout::new("01 R. 05 A PIC X. 05 B PIC S9 COMP-3. 05 C PIC 9.", json!({ "columns": ["c"] }));
    assert_eq!(layout.encode("c\n7"), Ok(hex("40 0C F7")));
}

#[test]
fn guarded_csv_keeps_formulas_as_text_and_numbers_as_numbers() {
    let layout = Layout::new("01 R. 05 T PIC X(4). 05 N PIC S9.", json!({ "encoding": "ascii" }));
    let csv = layout.tables(b"=1+1J @A1Aok  A", OutputFormat::GuardedCsv).unwrap().concat();
    assert_eq!(String::from_utf8(csv).unwrap(), "t,n\n\"'=1+1\",-1\n\"' @A1\",1\nok,1\n");
}

#[test]
fn a_decimal_comma_is_read_on_request() {
    let mut layout = price();
    layout.options.decimal_comma = true;
    assert_eq!(layout.encode("item_code;price\nA;1,50\nB;2.25"), Ok(hex("C14040 00150F C24040 00225F")));
}
