//! Splits read as one pass does.

use std::io::Write;

use arrow_cast::display::array_value_to_string;
use nybble_codecs::{Decoder, Event, Input, Split};
use serde_json::{Value, json};

use crate::support::{Layout, told};

const SIZES: [u64; 4] = [1, 97, 1_000, 3_000];

/// A line for each row and reject, in the order of tables and records, and the counts. Or else the first error.
fn outcome(decoder: &Decoder, inputs: Vec<Input>) -> Result<Vec<String>, String> {
    let (mut lines, mut counts, mut totals) = (Vec::new(), [0; 4], Vec::new());
    for event in decoder.read(inputs) {
        match event.map_err(told)? {
            Event::Batch(batch) => {
                for (row, &record) in batch.records.values().iter().enumerate() {
                    let cells = batch.rows.columns().iter().map(|column| array_value_to_string(column, row).unwrap());
                    lines.push((batch.table, record, cells.collect::<Vec<_>>().join("|")));
                }
            }
            Event::Rejected(it) => lines.push((usize::MAX, it.record as i64, format!("{} {:?}", it.reason, it.bytes))),
            Event::FileDone(it) => {
                let own = [it.records, it.rejected, it.blank_lines, it.low_value_records];
                counts = std::array::from_fn(|at| counts[at] + own[at]);
                totals.extend(it.totals);
            }
            _ => {}
        }
    }
    lines.sort_by_key(|line| (line.0, line.1));
    let lines = lines.into_iter().map(|(table, record, text)| format!("{table} {record} {text}"));
    Ok(lines.chain([format!("{counts:?} {totals:?}")]).collect())
}

/// Reads `bytes` whole and in splits of several sizes, from memory and from a disk, and returns what they all gave.
#[track_caller]
fn same_in_splits(layout: &Layout, bytes: &[u8]) -> Result<Vec<String>, String> {
    let (decoder, mut file) = (layout.decoder().unwrap(), tempfile::NamedTempFile::new().unwrap());
    file.write_all(bytes).unwrap();
    let input = Input::open(file.path()).unwrap();
    let whole = outcome(&decoder, vec![input.clone()]);
    for size in SIZES.into_iter().map(|size| size.max(bytes.len() as u64 / 200)) {
        let splits = decoder.splits(&input, size).unwrap();
        assert!(whole.is_err() || splits.len() > 1, "{size} gave one split");
        assert!(splits.windows(2).all(|pair| pair[0].bytes().end == pair[1].bytes().start));
        let sent = |split: &Split| serde_json::from_str::<Split>(&serde_json::to_string(split).unwrap()).unwrap();
        let inputs = splits.iter().map(|split| input.clone().with_split(sent(split))).collect();
        assert_eq!(outcome(&decoder, inputs), whole, "in splits of {size}");
    }
    whole
}

#[test]
fn every_framing_splits() {
    const VARYING: &str = "01 R. 05 LEN PIC 9(4). 05 N PIC 9. 05 T PIC X(9) OCCURS 0 TO 9 DEPENDING ON N.";
    const FIXED: &str = "01 R. 05 ROW-ID PIC 9(7). 05 T PIC X(6). 05 AMOUNT PIC S9(5)V99.";
    for (copybook, options) in [
        (FIXED, json!({})),
        (FIXED, json!({ "skip_head": 11, "skip_tail": 7 })),
        (FIXED, json!({ "format": "bdw", "record_length": 20 })),
        (FIXED, json!({ "format": "mf-relative" })),
        (FIXED, json!({ "format": "text", "encoding": "utf-8" })),
        (VARYING, json!({ "format": "rdw", "skip_head": 3, "skip_tail": 5 })),
        (VARYING, json!({ "format": "bdw" })),
        (VARYING, json!({ "format": "odo" })),
        (VARYING, json!({ "format": "text" })),
        (VARYING, json!({ "format": "length-prefix" })),
        (VARYING, json!({ "format": "length-field", "length_field": "LEN" })),
        (VARYING, json!({ "format": "mf-variable" })),
    ] {
        let layout = Layout::new(copybook, options.clone());
        let lines = same_in_splits(&layout, &layout.generate(600, 1).unwrap()).unwrap();
        assert_eq!(lines.len(), 601, "{options}");
    }
}

