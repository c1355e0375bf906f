//! A job's table that may be behind never stands in for its query.

use super::site::*;

const NIGHT: &str = "[[source]]\ntable = 's'\nfiles = 'inbox/S*'\ncopybook = 'row.cpy'\nencoding = 'ascii'
[[publish]]\nfrom = 'stage.s'\nto = 'dbo.sales'\n";
const TOTAL: &str = "SELECT sum(amount) AS amount FROM dbo.sales";
const DOUBLE: &str = "SELECT total.amount * 2 AS amount FROM total";
const MORE: &str = "WITH sales AS (SELECT 1 AS n) SELECT d.amount + n AS amount FROM dbo.twice d, sales ORDER BY 1";

/// Loads a night of amounts that come to 3, and the three jobs after it.
fn load_first_night(site: &Site) {
    site.configure(&[NIGHT.to_owned(), job("total", TOTAL), job("twice", DOUBLE), job("more", MORE)].concat());
    site.write("row.cpy", "01 SALE.\n 05 AMOUNT PIC 9.\n");
    site.write("inbox/S1", "12");
    site.nybble("run p.toml").ok();
}

fn load(site: &Site, table: &str, amounts: &str) {
    let warehouse = site.server.as_ref().map_or("warehouse".to_owned(), |server| server.url());
    site.write(amounts, amounts);
    site.nybble(&format!("load {amounts} --copybook row.cpy --encoding ascii --table {table} --warehouse {warehouse}"))
        .ok();
}

/// The answer to each job's query, with a star if its table gave it.
fn answers(site: &Site) -> String {
    let answer = |query| {
        let outcome = site.ask(query, &[]).ok();
        format!("{}{}", sorted(&outcome)[1], if outcome.stderr.contains("answered from") { "*" } else { "" })
    };
    [TOTAL, DOUBLE, MORE].map(answer).join(" ")
}

#[test]
fn a_load_from_outside_makes_every_job_behind_its_table_stale() {
    for site in Site::both("") {
        load_first_night(&site);
        load(&site, "unrelated", "9");
        assert_eq!(answers(&site), "3* 6* 7*");
        load(&site, "sales", "4");
        assert_eq!(answers(&site), "7 14 15");
        site.ask(TOTAL, &[]).says(&["the table of the job total is not used, as dbo.sales has been written since"]);
        let tables = site.history()["tables"].take();
        assert_eq!(
            (&tables[0]["status"], &tables[2]["why"]),
            (&"stale".into(), &"it reads twice, which is stale".into())
        );
        let named = site.ask("SELECT * FROM total", &[]).ok().says(&["the table total may be out of date"]);
        assert_eq!(sorted(&named)[1], "3");

        site.refresh("--only total");
        assert_eq!(answers(&site), "7* 14 15");
        site.refresh("");
        assert_eq!(answers(&site), "7* 14* 15*");
        load(&site, "twice", "5");
        assert_eq!(answers(&site), "7* 14 15");
    }
}

#[test]
fn compaction_changes_no_row_and_so_no_job() {
    let site = Site::new("");
    load_first_night(&site);
    site.write("inbox/S2", "4");
    site.nybble("run p.toml").ok();
    site.nybble("maintain --keep 0s --grace 0s").ok().says(&["compacted 2 files"]);
    assert_eq!(answers(&site), "7* 14* 15*");
}

#[test]
fn after_a_failed_run_the_source_is_asked() {
    let shop = Shop::new(5);
    let query = "SELECT count(*) AS n FROM aw_one.purchaseorderdetail";
    let site = Site::new(&(shop.connections() + &job("lines", query)));
    site.refresh("");
    shop.orders.sql("DELETE FROM purchaseorderdetail WHERE ID = 1; RENAME TABLE purchaseorderdetail TO away");
    assert_eq!(site.query(query), "5");
    site.jobs("run", "").fails(1, &[]);
    shop.orders.sql("RENAME TABLE away TO purchaseorderdetail");
    assert_eq!(sorted(&site.ask(query, &[]).ok().says(&["not used, as its last run failed"]))[1], "4");
}

#[test]
fn a_step_in_the_server_counts_as_a_writer_and_a_view_is_never_trusted() {
    let [_, site] = Site::both("");
    let server = site.server.as_ref().unwrap();
    load_first_night(&site);
    server.sql("CREATE FUNCTION purge() RETURNS void LANGUAGE sql AS 'DELETE FROM sales WHERE amount = 1'");
    let other = NIGHT.replace("dbo.sales", "dbo.other") + "[[step]]\non = 'warehouse'\nsql = 'SELECT purge()'";
    site.write("other.toml", format!("warehouse = '{}'\n{other}", server.url()));
    site.nybble("run other.toml").ok();
    assert_eq!(answers(&site), "2 4 5");

    server.sql("CREATE VIEW seen AS SELECT * FROM sales");
    let query = "SELECT sum(amount) AS amount FROM seen";
    site.configure(&job("viewed", query));
    site.refresh("");
    load(&site, "sales", "4");
    assert_eq!(sorted(&site.ask(query, &[]).ok().says(&["cannot tell when dbo.seen changes"]))[1], "6");
}
