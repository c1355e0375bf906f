//! `layout`, `decode`, `inspect`, `generate`, `encode` and `bench`.

mod alternatives;
mod bench;
mod commands;
mod csv;
mod faults;
mod misread;
mod ways;

use crate::support::Scratch;

const COPYBOOK: &str = "\
       01  SALE.
           05  SALE-ID  PIC 9(7).
           05  STORE    PIC X(4).
           05  AMOUNT   PIC S9(5)V99 COMP-3.
";
const ROWS: &str = "sale_id,store,amount\n1,\"A,B\",12.50\n2,Köln,-0.07\n3,=1+1,\n";
const RECORD_LENGTH: usize = 15;

/// A folder with `sale.cpy`, and `ROWS` as `SALES`.
fn sales() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("sale.cpy", COPYBOOK);
    scratch.write("rows.csv", ROWS);
    scratch.nybble("encode rows.csv --copybook sale.cpy -o SALES").ok().says(&["wrote 3 records to SALES"]);
    scratch
}

fn listing(scratch: &Scratch) -> Vec<String> {
    let entries = std::fs::read_dir(scratch.path("")).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
