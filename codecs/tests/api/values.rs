//! What a field's bytes mean.

use serde_json::{Value, json};

use crate::support::{Layout, assert_says, hex};

fn field(clauses: &str, options: Value) -> Layout {
    Layout::new(&format!("01 R.\n05 F {clauses}."), options)
}

fn read(layout: &Layout, bytes: &[u8]) -> Result<String, String> {
    layout.json_lines(bytes).map(|line| line["{\"f\":".len()..line.len() - 2].to_owned())
}

#[test]
fn each_kind_of_field_has_its_value_and_type_both_ways() {
    for (clauses, bytes, value, data_type) in [
        ("PIC 9(9)", "F1F2F3F4F5F6F7F8F9", "123456789", "Int32"),
        ("PIC S9(10) COMP-3", "09999999999D", "-9999999999", "Int64"),
        (
            "PIC S9(29)V99 COMP-3",
            "1234567890123456789012345678901D",
            "-12345678901234567890123456789.01",
            "Decimal128(31, 2)",
        ),
        ("PIC S9(4) COMP", "8000", "-32768", "Int32"),
        ("PIC 9(9) COMP-5", "FFFFFFFF", "4294967295", "Int64"),
        ("PIC 9(18) COMP", "FFFFFFFFFFFFFFFF", "18446744073709551615", "Decimal128(20, 0)"),
        ("PIC S99V99 COMP", "7FFF", "327.67", "Decimal128(5, 2)"),
        ("PIC 9(4) COMP-6", "4040", "4040", "Int32"),
        ("PIC 9(5) COMP-X", "010000", "65536", "Int32"),
        ("PIC S9(3)PP COMP-3", "123D", "-12300", "Int32"),
        ("PIC VPP99", "F1F2", "0.0012", "Decimal128(4, 4)"),
        ("PIC S9V9 SIGN LEADING", "D1F2", "-1.2", "Decimal128(2, 1)"),
        ("PIC S99 SIGN TRAILING SEPARATE", "F1F260", "-12", "Int32"),
        ("PIC 999 BLANK WHEN ZERO", "404040", "0", "Int32"),
        ("PIC $$,$$9.99CR", "5BF16BF2F3F44BF5F0C3D9", "-1234.50", "Decimal128(6, 2)"),
        ("PIC ---9", "4060F4F2", "-42", "Int32"),
        ("PIC **9.9", "5C5CF74BF5", "7.5", "Decimal128(4, 1)"),
        ("PIC **.**CR", "5C5C4B5C5C5C5C", "0.00", "Decimal128(4, 2)"),
        ("PIC $.$$", "5B4BF0F5", "0.05", "Decimal128(2, 2)"),
        ("PIC .ZZ", "4BF0F5", "0.05", "Decimal128(2, 2)"),
        ("PIC ZZVZZ", "4040F0F5", "0.05", "Decimal128(4, 2)"),
        ("COMP-1", "40404040", "null", "Float64"),
        ("PIC 99/99", "F1F261F3F1", "1231", "Int32"),
        ("COMP-1", "C276A000", "-118.625", "Float64"),
        ("COMP-2", "4110000000000000", "1.0", "Float64"),
        ("PIC +9.99E+99", "60F14BF2F5C54EF0F3", "-1250.0", "Float64"),
        ("POINTER", "00001000", "4096", "Int64"),
        ("USAGE INDEX", "0000000C", "12", "Int32"),
        ("PIC X(4)", "40C14040", "\" A\"", "Utf8"),
        ("PIC X(3)", "000000", "null", "Utf8"),
        ("PIC N(2)", "30420020", "\"あ\"", "Utf8"),
        ("PIC 9(2) USAGE NATIONAL", "00340032", "42", "Int32"),
        ("PIC S9(3) COMP-3", "4040", "null", "Int32"),
    ] {
        let layout = field(clauses, json!({}));
        assert_eq!(read(&layout, &hex(bytes)).as_deref(), Ok(value), "{clauses}");
        assert_eq!(layout.decoder().unwrap().schema().field(0).data_type().to_string(), data_type, "{clauses}");
        assert_eq!(layout.encode(format!("{{\"f\":{value}}}")), Ok(hex(bytes)), "{clauses}");
    }
}