#[test]
fn a_file_that_is_read_in_stretches_splits_and_a_compressed_one_does_not() {
    const COPYBOOK: &str = "01 R. 05 N PIC 9. 05 T PIC X(500) OCCURS 1 TO 2 DEPENDING ON N.";
    let layout = Layout::new(COPYBOOK, json!({ "format": "bdw", "columns": ["N"] }));
    let bytes = Layout::new(COPYBOOK, json!({ "format": "bdw" })).generate(4_000, 1).unwrap();
    assert_eq!(same_in_splits(&layout, &bytes).unwrap().len(), 4_001);

    let zipped = Layout::new(COPYBOOK, json!({ "format": "bdw", "compression": "gzip" })).generate(400, 1).unwrap();
    assert_eq!(layout.decoder().unwrap().splits(&Input::from_bytes("z", zipped), 100).unwrap(), [Split::whole("z")]);
}

#[test]
fn spanned_records_and_blank_lines_keep_their_numbers() {
    let segment = |code: u8, text: &str| [&[0, 4 + text.len() as u8, code, 0], text.as_bytes()].concat();
    let block = |content: Vec<u8>| [vec![0, 4 + content.len() as u8, 0, 0], content].concat();
    let spanned = |number: usize| {
        let text = format!("{number:06}");
        [
            block([segment(0, "000000"), segment(1, &text[..2])].concat()),
            block(segment(3, &text[2..4])),
            block(segment(2, &text[4..])),
        ]
        .concat()
    };
    let layout = Layout::new("01 R. 05 N PIC 9(6).", json!({ "format": "bdw", "encoding": "ascii" }));
    assert_eq!(same_in_splits(&layout, &(1..=300).flat_map(spanned).collect::<Vec<_>>()).unwrap()[599], "0 600 300");

    // Only the first lines show that the widths count characters.
    let line =
        |number: usize| format!("{}{number:04}\r\n{}", if number < 5 { "éé" } else { "ee" }, "\r\n".repeat(number % 3));
    let layout = Layout::new("01 R. 05 T PIC XX. 05 N PIC 9(4).", json!({ "format": "text", "encoding": "utf-8" }));
    assert_eq!(
        same_in_splits(&layout, (1..=600).map(line).collect::<String>().as_bytes()).unwrap()[599],
        "0 1200 ee|600"
    );
}

const ORDERS: &str = "01 R. 05 KIND PIC X.
    05 BODY PIC X(8).
    05 FILE-HEAD REDEFINES BODY. 10 DAY-NO PIC 9(8).
    05 ORDER-HEAD REDEFINES BODY. 10 ORDER-NO PIC 9(8).
    05 ORDER-LINE REDEFINES BODY. 10 AMOUNT PIC 9(6)V99.
    05 FILE-END REDEFINES BODY. 10 LINES-SENT PIC 9(3). 10 TOTAL PIC 9(3)V99.";

fn orders(format: &str, on_error: &str, [head, end]: [Value; 2]) -> Layout {
    let totals = json!({ "of": "lines", "count": "LINES-SENT", "sums": { "TOTAL": "AMOUNT" } });
    let record = json!([
        { "group": "FILE-HEAD", "when": head },
        { "group": "FILE-END", "when": end, "totals": totals },
        { "group": "ORDER-HEAD", "table": "orders", "when": { "KIND": "O" }, "parent": "FILE-HEAD", "carry": ["DAY-NO"] },
        { "group": "ORDER-LINE", "table": "lines", "when": { "KIND": "L" }, "parent": "orders", "carry": ["ORDER-NO", "DAY-NO"] },
    ]);
    Layout::new(ORDERS, json!({ "format": format, "encoding": "ascii", "on_error": on_error, "record": record }))
}

