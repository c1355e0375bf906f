use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{RECORD_LENGTH, ROWS, listing, sales};
use crate::support::{Outcome, Scratch, hex, python};

#[test]
fn layout_shows_offsets_lengths_and_types() {
    let scratch = sales();
    let report = scratch.nybble("layout sale.cpy --json").ok().json();
    assert_eq!(report["record_length"], RECORD_LENGTH);
    let amount = json!({
        "name": "amount", "field": "AMOUNT", "offset": 11, "length": 4,
        "type": "Decimal128(7, 2)", "storage": "S9(5)V9(2) COMP-3",
    });
    assert_eq!(report["fields"][2], amount);
    assert!(scratch.nybble("layout sale.cpy").ok().stdout.ends_with("record length 15, 3 columns\n"));
    scratch.write("bad.cpy", "       01  R.\n           05  A PIC Q.\n");
    scratch.nybble("layout bad.cpy").fails(1, &["bad.cpy:2:", "05  A PIC Q."]);
}

#[test]
fn decode_writes_every_format() {
    let scratch = sales();
    assert_eq!(scratch.read("SALES")[..RECORD_LENGTH], hex("F0F0F0F0F0F0F1 C16BC240 0001250C"));
    let decode = |flags: &str| scratch.nybble(&format!("decode SALES --copybook sale.cpy {flags}")).ok();
    assert_eq!(decode("").says(&["decoded 3 rows from 1 file"]).stdout, ROWS.replace("=1+1", "\"'=1+1\""));
    assert_eq!(decode("--no-guard-formulas").stdout, ROWS);
    assert_eq!(decode("--to jsonl").stdout.lines().nth(1), Some(r#"{"sale_id":2,"store":"Köln","amount":-0.07}"#));
    assert_eq!(
        decode("--to table --limit 2").stdout,
        "sale_id  store  amount\n      1  A,B     12.50\n      2  Köln    -0.07\n"
    );
    assert!(decode("--guard-formulas").stdout.ends_with("3,\"'=1+1\",\n"));
    assert_eq!(decode("--to none").stdout, "");
    assert_eq!(decode("--to none --json").json()["files"][0]["records"], 3);

    decode("-o out.arrow");
    let mut batches =
        datafusion::arrow::ipc::reader::FileReader::try_new(File::open(scratch.path("out.arrow")).unwrap(), None)
            .unwrap();
    assert_eq!(batches.next().unwrap().unwrap().num_rows(), 3);
    decode("-o out.PARQUET");
    let script = "import duckdb, sys; print(duckdb.read_parquet(sys.argv[1]).fetchall())";
    let read = Outcome::from(python().args(["-c", script]).arg(scratch.path("out.PARQUET")).output().unwrap()).ok();
    assert_eq!(read.stdout, "[(1, 'A,B', Decimal('12.50')), (2, 'Köln', Decimal('-0.07')), (3, '=1+1', None)]\n");
}

#[test]
fn decode_reads_several_files_gzip_and_standard_input() {
    let scratch = sales();
    scratch.nybble("encode rows.csv --copybook sale.cpy -o SALES.gz").ok();
    scratch.write("EMPTY", "");
    assert_eq!(scratch.read("SALES.gz")[..2], [0x1F, 0x8B]);
    let mut command = scratch.command(&["decode", "SALES", "EMPTY", "-", "--copybook", "sale.cpy", "--threads", "3"]);
    let outcome = Outcome::from(command.stdin(File::open(scratch.path("SALES.gz")).unwrap()).output().unwrap()).ok();
    assert_eq!(outcome.stdout.replace("\"'=1+1\"", "=1+1"), format!("{ROWS}{}", ROWS.split_once('\n').unwrap().1));
}

#[test]
fn wrong_usage_is_exit_2() {
    let scratch = sales();
    for (flags, phrase) in [
        ("--format vb", "possible values: fixed, rdw"),
        ("--encoding cp9", "unknown code page"),
        ("--dates stor=YYYYMMDD", "did you mean store?"),
        ("--record-length 14", "the copybook needs 15 bytes"),
        ("--json", "add -o FILE or --to none"),
        ("--on-error reject --rejects out.csv -o ./out.csv", "the rows and the rejects would go to one file"),
        ("-o ./SALES", "would replace the input SALES"),
    ] {
        scratch.nybble(&format!("decode SALES --copybook sale.cpy {flags}")).fails(2, &[phrase]);
    }
    let mut command = scratch.command(&["decode", "SALES", "--copybook", "sale.cpy"]);
    Outcome::from(command.env("NYBBLE_SIMD", "neon").output().unwrap())
        .fails(2, &["NYBBLE_SIMD", "scalar, avx2, avx512"]);
}

#[test]
fn rejects_are_private_and_read_again_once_mended() {
    let scratch = sales();
    let mut file = [b"HEAD".to_vec(), scratch.read("SALES")].concat();
    file[4 + RECORD_LENGTH + 11] = 0xAB;
    scratch.write("IN", &file);
    let decode =
        |name: &str| scratch.nybble(&format!("decode {name} --copybook sale.cpy --skip-head 4 --on-error reject")).ok();
    assert_eq!(decode("IN").says(&["rejected 1 record: kept in IN.rejects"]).stdout.lines().count(), 3);
    let reasons = String::from_utf8(scratch.read("IN.rejects.reasons")).unwrap();
    assert!(reasons.starts_with("IN: record 2, offset 30: field AMOUNT, bytes AB 00 00 7D: "), "{reasons}");
    for name in ["IN.rejects", "IN.rejects.reasons"] {
        assert_eq!(fs::metadata(scratch.path(name)).unwrap().permissions().mode() & 0o777, 0o600);
    }

    let mut rejects = scratch.read("IN.rejects");
    assert_eq!(rejects[4..], file[4 + RECORD_LENGTH..][..RECORD_LENGTH]);
    rejects[4 + 11] = 0;
    scratch.write("IN.rejects", &rejects);
    decode("IN").says(&["kept in IN.2.rejects"]);
    assert_eq!(decode("IN.rejects").stdout, "sale_id,store,amount\n2,Köln,-0.07\n");
    scratch
        .nybble("decode IN --copybook sale.cpy --skip-head 4 --on-error null")
        .ok()
        .says(&["1 invalid value made null"]);
}

#[test]
fn inspect_gives_flags_that_decode_takes() {
    let scratch = sales();
    scratch.nybble("generate --copybook sale.cpy --rows 500 --format bdw -o VB").ok();
    scratch.nybble("decode VB --copybook sale.cpy").fails(1, &["--format bdw"]);
    let report = scratch.nybble("inspect VB --copybook sale.cpy --json").ok().json();
    assert_eq!((&report["flags"], &report["records"]), (&json!(["--format", "bdw"]), &json!(500)));
    assert!(
        scratch
            .nybble("inspect VB --copybook sale.cpy")
            .ok()
            .stdout
            .contains("Read it with --format bdw: 500 records.")
    );
    let record = scratch.nybble("inspect SALES --copybook sale.cpy --record 2").ok().stdout;
    assert!(record.contains("-0.07  00 00 00 7D"), "{record}");
    scratch.nybble("inspect SALES --copybook sale.cpy --record 4").fails(1, &["the last is 3"]);
    scratch.write("CUT", &scratch.read("SALES")[..40]);
    scratch.nybble("inspect CUT --copybook sale.cpy").fails(1, &["cut off"]);
}

#[test]
fn generate_gives_the_same_file_on_any_number_of_threads() {
    let scratch = sales();
    scratch.nybble("generate --copybook sale.cpy --rows 20000 --seed 5 --threads 1 -o ONE").ok();
    let report =
        scratch.nybble("generate --copybook sale.cpy --rows 20000 --seed 5 --threads 3 -o THREE --json").ok().json();
    assert_eq!(report, json!({ "file": "THREE", "records": 20_000 }));
    assert_eq!(scratch.read("ONE").len(), 20_000 * RECORD_LENGTH);
    assert!(scratch.read("ONE") == scratch.read("THREE"));
}

#[test]
fn encode_leaves_no_file_when_a_value_does_not_fit() {
    let scratch = sales();
    scratch.write("rows.csv", format!("{ROWS}4,X,100000\n"));
    scratch
        .nybble("encode rows.csv --copybook sale.cpy -o OUT")
        .fails(1, &["rows.csv: line 5: AMOUNT cannot hold 100000.00"]);
    assert_eq!(listing(&scratch), ["SALES", "rows.csv", "sale.cpy"]);
}

#[test]
fn a_record_of_5000_columns_round_trips() {
    let scratch = Scratch::new();
    let pictures = ["X(3)", "S9(5) COMP-3", "9(4)", "S9(9) COMP"];
    let entries: String = (0..5000).map(|n| format!("       05 F{n} PIC {}.\n", pictures[n % 4])).collect();
    scratch.write("wide.cpy", entries);
    scratch.nybble("generate --copybook wide.cpy --rows 20 -o WIDE").ok();
    scratch.nybble("decode WIDE --copybook wide.cpy -o wide.parquet").ok();
    scratch.nybble("encode wide.parquet --copybook wide.cpy -o AGAIN").ok();
    assert!(scratch.read("WIDE") == scratch.read("AGAIN"));
}

#[test]
fn every_command_has_examples_and_completions() {
    let scratch = Scratch::new();
    let completions = scratch.nybble("completions bash").ok().stdout;
    for command in ["layout", "decode", "inspect", "generate", "encode", "bench"] {
        assert!(scratch.run(&[command, "--help"]).ok().stdout.contains(&format!("\n  nybble {command} ")), "{command}");
        assert!(completions.contains(&format!(",{command})")), "{command}");
    }
}
