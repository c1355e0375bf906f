//! The reference night: generates it, runs it, checks its totals and prints how long it took.
//!
//! ```text
//! cargo run --release -p nybble-benches --bin reference-night -- target/release/nybble [FOLDER]
//! ```
//!
//! It runs as it is, with ten times the rows, and with those under a memory limit of a third of the files' size.
//! With a FOLDER, the nights are left there.

mod night;
mod pipeline;
mod record;

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::night::Night;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const RUNS: usize = 3;

fn main() -> Result<()> {
    let mut arguments = std::env::args_os().skip(1);
    let nybble = fs::canonicalize(arguments.next().ok_or("usage: reference-night NYBBLE [FOLDER]")?)?;
    let scratch = tempfile::tempdir()?;
    let folder = arguments.next().map_or(scratch.path().to_owned(), Into::into);

    let small = Night::generate(&folder.join("1x"), 1)?;
    let base = best_time(&nybble, &small, "night.toml")?;
    println!("{} rows: {base:.2} s", small.rows);
    let large = Night::generate(&folder.join("10x"), 10)?;
    let tenfold = best_time(&nybble, &large, "night.toml")?;
    println!("{} rows: {tenfold:.2} s, {:.1} times as long", large.rows, tenfold / base);

    let limit = large.bytes / 3;
    let limited = format!("memory_limit = \"{limit}B\"\n{}", fs::read_to_string(large.folder.join("night.toml"))?);
    fs::write(large.folder.join("limited.toml"), limited)?;
    println!("{} rows in {} MB: {:.2} s", large.rows, limit / 1_000_000, best_time(&nybble, &large, "limited.toml")?);
    Ok(())
}

/// The quickest of several runs, each into a warehouse that holds only the lookup tables, and each checked.
fn best_time(nybble: &Path, night: &Night, pipeline: &str) -> Result<f64> {
    let run = |arguments: &[&str]| -> Result<String> {
        let output = Command::new(nybble).args(arguments).current_dir(&night.folder).stdin(Stdio::null()).output()?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        Ok(String::from_utf8(output.stdout)?)
    };
    let mut best = f64::INFINITY;
    for _ in 0..RUNS {
        let warehouse = night.folder.join("warehouse");
        if warehouse.exists() {
            fs::remove_dir_all(warehouse)?;
        }
        run(&["run", "lookups.toml"])?;
        let start = Instant::now();
        run(&["run", pipeline])?;
        best = best.min(start.elapsed().as_secs_f64());

        let totals = run(&["query", &pipeline::totals_query(), "--pipeline", pipeline, "--to", "csv"])?;
        if !totals.lines().skip(1).eq(&night.totals) {
            return Err(format!("the totals are\n{totals}but should be\n{}", night.totals.join("\n")).into());
        }
    }
    Ok(best)
}
