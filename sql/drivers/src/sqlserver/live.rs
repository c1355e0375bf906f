//! The driver against the server that `NYBBLE_TEST_SQLSERVER` names.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use arrow::compute::concat_batches;
use arrow::datatypes::DataType;
use futures::{StreamExt, TryStreamExt, stream};
use nybble_diagnostics::{Error, Result};

use crate::connection::{Connection, Server};
use crate::dialect::Dialect::SqlServer;
use crate::values::{cast_exactly, conform};

/// A session in a transaction that is never committed, so that it leaves nothing behind.
async fn session() -> (Arc<dyn Server>, Box<dyn Connection>) {
    let server =
        crate::sqlserver::server(&std::env::var("NYBBLE_TEST_SQLSERVER").expect("NYBBLE_TEST_SQLSERVER")).unwrap();
    let mut session = server.connect().await.unwrap();
    session.run("BEGIN TRANSACTION").await.unwrap();
    (server, session)
}

/// Loads the values, has the server compare each with its own reading of the same text, and reads them back.
async fn round_trip(server: &dyn Server, session: &mut dyn Connection, declared: &str, texts: &[&str]) -> Result<()> {
    let name = format!("t;{}", fastrand::u32(..));
    let table = SqlServer.table("dbo", &name);
    session.run(&format!("CREATE TABLE {table} (id int NOT NULL, [v;] {declared} NULL)")).await?;
    let columns = session.columns("dbo", &name).await?;
    let own_type = declared.split(' ').next().unwrap();
    assert_eq!(columns[1].declared, own_type);

    let given: ArrayRef = Arc::new(texts.iter().copied().map(Some).chain([None]).collect::<StringArray>());
    let data_type = columns[1].data_type.clone().unwrap();
    let given = match data_type {
        DataType::Timestamp(unit, Some(_)) => cast_exactly(&given, &DataType::Timestamp(unit, Some("+00:00".into())))?,
        _ => cast_exactly(&given, &data_type)?,
    };
    let values = conform(SqlServer, &columns[1], &given).map_err(|misfit| Error::refused(misfit.why))?;
    let ids: ArrayRef = Arc::new(Int32Array::from_iter_values(0..values.len() as i32));
    let sent = RecordBatch::try_from_iter_with_nullable([("id", ids, false), ("v", values, true)])?;
    let count = session.bulk(&table, &columns, stream::iter([Ok(sent.clone())]).boxed()).await?;
    assert_eq!(count, sent.num_rows() as u64);

    for (id, text) in texts.iter().enumerate().filter(|_| data_type != DataType::Binary) {
        let literal = format!("CAST({} AS {own_type})", SqlServer.text(text));
        let is_plain_text = columns[1].length.is_some();
        let (value, literal) =
            if is_plain_text { ("CAST([v;] AS nvarchar(max))", SqlServer.text(text)) } else { ("[v;]", literal) };
        if session.execute(&format!("UPDATE {table} SET id = id WHERE id = {id} AND {value} = {literal}")).await? != 1 {
            return Err(Error::refused(format!("the server does not hold {text:.40}")));
        }
    }
    let query = format!("SELECT id, {} FROM {table} ORDER BY id", server.selected(&columns[1]));
    let batches: Vec<_> = session.stream(&query, sent.schema()).await?.try_collect().await?;
    let read = concat_batches(&sent.schema(), &batches)?;
    let expected = if own_type == "uniqueidentifier" { &given } else { sent.column(1) };
    if read.column(1) == expected { Ok(()) } else { Err(Error::refused(format!("read {:?}", read.column(1)))) }
}

