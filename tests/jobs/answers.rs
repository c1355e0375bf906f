//! `query --pipeline`, from copies and jobs' tables.

use super::site::*;

const BEST: &str = "SELECT p.Name, sum(o.OrderQty) AS sold FROM aw_two.product p JOIN aw_one.purchaseorderdetail o
                    ON p.ProductID = o.ProductID GROUP BY p.Name ORDER BY sold DESC, p.Name";
const COUNT: &str = "SELECT count(*) FROM aw_one.purchaseorderdetail";

#[test]
fn copies_and_tables_answer_with_their_age_and_live_goes_to_the_sources() {
    for site in Site::both("") {
        let shop = Shop::new(200);
        site.configure(&(shop.connections() + &job("best", BEST)));
        let live = site.ask(BEST, &[]).ok().says(&["aw_two.product is read live"]).stdout;
        site.refresh("");
        // Text compares alike, though MariaDB would take these for one name.
        let texts = "SELECT count(*), min(Name), max(Name), sum(Stock) FROM aw_two.product WHERE Name NOT IN ('NUT 1', 'nut 1')";
        assert_eq!(site.ask(texts, &[]).ok().stdout, site.ask(texts, &["--live"]).ok().stdout);
        let some = "SELECT * FROM aw_two.product WHERE ProductID < 4 AND Name <> 'Nut 0' ORDER BY 1";
        assert_eq!(site.ask(some, &[]).ok().stdout, site.ask(some, &["--live"]).ok().stdout);
        shop.orders.sql("DELETE FROM purchaseorderdetail WHERE ID > 150");

        let respelled = format!(" -- the report\n{};", BEST.replace("SELECT p.Name", "select  P.[Name]"));
        assert_eq!(
            site.ask(&respelled, &[])
                .ok()
                .says(&["from the job's materialized table best, ", "s old (as of 20"])
                .stdout,
            live
        );
        assert_ne!(site.ask(BEST, &["--live"]).ok().stdout, live);
        site.ask(COUNT, &[]).ok().says(&["is read from its materialized copy aw_one__purchaseorderdetail, ", "s old"]);
        assert_eq!(site.query(COUNT), "200");
        let direct = site.ask(COUNT, &["--live"]).ok();
        assert_eq!((sorted(&direct)[1], direct.stderr.as_str()), ("150", ""));

        site.refresh("--only aw_one__purchaseorderdetail");
        site.ask(BEST, &[]).ok().says(&["not used, as aw_one__purchaseorderdetail has been refreshed since"]);
        assert_eq!(site.ask(BEST, &[]).ok().stdout, site.ask(BEST, &["--live"]).ok().stdout);
    }
}

#[test]
fn a_table_made_by_another_query_or_from_another_database_never_answers() {
    let (shop, other) = (Shop::new(200), Shop::new(30));
    let site = Site::new(&(shop.connections() + &job("best", BEST)));
    site.refresh("");
    let changed = BEST.replace("sum(", "max(");
    site.configure(&(shop.connections() + &job("best", &changed)));
    assert_eq!(
        site.ask(&changed, &[]).ok().says(&["materialized copy"]).stdout,
        site.ask(&changed, &["--live"]).ok().stdout
    );
    assert_eq!(site.history()["tables"][2]["why"], "the job has changed since");
    site.configure(&(other.connections() + &job("best", BEST)));
    assert_eq!(site.query(COUNT), "30");
    assert!(!site.ask(BEST, &[]).ok().stderr.contains("materialized"));
}