#[test]
fn options_change_what_bytes_mean() {
    const VARCHAR: &str = ".\n49 L PIC S9(4) COMP-5.\n49 T PIC X(3)";
    for (clauses, options, bytes, value) in [
        ("COMP-1", json!({ "float": "ieee" }), "3DCCCCCD", "0.1"),
        ("COMP-2", json!({ "float": "ieee", "native_order": "little" }), "000000000000F8BF", "-1.5"),
        ("PIC S9(4) COMP-5", json!({ "native_order": "little" }), "FEFF", "-2"),
        ("PIC S9(2) COMP", json!({ "binary_sizes": "1-2-4-8" }), "FE", "-2"),
        ("PIC 9(7) COMP", json!({ "binary_sizes": "1-8" }), "010000", "65536"),
        (VARCHAR, json!({ "native_order": "little", "field_encodings": { "t": "ascii" } }), "02004F4B20", "\"OK\""),
        ("PIC Z.ZZ9,99", json!({ "decimal_comma": true }), "F14BF2F3F46BF5F0", "1234.50"),
        ("PIC S99", json!({ "encoding": "ascii" }), "314A", "-11"),
        ("PIC X(2)", json!({ "field_encodings": { "f": "ascii" } }), "4F4B", "\"OK\""),
        ("PIC X(2)", json!({ "raw": ["F"] }), "00FF", "\"00ff\""),
        ("PIC G(2) DISPLAY-1", json!({ "encoding": "cp930" }), "45624040", "\"日\""),
        ("PIC N(1)", json!({ "encoding": "cp939", "pic_n": "dbcs" }), "4566", "\"本\""),
    ] {
        let layout = field(clauses, options);
        assert_eq!(read(&layout, &hex(bytes)).as_deref(), Ok(value), "{clauses}");
        assert_eq!(layout.encode(format!("{{\"f\":{value}}}")), Ok(hex(bytes)), "{clauses}");
    }
}

#[test]
fn an_invalid_value_is_named_with_its_place_and_bytes() {
    let layout = Layout::new("01 R. 05 A PIC X. 05 AMOUNT PIC S9(3) COMP-3 OCCURS 2.", json!({}));
    let message = layout.csv(&hex("C1 001C 002C  C1 003C 0A4C")).unwrap_err();
    assert!(message.starts_with("data: record 2, offset 8: field AMOUNT(2), bytes 0A 4C: "), "{message}");
    for (clauses, bytes) in [
        ("PIC 9(3) COMP-3", "123D"),
        ("PIC 9(2) COMP-3", "123F"),
        ("PIC 999", "F140F3"),
        ("PIC 99V9", "F1F240"),
        ("PIC ZZ9.99", "F1F24BF34040"),
        ("PIC ZZ9", "4060F1"),
        ("PIC N(1)", "D800"),
    ] {
        assert_says(read(&field(clauses, json!({})), &hex(bytes)), &["record 1", "field F"]);
    }
}

#[test]
fn a_sensitive_field_shows_no_bytes() {
    let layout = field("PIC 9(4)", json!({ "sensitive": ["f"] }));
    let message = read(&layout, &hex("F1F2C1F4")).unwrap_err();
    assert!(message.contains("F (sensitive)") && !message.contains("F2"), "{message}");
    assert!(!layout.encode("f\n98765\n").unwrap_err().contains("98765"));
}