/// One day's header, orders of 0 to 199 lines, and trailer.
fn day(number: u32, random: &mut fastrand::Rng) -> Vec<String> {
    let (mut records, mut lines) = (vec![format!("H{number:08}")], 0);
    for order in 0..5 {
        records.push(format!("O{:08}", number * 100 + order));
        let count = if order == 1 { 199 } else { random.usize(..150) };
        records.extend(std::iter::repeat_n("L00000007".to_owned(), count));
        lines += count;
    }
    records.push(format!("T{lines:03}{:05}", 7 * lines));
    records
}

#[test]
fn parents_keys_and_control_totals_cross_splits() {
    let by_kind = || [json!({ "KIND": "H" }), json!({ "KIND": "T" })];
    let mut random = fastrand::Rng::with_seed(1);
    let records: Vec<String> = (1..=3).flat_map(|number| day(number, &mut random)).collect();
    for (format, end) in [("fixed", ""), ("text", "\n")] {
        let read = |on_error, records: &[String]| {
            same_in_splits(&orders(format, on_error, by_kind()), (records.join(end) + end).as_bytes())
        };
        let lines = read("fail", &records).unwrap();
        assert!(lines[lines.len() - 2].ends_with("0.07|304|3"), "{}", lines[lines.len() - 2]);
        assert!(lines[lines.len() - 1].contains("lines_sent"));

        let changed = |at: usize, record: &str| [&records[..at], &[record.to_owned()], &records[at + 1..]].concat();
        let last_order = records.iter().position(|record| record == "O00000301").unwrap();
        assert!(read("fail", &changed(last_order + 9, "L00000008")).unwrap_err().contains("add up to"));
        assert!(read("fail", &records[..records.len() - 1]).unwrap_err().contains("cut off"));
        assert!(read("reject", &changed(last_order, "O0000030x")).unwrap_err().contains("which was rejected"));
        assert!(read("fail", &changed(last_order, "H00000004")).unwrap_err().contains("no orders record before it"));
        assert!(read("reject", &changed(last_order, "?00000301")).is_err());
    }
}

#[test]
fn the_first_and_last_records_are_those_of_the_file() {
    let records = day(1, &mut fastrand::Rng::with_seed(2));
    let by_place = || [json!({ "_record": "1" }), json!({ "_record": "last" })];
    same_in_splits(&orders("fixed", "fail", by_place()), records.concat().as_bytes()).unwrap();
    same_in_splits(&orders("text", "fail", by_place()), (records.join("\n") + &"\n".repeat(300)).as_bytes()).unwrap();
}

#[test]
fn faults_are_those_of_one_pass() {
    let layout = |options| Layout::new("01 R. 05 T PIC X(7). 05 N PIC 9(5).", options);
    let records = |last: &str| (1..=900).map(|number| format!("ROW    {number:05}")).collect::<String>() + last;
    let ascii = json!({ "encoding": "ascii" });
    assert!(
        same_in_splits(&layout(ascii.clone()), records("TRAILER00900").as_bytes()).unwrap_err().contains("trailer")
    );
    assert!(same_in_splits(&layout(ascii.clone()), records("ROW").as_bytes()).unwrap_err().contains("not a multiple"));
    assert!(same_in_splits(&layout(ascii), records(&"\0".repeat(1200)).as_bytes()).unwrap_err().contains("low-values"));

    let spoiled = records("").replace("00450", "004x0").replace("00777", "0077x");
    let lines =
        same_in_splits(&layout(json!({ "encoding": "ascii", "on_error": "reject" })), spoiled.as_bytes()).unwrap();
    assert!(lines[898].contains("record 450, offset 5395"), "{}", lines[898]);

    let described = layout(json!({ "format": "rdw" }));
    let mut bytes = described.generate(900, 1).unwrap();
    bytes[16 * 700 + 3] = 0xFF;
    assert!(same_in_splits(&described, &bytes).unwrap_err().contains("record 701, offset 11200"));
}
