//! Over random copybooks, decoding undoes encoding, and reads what `generate` makes.

use std::fmt::Write;

use fastrand::Rng;
use nybble_codecs::OutputFormat;
use serde_json::{Value, json};

use crate::support::Layout;

#[derive(Clone)]
enum Kind {
    Text(usize),
    Decimal {
        digits: u32,
        scale: u32,
        signed: bool,
    },
    Float,
    /// It counts the table after it, which has room for this many.
    Counter(usize),
    Group(Vec<Item>),
}

#[derive(Clone)]
struct Item {
    number: usize,
    kind: Kind,
    /// The most occurrences, and whether the item before it counts them.
    occurs: Option<(usize, bool)>,
}

struct Author {
    random: Rng,
    copybook: String,
    items: usize,
    /// The record is a line of text, so it has no bytes that could be a line end.
    is_text: bool,
}

impl Author {
    fn entry(&mut self, depth: usize, clauses: &str) -> usize {
        self.items += 1;
        writeln!(self.copybook, "       {:02} F{}\n           {clauses}.", 5 + depth, self.items).unwrap();
        self.items
    }

    fn items(&mut self, depth: usize) -> Vec<Item> {
        let mut items = Vec::new();
        for _ in 0..self.random.usize(1..5) {
            let occurs = (depth < 3 && self.random.u8(..3) == 0).then(|| (self.random.usize(1..4), self.random.bool()));
            let mut clause = occurs.map(|(most, _)| format!("OCCURS {most}")).unwrap_or_default();
            if let Some((most, true)) = occurs {
                let usage = ["", "COMP-3", "COMP"][self.random.usize(..if self.is_text { 1 } else { 3 })];
                let number = self.entry(depth, &format!("PIC 9(2) {usage}"));
                items.push(Item { number, kind: Kind::Counter(most), occurs: None });
                clause = format!("OCCURS 0 TO {most} DEPENDING ON F{number}");
            }
            if depth < 3 && self.random.u8(..4) == 0 {
                let number = self.entry(depth, &clause);
                items.push(Item { number, kind: Kind::Group(self.items(depth + 1)), occurs });
            } else {
                let (kind, storage) = self.elementary();
                items.push(Item {
                    number: self.entry(depth, &format!("{storage}\n           {clause}")),
                    kind,
                    occurs,
                });
            }
            if self.random.u8(..6) == 0 {
                writeln!(self.copybook, "       {:02} FILLER PIC X({}).", 5 + depth, self.random.u8(1..4)).unwrap();
            }
        }
        items
    }

    fn elementary(&mut self) -> (Kind, String) {
        let random = &mut self.random;
        let choice = random.u8(..if self.is_text { 5 } else { 10 });
        let digits = random.u32(1..=if matches!(choice, 7 | 8) { 18 } else { 31 });
        let (scale, signed) = (if random.bool() { random.u32(..digits) } else { 0 }, choice == 3 || random.bool());
        let (whole, decimal) = (digits - scale, Kind::Decimal { digits, scale, signed });
        let fraction = |point| if scale > 0 { format!("{point}9({scale})") } else { String::new() };
        let picture = format!("PIC {}9({whole}){}", if signed { "S" } else { "" }, fraction('V'));
        let pick = |random: &mut Rng, words: &[&str]| words[random.usize(..words.len())].to_owned();
        match choice {
            0 | 1 => {
                let width = random.usize(1..70);
                (Kind::Text(width), format!("PIC X({width})"))
            }
            2 => (decimal, picture),
            3 => {
                (decimal, format!("{picture} {}", pick(random, &["LEADING", "LEADING SEPARATE", "TRAILING SEPARATE"])))
            }
            4 => {
                let lead =
                    if whole > 1 { format!("{}({})", pick(random, &["Z", "*"]), whole - 1) } else { String::new() };
                (
                    decimal,
                    format!(
                        "PIC {lead}9{}{}",
                        fraction('.'),
                        if signed { pick(random, &["-", "+", "CR"]) } else { String::new() }
                    ),
                )
            }
            5 | 6 => (decimal, format!("{picture} COMP-3")),
            7 | 8 => (decimal, format!("{picture} {}", pick(random, &["COMP", "COMP-5", "BINARY SYNC"]))),
            _ => (Kind::Float, pick(random, &["COMP-1", "COMP-2"])),
        }
    }
}

/// Writes rows as decoding would.
struct Rows {
    random: Rng,
    as_lists: bool,
}