#[test]
fn dates_are_read_in_each_format_and_storage() {
    for (clauses, format, stored, value) in [
        ("PIC 9(8)", "YYYYMMDD", "20240229", "2024-02-29"),
        ("PIC 9(8) COMP-3", "DDMMYYYY", "1022024", "2024-02-01"),
        ("PIC X(10)", "MM/DD/YYYY", "12/31/1999", "1999-12-31"),
        ("PIC 9(6)", "YYMMDD pivot 1950", "491231", "2049-12-31"),
        ("PIC 9(6)", "YYMMDD pivot 1950", "500101", "1950-01-01"),
        ("PIC S9(7) COMP-3", "CYYMMDD", "1240229", "2024-02-29"),
        ("PIC S9(7) COMP-3", "CYYMMDD", "991231", "1999-12-31"),
        ("PIC 9(7)", "YYYYDDD", "2024366", "2024-12-31"),
        ("PIC S9(9) COMP", "days since 1900-01-01", "59", "1900-03-01"),
        ("PIC S9(9) COMP", "lilian", "148138", "1988-05-16"),
        ("PIC X(8)", "db2-time", "23.59.01", "23:59:01"),
        ("PIC X(26)", "db2-timestamp", "2024-02-29-13.05.09.123456", "2024-02-29T13:05:09.123456"),
    ] {
        let bytes = field(clauses, json!({})).encode(format!("f\n{stored}\n")).unwrap();
        let dated = field(clauses, json!({ "dates": { "f": format } }));
        assert_eq!(read(&dated, &bytes), Ok(format!("\"{value}\"")), "{format}");
        assert_eq!(dated.encode(format!("f\n{value}\n")), Ok(bytes), "{format}");
    }
}

#[test]
fn a_day_that_does_not_exist_is_an_error_and_zeros_are_null_only_on_request() {
    let strict = field("PIC 9(8) COMP-3", json!({ "dates": { "f": "YYYYMMDD" } }));
    assert_says(read(&strict, &hex("020230229F")), &["no such day"]);
    assert_says(read(&strict, &hex("000000000F")), &["--null-dates zeros"]);
    let lenient = field("PIC 9(8) COMP-3", json!({ "dates": { "f": "YYYYMMDD" }, "null_dates": ["zeros", "nines"] }));
    assert_eq!(lenient.csv(&hex("000000000F 099999999F 099991231F")).unwrap(), "f|\"\"|\"\"|9999-12-31");
    assert_says(field("PIC 9(6)", json!({ "dates": { "f": "YYMMDD" } })).csv(&[]), &["pivot"]);
    assert_says(field("PIC S9(7) COMP-3", json!({ "dates": { "f": "YYYYMMDD" } })).csv(&[]), &["room for the format"]);
}

#[test]
fn db2_varchars_and_null_indicators() {
    let copybook = "01 R. 10 NAME. 49 NAME-LEN PIC S9(4) COMP. 49 NAME-TEXT PIC X(3). 10 PAY PIC S9(3) COMP-3.";
    let layout = Layout::new(copybook, json!({ "null_indicators": { "pay": "after" } }));
    assert_eq!(layout.csv(&hex("0002 C1C2C3 012C 00  0000 C1C2C3 0000 6F")).unwrap(), "name,pay|AB,12|\"\",");
    assert_says(layout.csv(&hex("0004 C1C2C3 012C 00")), &["NAME", "length"]);
    assert_says(layout.csv(&hex("0001 C1C2C3 012C C1")), &["null indicator"]);
}

#[test]
fn columns_are_named_chosen_and_renamed() {
    let copybook = "01 R. 05 HOME. 10 ZIP-CODE PIC 9. 05 WORK. 10 ZIP-CODE PIC 9. 05 PIC X.
        05 ROW OCCURS 2. 10 CELL PIC 9 OCCURS 2.";
    let bytes = hex("F1F240F3F4F5F6");
    let all = Layout::new(copybook, json!({})).csv(&bytes).unwrap();
    assert_eq!(all, "home_zip_code,work_zip_code,cell_1_1,cell_1_2,cell_2_1,cell_2_2|1,2,3,4,5,6");
    let some = Layout::new(copybook, json!({ "columns": ["cell_2_1", "WORK"], "rename": { "work_zip_code": "zip" } }));
    assert_eq!(some.csv(&bytes).unwrap(), "cell_2_1,zip|5,2");
    assert_says(Layout::new(copybook, json!({ "columns": ["zipcode"] })).csv(&bytes), &["did you mean zip_code?"]);
}

#[test]
fn an_edited_number_may_stand_anywhere_if_its_point_is_written_and_may_lose_a_blank_sign() {
    let layout = field("PIC ZZ,ZZ9.99-", json!({ "encoding": "ascii", "format": "text" }));
    assert_eq!(layout.csv(b"789.09    \n  1234.50\n    12.50\n    12.50-").unwrap(), "f|789.09|1234.50|12.50|-12.50");
    assert_says(layout.csv(b"    12.5"), &["ends partway"]);
}