#[tokio::test]
#[ignore = "needs NYBBLE_TEST_SQLSERVER"]
async fn every_type_keeps_its_extremes() {
    let (nines, long, wide) = ("9".repeat(38), "é".repeat(70_000), "Ł".repeat(3000));
    let cases: &[(&str, &[&str])] = &[
        ("bit", &["0", "1"]),
        ("tinyint", &["0", "255"]),
        ("smallint", &["-32768", "32767"]),
        ("int", &["-2147483648", "2147483647"]),
        ("bigint", &["-9223372036854775808", "1", "9223372036854775807"]),
        ("decimal(5,2)", &["-999.99", "0", "-0.01", "999.99"]),
        ("numeric(38,0)", &[&nines, "1", &format!("-{nines}")]),
        ("decimal(38,38)", &[&format!("0.{nines}"), "0", &format!("-0.{}1", "0".repeat(37))]),
        ("money", &["-922337203685477.5808", "0.0001", "922337203685477.5807"]),
        ("smallmoney", &["-214748.3648", "214748.3647"]),
        ("real", &["-3.4028235e38", "1.17549435e-38", "0.1"]),
        ("float", &["1.7976931348623157e308", "2.2250738585072014e-308", "0.1"]),
        ("date", &["0001-01-01", "9999-12-31"]),
        ("time(0)", &["00:00:00", "23:59:59"]),
        ("time(6)", &["00:00:00.000001", "23:59:59.999999"]),
        ("datetime", &["1753-01-01T00:00:00.003", "1969-12-31T23:59:59.007", "9999-12-31T23:59:59.997"]),
        ("smalldatetime", &["1900-01-01T00:00:00", "2079-06-06T23:59:00"]),
        ("datetime2(3)", &["0001-01-01T00:00:00.001", "9999-12-31T23:59:59.999"]),
        ("datetime2(6)", &["0001-01-01T00:00:00.000001", "9999-12-31T23:59:59.999999"]),
        ("datetimeoffset(6)", &["2026-03-02T15:04:05.123456+05:30", "9999-12-31T23:59:59.999999+00:00"]),
        ("uniqueidentifier", &["6F9619FF-8B86-D011-B42D-00C04FC964FF"]),
        ("char(3)", &["é€'", "abc"]),
        ("varchar(3)", &["", "é€ "]),
        ("varchar(3) COLLATE Cyrillic_General_CI_AS", &["Жук"]),
        ("varchar(max)", &["", &long, "a"]),
        ("nchar(2)", &["Łé"]),
        ("nvarchar(4)", &["", "😀];"]),
        ("nvarchar(3000)", &["", &wide]),
        ("nvarchar(max)", &["", &long, "😀"]),
        ("text", &["é"]),
        ("ntext", &["Ł"]),
        ("xml", &["<a>Ł</a>"]),
        ("binary(2)", &["a\0"]),
        ("varbinary(2)", &["", "\0\0"]),
        ("varbinary(max)", &["", &long]),
        ("image", &["a"]),
    ];
    let (server, mut connection) = session().await;
    let mut failures = Vec::new();
    for (declared, texts) in cases {
        if let Err(error) = round_trip(&*server, &mut *connection, declared, texts).await {
            failures.push(format!("{declared}: {error}"));
            connection = session().await.1;
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test]
#[ignore = "needs NYBBLE_TEST_SQLSERVER"]
async fn the_catalog_tells_which_columns_the_server_fills() {
    let (_, mut session) = session().await;
    let name = format!("t{}", fastrand::u32(..));
    let columns = "a int IDENTITY, b AS a + 1, c sysname NOT NULL, d varchar(5) DEFAULT 'x', e sql_variant";
    session.run(&format!("CREATE TABLE dbo.{name} ({columns})")).await.unwrap();
    assert!(session.tables().await.unwrap().contains(&("dbo".into(), name.clone())));
    let columns = session.columns("dbo", &name).await.unwrap();
    let facts: Vec<_> = columns.iter().map(|it| (it.declared.as_str(), it.generated, it.data_type.is_some())).collect();
    let plain = [("nvarchar(128)", false, true), ("varchar(5)", false, true), ("sql_variant", false, false)];
    assert_eq!(facts, [&[("int", true, true); 2][..], &plain].concat());
    assert_eq!([2, 3].map(|at| (columns[at].nullable, columns[at].has_default)), [(false, false), (true, true)]);
}

#[tokio::test]
#[ignore = "needs NYBBLE_TEST_SQLSERVER"]
async fn small_results_come_as_text_and_errors_with_their_number() {
    let (_, mut session) = session().await;
    let query = "SELECT CAST(1 AS bit), 0x1F, CAST(-0.5 AS money), CAST('2026-03-02T15:04:05.123' AS datetime), NULL";
    let row = session.rows(query).await.unwrap().remove(0);
    let expected = [Some("1"), Some("0x1F"), Some("-0.5000"), Some("2026-03-02 15:04:05.123"), None];
    assert_eq!([0, 1, 2, 3, 4].map(|at| row.text(at)), expected);
    let inexact = session.rows("SELECT CAST(922337203685477.5807 AS money) AS m").await.unwrap_err();
    assert_eq!(inexact.to_string(), "column m holds money that cannot be read exactly");
    assert_eq!(session.run("SELECT 1; THROW 50001, 'no', 1").await.unwrap_err().server_code(), Some("50001"));
    assert_eq!(session.rows("SELECT @@TRANCOUNT").await.unwrap()[0].text(0), Some("0"));
}
