//! BULK INSERT, and scripts as Windows saves them.

use crate::support::{Outcome, Scratch};

const TABLE: &str = "CREATE TABLE #r (code varchar(9), rate decimal(4, 2) DEFAULT 1, note nvarchar(20))";
const ROWS: &str = "code,rate,note\nEUR,1.50,é\nGBP,1.00,\n";

fn load(content: impl AsRef<[u8]>, options: &str) -> Outcome {
    let scratch = Scratch::new();
    scratch.write("data/Sub/Rates.CSV", content);
    let sql = format!(r"{TABLE} BULK INSERT #r FROM 'C:\Etl\sub\rates.csv' WITH ({options}) SELECT * FROM #r");
    scratch.run(&["exec", &sql, "--path", r"c:\ETL\=data", "--to", "csv"])
}

#[test]
fn a_file_gives_the_same_rows_however_it_was_saved() {
    let (text, plain) = ("a,b,c\nEUR,1.5,é\nGBP,,\n", "FIRSTROW = 2, FIELDTERMINATOR = ','");
    let utf16: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms = [
        text.into(),
        text.replace('\n', "\r\n").into(),
        text.trim_end().into(),
        format!("\u{feff}{text}\n\n").into(),
        utf16,
    ];
    for content in forms {
        for options in
            ["TABLOCK", r"ROWTERMINATOR = '\n'", "ROWTERMINATOR = '0x0a'", r"ROWTERMINATOR = '\r\n'", "FORMAT = 'CSV'"]
        {
            assert_eq!(load(&content, &format!("{plain}, {options}")).ok().stdout, ROWS, "{options}");
        }
    }
    assert_eq!(
        load(b"EUR||1.5||\xe9;GBP||||;x", "FIELDTERMINATOR = '||', ROWTERMINATOR = ';', LASTROW = 2, CODEPAGE = 'ACP'")
            .ok()
            .stdout,
        ROWS
    );
    assert_eq!(
        load("\"E,\"\"R\",,\"a\nb\"", "FORMAT = 'CSV', KEEPNULLS").ok().stdout,
        "code,rate,note\n\"E,\"\"R\",,\"a\nb\"\n"
    );
}

#[test]
fn a_bad_row_is_named() {
    load("EUR\t1\ta\nGBP\t2\n", "MAXERRORS = 10").fails(1, &["Rates.CSV, row 2", "2 fields, for 3 columns"]);
    load("EUR\t1\ta\nGBP\tx\tb\n", "TABLOCK").fails(1, &["'x'", "record 2"]);
    load(b"EUR\t1\t\xe9\n", "TABLOCK").fails(1, &["row 1", "CODEPAGE"]);
    load("", "FORMATFILE = 'r.fmt'").fails(2, &["FORMATFILE"]);
    Scratch::new()
        .run(&["exec", &format!(r"{TABLE} BULK INSERT #r FROM 'D:\in\r.csv'")])
        .fails(2, &[r"--path 'D:\in=FOLDER'"]);
}

#[test]
fn a_pipeline_says_how_its_scripts_are_read() {
    let scratch = Scratch::new();
    scratch.write("etl/in/r.txt", "Zoë\nzoë\n");
    let script = b":setvar Folder C:\\in\r\nCREATE TABLE r (name varchar(9)) BULK INSERT r FROM '$(Folder)\\r.txt'\r\nGO\r\nDELETE r WHERE name = 'Zo\xeb'";
    scratch.write("etl/load.sql", script);
    let step = "[[step]]\nfile = 'load.sql'\n";
    scratch.write("etl/night.toml", step);
    scratch.nybble("run etl/night.toml").fails(2, &["load.sql is not UTF-8", "script_encoding"]);
    let keys = "script_encoding = 'windows-1252'\ncollation = 'Latin1_General_CS_AS'\npaths = { 'C:\\in' = 'in' }\n";
    scratch.write("etl/night.toml", format!("{keys}{step}"));
    scratch.nybble("run etl/night.toml").ok();
    assert_eq!(
        scratch.run(&["query", "SELECT name FROM r", "--pipeline", "etl/night.toml", "--to", "csv"]).ok().stdout,
        "name\nzoë\n"
    );
}