impl Rows {
    fn members(&mut self, items: &[Item], suffix: &str, present: bool, out: &mut Vec<String>) {
        let mut count = 0;
        for Item { number, kind, occurs } in items {
            let held = occurs.map(|(most, counted)| if counted { count } else { most });
            match (kind, occurs) {
                (Kind::Counter(most), _) if present => {
                    count = self.random.usize(..=*most);
                    out.push(format!("\"f{number}{suffix}\":{count}"));
                }
                (_, Some(_)) if self.as_lists => {
                    let elements: Vec<_> = (0..held.unwrap()).map(|_| self.element(kind)).collect();
                    out.push(format!("\"f{number}\":[{}]", elements.join(",")));
                }
                (_, Some((most, _))) => (0..*most).for_each(|index| {
                    let once = Item { number: *number, kind: kind.clone(), occurs: None };
                    self.members(&[once], &format!("{suffix}_{}", index + 1), present && Some(index) < held, out);
                }),
                (Kind::Group(children), None) => self.members(children, suffix, present, out),
                _ => out.push(format!(
                    "\"f{number}{suffix}\":{}",
                    if present { self.element(kind) } else { "null".into() }
                )),
            }
        }
    }

    fn element(&mut self, kind: &Kind) -> String {
        let random = &mut self.random;
        match *kind {
            Kind::Group(ref children) => {
                let mut members = Vec::new();
                self.members(children, "", true, &mut members);
                format!("{{{}}}", members.join(","))
            }
            Kind::Text(_) if random.u8(..10) == 0 => "null".into(),
            Kind::Text(width) => {
                let alphabet: Vec<char> = "AZaz09  ,;\"\\éÜ".chars().collect();
                let text: String =
                    (0..random.usize(..=width)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
                json!(text.trim_end()).to_string()
            }
            Kind::Decimal { digits, scale, signed } => {
                let most = 10u128.pow(random.u32(1..=digits)) - 1;
                let size = [0, 10u128.pow(digits) - 1, random.u128(..=most), random.u128(..=most)][random.usize(..4)];
                let (sign, unit) = (if signed && size > 0 && random.bool() { "-" } else { "" }, 10u128.pow(scale));
                let fraction = if scale > 0 { format!(".{:01$}", size % unit, scale as usize) } else { String::new() };
                format!("{sign}{}{fraction}", size / unit)
            }
            Kind::Float | Kind::Counter(_) => format!("{:?}", f64::from(random.i16(..)) / 4.0),
        }
    }
}

fn framings() -> Vec<Value> {
    vec![
        json!({}),
        json!({ "record_length": 30_000, "skip_head": 7, "skip_tail": 3 }),
        json!({ "format": "rdw" }),
        json!({ "format": "rdw", "rdw_order": "little", "rdw_excludes_header": true }),
        json!({ "format": "bdw" }),
        json!({ "format": "bdw", "compression": "gzip" }),
        json!({ "format": "text" }),
        json!({ "format": "odo" }),
        json!({ "format": "length-field", "length_field": "LEN" }),
    ]
}

#[test]
fn decoding_undoes_encoding_in_every_framing() {
    for (seed, mut options) in (0..360).zip(framings().into_iter().cycle()) {
        let mut random = Rng::with_seed(seed);
        let has_length = options["format"] == "length-field";
        let copybook = format!("       01 R.\n{}", if has_length { "       05 LEN PIC 9(6).\n" } else { "" });
        let mut author = Author { random: random.fork(), copybook, items: 0, is_text: options["format"] == "text" };
        let items = author.items(0);
        let as_lists = random.bool();
        options["occurs"] = json!(if as_lists { "list" } else { "columns" });
        options["odo"] = json!(["slide", "padded"][random.usize(..2)]);
        options["float"] = json!(["hex", "ieee"][random.usize(..2)]);
        options["encoding"] = json!(["cp037", "cp500", "cp1141", "windows-1252"][random.usize(..4)]);
        let context = format!("seed {seed}, {options}\n{}", author.copybook);
        let layout = Layout::new(&author.copybook, options);

        let mut maker = Rows { random: random.fork(), as_lists };
        let rows: String =
            (0..random.usize(1..70)).map(|_| maker.element(&Kind::Group(items.clone())) + "\n").collect();
        let file = layout.encode(&rows).unwrap_or_else(|why| panic!("{why}\n{context}"));
        let decoded = layout.json_lines(&file).unwrap_or_else(|why| panic!("{why}\n{context}"));
        // The length field is left for the encoder to fill in.
        let without_length =
            |line: &str| format!("{{{}\n", line.split_once(if has_length { ',' } else { '{' }).unwrap().1);
        assert_eq!(decoded.lines().map(without_length).collect::<String>(), rows, "{context}");

        let parquet = layout.tables(&file, OutputFormat::Parquet).unwrap().concat();
        assert_eq!(layout.encode(parquet).as_ref(), Ok(&file), "from Parquet, {context}");

        let made = layout.generate(40, seed).unwrap_or_else(|why| panic!("{why}\n{context}"));
        let csv = layout.tables(&made, OutputFormat::Csv).unwrap_or_else(|why| panic!("{why}\n{context}")).concat();
        assert_eq!(layout.json_lines(&made).unwrap().lines().count(), 40, "{context}");
        assert_eq!(layout.encode(csv), Ok(made), "from CSV, {context}");
    }
}

#[test]
fn spanned_records_round_trip_across_many_blocks() {
    let copybook = "01 R. 05 N PIC 9(5). 05 T PIC X(1000) OCCURS 0 TO 90 DEPENDING ON N. 05 Z PIC S9(3) COMP-3.";
    let layout = Layout::new(copybook, json!({ "format": "bdw", "occurs": "list" }));
    let row = |count: usize| format!("{}\n", json!({ "n": count, "t": vec!["x".repeat(1000); count], "z": -7 }));
    let rows: String = [0, 90, 27, 28, 1, 56, 90, 0].repeat(12).into_iter().map(row).collect();
    assert_eq!(layout.json_lines(&layout.encode(&rows).unwrap()), Ok(rows));
}

const ALTERNATIVES: &str = "01 R. 05 KIND PIC X. 88 KNOWN VALUE 'A' 'B'. 05 BODY PIC X(12).
    05 A REDEFINES BODY. 10 AMOUNT PIC S9(5)V99 COMP-3. 10 NOTE PIC X(8).
    05 B REDEFINES BODY. 10 TALLY PIC S9(9) COMP. 10 N PIC 9. 10 DIGIT PIC 9 OCCURS 0 TO 7 DEPENDING ON N.";
const RECORD_TYPES: &str = "01 H. 05 H-TYPE PIC X. 05 H-DATE PIC 9(8).
    01 D. 05 D-TYPE PIC X. 05 AMOUNT PIC S9(9)V99 COMP-3. 05 NAME PIC X(20). 05 UNITS PIC S9(4) COMP.";
const UNLOAD: &str = "01 R. 05 ID PIC S9(9) COMP. 05 NAME. 49 NAME-LEN PIC S9(4) COMP. 49 NAME-TEXT PIC X(20).
    05 BORN PIC X(10). 05 PAY PIC S9(7)V99 COMP-3. 05 PAY-NULL PIC S9(4) COMP.";

#[test]
fn alternatives_record_types_and_unloads_round_trip() {
    let types = ["H:H-TYPE=H", "D:D-TYPE=D"];
    let nulls = json!({ "name": "after", "born": "before", "pay": "PAY-NULL" });
    for (copybook, options) in [
        (ALTERNATIVES, json!({ "alternatives": "all" })),
        (ALTERNATIVES, json!({ "when": ["A:KIND=A", "B:*"] })),
        (ALTERNATIVES, json!({ "when": ["A:KIND=A", "B:KIND=B"], "format": "rdw" })),
        (RECORD_TYPES, json!({ "when": types })),
        (RECORD_TYPES, json!({ "when": types, "format": "odo" })),
        (RECORD_TYPES, json!({ "format": "rdw", "alternatives": "all" })),
        (UNLOAD, json!({ "null_indicators": nulls, "dates": { "born": "db2-date" } })),
        (UNLOAD, json!({ "null_indicators": nulls, "varchar": "slide", "format": "rdw" })),
    ] {
        let layout = Layout::new(copybook, options.clone());
        let rows = layout.json_lines(&layout.generate(300, 1).unwrap()).unwrap();
        assert!(rows.contains("null") && rows.lines().count() == 300, "{options}");
        assert_eq!(layout.encode(&rows).and_then(|file| layout.json_lines(&file)), Ok(rows), "{options}");
    }
}

#[test]
fn a_seed_gives_one_file_whose_first_identifier_is_a_key() {
    let layout = Layout::new("01 R. 05 SALE-ID PIC 9(9). 05 SALE-DATE PIC 9(8).", json!({}));
    let file = layout.generate(20_000, 7).unwrap();
    assert_eq!(layout.generate(20_000, 7).as_ref(), Ok(&file));
    assert_ne!(layout.generate(20_000, 8).as_ref(), Ok(&file));
    let dated = Layout::new("01 R. 05 ID PIC 9(9). 05 DAY PIC 9(8).", json!({ "dates": { "day": "YYYYMMDD" } }));
    let csv = dated.csv(&file).unwrap();
    assert!(csv.split('|').skip(1).map(|row| row.split_once(',').unwrap().0.parse::<u32>().unwrap()).eq(1..=20_000));
}
