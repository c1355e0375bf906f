//! The example night, whose totals were worked out from the rows that its files were made of.

use std::process::Command;

use crate::support::{Scratch, repository};

/// Copies the example into a folder.
pub fn example(scratch: Scratch) -> Scratch {
    let parts =
        ["night.toml", "example.key", "copybooks", "inbox"].map(|it| repository().join("fixtures/night").join(it));
    assert!(Command::new("cp").arg("-r").args(parts).arg(scratch.path(".")).status().unwrap().success());
    scratch
}

#[track_caller]
pub fn holds_both_days(scratch: &Scratch) {
    let query = |sql| scratch.run(&["query", sql, "--pipeline", "night.toml", "--to", "csv"]).ok().stdout;
    assert_eq!(
        query(
            "SELECT region, count(*) AS n, sum(amount) AS amount, count(card) AS cards FROM sales GROUP BY region ORDER BY 1"
        ),
        "region,n,amount,cards\nCENTRAL,163,3385.38,109\nNORTH,178,3784.86,133\nSOUTH,156,3198.55,108\n"
    );
    assert_eq!(
        query(
            "SELECT city, decrypt(card, 'cards') AS card FROM sales JOIN stores ON id = store_id WHERE sale_id = 1002"
        ),
        "city,card\nZürich,L00000953893\n"
    );
}
