use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

use super::{RECORD_LENGTH, listing, sales};
use crate::support::{Outcome, Scratch};

/// Many times what the decoder reads ahead.
const MANY: usize = 300_000;

/// Starts decoding a large file, and returns once it is held up by its output.
fn held_up_decode() -> (Scratch, Child) {
    let scratch = sales();
    scratch.write("BIG", scratch.read("SALES").repeat(MANY / 3));
    let mut command = scratch.command(&["decode", "BIG", "--copybook", "sale.cpy", "--threads", "2"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0; 100]).unwrap();
    (scratch, child)
}

#[test]
fn a_file_that_changes_while_it_is_read_is_an_error() {
    let open = |scratch: &Scratch| File::options().append(true).open(scratch.path("BIG")).unwrap();
    let shrink = |scratch: &Scratch| open(scratch).set_len(RECORD_LENGTH as u64).unwrap();
    let grow = |scratch: &Scratch| open(scratch).write_all(&scratch.read("SALES")).unwrap();
    let replace = |scratch: &Scratch| fs::rename(scratch.path("SALES"), scratch.path("BIG")).unwrap();
    for (change, phrase) in
        [(&shrink as &dyn Fn(&Scratch), "it shrank"), (&grow, "it grew"), (&replace, "it was replaced")]
    {
        let (scratch, child) = held_up_decode();
        change(&scratch);
        Outcome::from(child.wait_with_output().unwrap()).fails(1, &["BIG changed while it was read", phrase]);
    }
}

#[test]
fn a_closed_pipe_is_a_normal_end() {
    let (_scratch, mut child) = held_up_decode();
    drop(child.stdout.take());
    assert_eq!(Outcome::from(child.wait_with_output().unwrap()).ok().stderr, "");
}

#[test]
fn a_failed_decode_leaves_the_old_output_as_it_was() {
    let scratch = sales();
    let mut file = scratch.read("SALES").repeat(20_000);
    *file.last_mut().unwrap() = 0x12;
    scratch.write("BAD", &file);
    scratch.write("ODD", &file[..20]);
    scratch.write("out.csv", "old");
    let decode = |name: &str| scratch.nybble(&format!("decode SALES {name} --copybook sale.cpy -o out.csv"));
    decode("BAD").fails(1, &["BAD: record 60000, offset 899996: field AMOUNT, bytes 40 40 40 12", "--on-error reject"]);
    scratch.nybble("decode BAD --copybook sale.cpy --limit 5000").ok();
    decode("ODD").fails(1, &["ODD: 20 bytes is not a multiple of the record length, 15"]);
    decode("MISSING").fails(1, &["cannot read MISSING: No such file"]);
    decode(".").fails(1, &["it is a folder"]);
    assert_eq!(scratch.read("out.csv"), b"old");
    assert_eq!(listing(&scratch), ["BAD", "ODD", "SALES", "out.csv", "rows.csv", "sale.cpy"]);
}

#[test]
fn a_full_disk_or_missing_folder_is_an_error() {
    let scratch = sales();
    for to in ["csv", "jsonl", "parquet", "arrow", "table"] {
        let outcome = scratch.nybble(&format!("decode SALES --copybook sale.cpy --to {to} -o /dev/full"));
        outcome.fails(1, &["cannot write /dev/full: No space left"]);
    }
    scratch
        .nybble("decode SALES --copybook sale.cpy -o no/out.csv")
        .fails(1, &["cannot write no/out.csv: No such file"]);
}

#[test]
fn ctrl_c_leaves_no_file_even_while_input_is_awaited() {
    let scratch = sales();
    let mut command = scratch.command(&["decode", "-", "--copybook", "sale.cpy", "-o", "out.parquet"]);
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    // More than a pipe holds, so reading has begun when this returns.
    input.write_all(&scratch.read("SALES").repeat(MANY / 3)).unwrap();
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    Outcome::from(child.wait_with_output().unwrap()).fails(1, &["interrupted"]);
    assert_eq!(listing(&scratch), ["SALES", "rows.csv", "sale.cpy"]);
}
