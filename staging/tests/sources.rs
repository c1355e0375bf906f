//! Loading a source's batches, and what the stage keeps track of about them.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Decimal128Array, Float64Array, Int32Array, RecordBatch, StringArray};
use nybble_staging::{Error, ErrorKind, Key, Options, Script, Stage};

fn new_stage() -> Stage {
    let mut options = Options::default();
    options.keys.add("pii", Key::parse(&"01".repeat(32)).unwrap(), Vec::new()).unwrap();
    Stage::new(options).unwrap()
}

/// The last result's rows.
async fn run(stage: &mut Stage, sql: &str) -> Result<String, Error> {
    stage.run(&Script::parse(sql)?).await?.results.last().map_or(Ok(String::new()), |result| result.preview(9))
}

/// Loads one column, `v`, from the source of the table's name.
fn load(stage: &mut Stage, table: &str, values: ArrayRef) -> Result<(), Error> {
    let batch = RecordBatch::try_from_iter([("v", values)]).unwrap();
    let source = stage.create_source(table, table, &batch.schema(), &[])?;
    stage.append(&source, &batch)
}

fn cents(value: i128) -> ArrayRef {
    Arc::new(Decimal128Array::from(vec![value]).with_precision_and_scale(5, 2).unwrap())
}

#[tokio::test]
async fn a_declared_table_takes_a_value_whole_or_not_at_all() {
    let text = |text| Arc::new(StringArray::from(vec![text])) as ArrayRef;
    for (columns, value, expected) in [
        ("v int", cents(1200), "v = 12"),
        ("v int", cents(1250), "stage.t.v: has more decimal places than int: 12.50"),
        ("v decimal(4,1)", text("1.25"), "stage.t.v: has more decimal places than decimal(4,1): '1.25'"),
        ("v int", text(""), "v = NULL"),
        ("v date NOT NULL", text("  "), "stage.t.v: NULL is not allowed"),
        ("v datetime", Arc::new(Int32Array::from(vec![260_131])), "stage.t.v: int does not convert to datetime"),
        ("w int", cents(100), "stage.t has no column for the source's v"),
    ] {
        let mut stage = new_stage();
        run(&mut stage, &format!("CREATE TABLE stage.t ({columns})")).await.unwrap();
        let found = load(&mut stage, "t", value).and_then(|()| stage.table("t")?.preview(1));
        assert_eq!(found.unwrap_or_else(|error| error.to_string()), expected);
    }
}

#[tokio::test]
async fn a_table_that_sources_made_widens_for_each_layout() {
    let mut stage = new_stage();
    load(&mut stage, "t", Arc::new(Int32Array::from(vec![i32::MAX]))).unwrap();
    load(&mut stage, "t", cents(125)).unwrap();
    assert_eq!(run(&mut stage, "SELECT * FROM stage.t").await.unwrap(), "v = 2147483647.00\nv = 1.25");
    assert_eq!(load(&mut stage, "t", Arc::new(StringArray::from(vec!["1"]))).unwrap_err().kind(), ErrorKind::Script);
}

#[tokio::test]
async fn a_negative_zero_from_a_file_is_zero() {
    let mut stage = new_stage();
    load(&mut stage, "t", Arc::new(Float64Array::from(vec![-0.0, 0.0]))).unwrap();
    let sql = "SELECT count(*) AS n FROM stage.t WHERE v = 0 GROUP BY v";
    assert_eq!(run(&mut stage, sql).await.unwrap(), "n = 2");
}

#[tokio::test]
async fn a_sources_column_can_be_encrypted_in_place() {
    let mut stage = new_stage();
    load(&mut stage, "t", cents(125)).unwrap();
    let error = run(&mut stage, "UPDATE stage.t SET v = encrypt(v, 'pii') WHERE v > 1").await.unwrap_err();
    assert_eq!(error.to_string(), "stage.t.v: varbinary(max) does not convert to decimal(5,2)");
    let sql = "UPDATE stage.t SET v = encrypt(v, 'pii') UPDATE stage.t SET v = decrypt(v, 'pii')
        SELECT count(*) AS n FROM stage.t WHERE v LIKE '1.25'";
    assert_eq!(run(&mut stage, sql).await.unwrap(), "n = 1");
}

#[tokio::test]
async fn rows_that_nothing_has_read_are_not_thrown_away() {
    for sql in
        ["TRUNCATE TABLE stage.t", "DELETE FROM stage.t", "UPDATE stage.t SET v = 0 DROP TABLE IF EXISTS stage.t"]
    {
        let mut stage = new_stage();
        load(&mut stage, "t", cents(125)).unwrap();
        assert_eq!(run(&mut stage.validation(), sql).await.unwrap_err().kind(), ErrorKind::Script);
        run(&mut stage, &format!("SELECT * INTO #kept FROM stage.t {sql}")).await.unwrap();
    }
}

#[tokio::test]
async fn a_source_feeds_a_table_through_joins_variables_and_conditions() {
    let mut stage = new_stage();
    for source in ["rows", "joined", "variable", "condition", "unused"] {
        load(&mut stage, source, cents(125)).unwrap();
    }
    let sql = "SELECT v INTO #t FROM stage.rows
        UPDATE t SET v = 1 FROM #t t JOIN stage.joined j ON j.v = t.v
        DECLARE @v int = (SELECT max(v) FROM stage.variable)
        IF EXISTS (SELECT * FROM stage.condition) DELETE #t WHERE v > @v";
    let mut validation = stage.validation();
    run(&mut validation, sql).await.unwrap();
    let table = validation.table("#t").unwrap();
    assert!(table.fed_by().iter().eq(["condition", "joined", "rows", "variable"]));
    assert!(table.rows_from().iter().eq(["rows"]));
}
