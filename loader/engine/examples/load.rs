//! Runs a pipeline and follows its progress: `cargo run --example load -- fixtures/night/night.toml`.
#![allow(clippy::print_stdout)]

use nybble_engine::{Loader, Observer, Pipeline, Progress, Result, RunOptions};

struct Printer;
struct Bytes(Option<u64>);

impl Observer for Printer {
    fn begin(&self, label: &str, bytes: Option<u64>) -> Box<dyn Progress> {
        println!("{label}");
        Box::new(Bytes(bytes))
    }
}

impl Progress for Bytes {
    fn reach(&self, bytes: u64) {
        println!("  {bytes} of {} bytes", self.0.unwrap_or(bytes));
    }
}

fn main() -> Result<()> {
    let path = std::env::args().nth(1).unwrap_or_else(|| "night.toml".to_owned());
    let report = Loader::new(Pipeline::from_path(path)?).with_observer(Printer).run(RunOptions::default());
    for table in &report.tables {
        println!("{}: {} rows inserted", table.table, table.changes.inserted);
    }
    report.result()
}
