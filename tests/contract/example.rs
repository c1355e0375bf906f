//! The example night, with nothing changed but its warehouse.

use super::Warehouse;
use crate::load::example::{example, holds_both_days};
use crate::support::Scratch;

fn every_row(scratch: &Scratch) -> [String; 2] {
    let queries = ["SELECT * FROM stores ORDER BY id", "SELECT * FROM sales ORDER BY sale_id"];
    let [stores, sales] = queries.map(|sql| scratch.run(&["query", sql, "--to", "csv"]).ok().stdout);
    // The last column is the encrypted card, whose plain text is checked apart.
    [stores, sales.lines().map(|line| line.rsplit_once(',').unwrap().0).collect::<Vec<_>>().join("\n")]
}

fn it_loads_once_and_gives_the_same_rows(on: Warehouse) {
    let scratch = example(on.scratch());
    scratch.nybble("run night.toml").ok().says(&["run 1 published: 3 files loaded"]);
    scratch.nybble("run night.toml").ok().says(&["nothing new"]);
    holds_both_days(&scratch);
    if on != Warehouse::Embedded {
        let embedded = example(Scratch::new());
        embedded.nybble("run night.toml").ok();
        assert_eq!(every_row(&scratch), every_row(&embedded));
        let total = scratch.database().text("SELECT count(*), CAST(sum(amount) AS varchar(20)) FROM sales");
        assert_eq!(total, "497,10368.79");
    }
}

on_every_warehouse!(it_loads_once_and_gives_the_same_rows);
