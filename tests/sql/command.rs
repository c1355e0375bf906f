//! The `query` command as users type it.

use std::io::Write;
use std::process::Stdio;

use crate::support::{Outcome, Scratch, python};

const COPYBOOK: &str = "01 SALE. 05 STORE PIC X(2). 05 AMOUNT PIC 9(3)V99.";

fn with_sales() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("sales.cpy", COPYBOOK);
    scratch.write("inbox/SALES.2", "NY00150LA00225");
    scratch.write("inbox/SALES.10", "NY01000");
    scratch
}

fn read_sales(options: &str) -> String {
    format!("read_mainframe('inbox/SALES.*', 'sales.cpy', encoding = 'ascii'{options})")
}

#[test]
fn a_script_means_the_same_however_it_is_saved_or_given() {
    let script = "SET NOCOUNT ON\r\nGO\r\nSELECT 1\r\n\tselect N'Zoë' AS [the name] -- last\r\n go \r\n";
    let scratch = Scratch::new();
    let utf16 = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{script}").encode_utf16().flat_map(bytes).collect();
    for bytes in
        [script.into(), format!("\u{feff}{script}").into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
    {
        scratch.write("script.sql", &bytes);
        assert_eq!(scratch.nybble("query --file script.sql").ok().stdout, "the name\nZoë\n");
        let mut piped = scratch.command(&["query"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        piped.stdin.take().unwrap().write_all(&bytes).unwrap();
        assert_eq!(Outcome::from(piped.wait_with_output().unwrap()).ok().stdout, "the name\nZoë\n");
    }
    scratch.write("script.sql", b"SELECT 'Zo\xeb'");
    scratch.nybble("query --file script.sql").fails(2, &["script.sql is not UTF-8"]);
    assert!(!scratch.path("warehouse").exists());
}

#[test]
fn a_mistake_shows_its_line_before_anything_runs() {
    let scratch = Scratch::new();
    scratch.write("script.sql", "SELECT 1 / 0 AS amount INTO #t\nSELECT amuont FROM #t");
    scratch
        .nybble("query --file script.sql")
        .fails(2, &["there is no column amuont", "script.sql:2:8", "did you mean amount?"]);
    scratch.run(&["query", "SELECT 1\nSELECT 1 / 0"]).fails(1, &["division by zero", "SQL:2:1"]);
}

#[test]
fn truncate_and_each_hint_get_one_note() {
    let twice = "TRUNCATE TABLE #t INSERT #t WITH (TABLOCK) VALUES (1) ".repeat(2);
    let outcome = Scratch::new().run(&["query", &format!("CREATE TABLE #t (n int) {twice}")]).ok();
    assert_eq!(["TRUNCATE", "TABLOCK"].map(|word| outcome.stderr.matches(word).count()), [1, 1]);
}

#[test]
fn a_variable_is_a_value_and_never_sql() {
    let scratch = Scratch::new();
    let outcome =
        scratch.run(&["query", "SELECT @name AS name", "--var", "name='; DROP TABLE x --", "--to", "jsonl"]).ok();
    assert_eq!(outcome.json()["name"], "'; DROP TABLE x --");
    let declared = "DECLARE @day date = GETDATE() SELECT @day AS day";
    assert_eq!(scratch.run(&["query", declared, "--var", "day=20260131"]).ok().stdout, "day\n2026-01-31\n");
    scratch.run(&["query", declared, "--var", "day=soon"]).fails(2, &["@day: cannot convert to date: 'soon'"]);
    scratch.run(&["query", declared, "--var", "dya=20260131"]).fails(2, &["no SQL uses @dya"]);
}

#[test]
fn an_update_counts_only_the_rows_that_found_no_match() {
    let tables = "SELECT * INTO #s FROM (VALUES (1, 0), (2, 7), (3, 0), (4, 0), (5, 9)) v (k, n)
        SELECT * INTO #d FROM (VALUES (1, 7), (2, 7)) v (k, n)";
    for (from, unmatched) in [
        ("JOIN #d d ON d.k = s.k", 3),
        ("LEFT JOIN #d d ON d.k = s.k", 3),
        ("JOIN #d d ON d.k = s.k WHERE s.n <> d.n", 3),
        ("JOIN #d d ON d.k = s.k WHERE s.n = 0", 2),
        (", #d d WHERE d.k = s.k AND s.n <> d.n AND s.k < 5", 2),
    ] {
        let outcome = Scratch::new().run(&["query", &format!("{tables} UPDATE s SET n = d.n FROM #s s {from}")]);
        outcome.ok().says(&[&format!("note: {unmatched} rows found no match")]);
    }
}

#[test]
fn files_are_a_table_in_the_order_of_their_names() {
    let scratch = with_sales();
    let query = |sql: String| scratch.run(&["query", &sql]).ok().stdout;
    assert_eq!(query(format!("SELECT * FROM {}", read_sales(""))), "store,amount\nNY,1.50\nLA,2.25\nNY,10.00\n");
    assert_eq!(query(format!("SELECT count(*) AS n FROM {}", read_sales(""))), "n\n3\n");
    let origin = format!(
        "SELECT _file, _record FROM {} s WHERE s.shop = 'LA'",
        read_sales(", rename = 'store=shop', skip_head = 0")
    );
    assert_eq!(query(origin), "_file,_record\ninbox/SALES.2,2\n");
    scratch
        .run(&["query", &format!("SELECT * FROM {}", read_sales(", fromat = 'rdw'"))])
        .fails(2, &["did you mean format?"]);
    scratch
        .run(&["query", "SELECT * FROM read_mainframe('none.*', 'sales.cpy')"])
        .fails(1, &["no file matches none.*"]);
}

#[test]
fn only_the_columns_used_are_decoded_unless_records_are_rejected() {
    let scratch = with_sales();
    scratch.write("inbox/SALES.3", "SF00?00");
    let query =
        |item: &str, options| scratch.run(&["query", &format!("SELECT {item} AS n FROM {}", read_sales(options))]);
    assert_eq!(query("max(store)", "").ok().stdout, "n\nSF\n");
    query("sum(amount)", "").fails(1, &["SALES.3", "AMOUNT"]);
    assert_eq!(
        query("max(store)", ", on_error = reject").ok().says(&["SALES.3: records rejected: 1"]).stdout,
        "n\nNY\n"
    );
}

#[test]
fn a_file_cut_into_ranges_is_read_once() {
    let scratch = with_sales();
    scratch.write("inbox/SALES.big", format!("{:<9001}", "TX00001").repeat(2000));
    let sql = "SELECT count(DISTINCT _record) AS n, max(_record) AS last, sum(amount) AS total
        FROM read_mainframe('inbox/SALES.big', 'sales.cpy', encoding = 'ascii', record_length = 9001)";
    assert_eq!(scratch.run(&["query", sql, "--threads", "3"]).ok().stdout, "n,last,total\n2000,2000,20.00\n");
}

#[test]
fn a_violation_names_the_value_and_its_record_unless_it_is_sensitive() {
    let scratch = with_sales();
    let insert = |column: &str, options| {
        scratch.run(&[
            "query",
            &format!("CREATE TABLE #t (s {column}) INSERT #t SELECT store FROM {}", read_sales(options)),
        ])
    };
    insert("char(2) UNIQUE", "")
        .fails(1, &["s = 'NY' (file inbox/SALES.2, record 1 and file inbox/SALES.10, record 1)"]);
    insert("int", "").fails(1, &["#t.s: cannot convert to int: 'NY' (file inbox/SALES.2, record 1)"]);
    assert!(
        !insert("char(1)", ", sensitive = 'STORE'")
            .fails(1, &["too long for char(1): <sensitive>"])
            .stderr
            .contains("NY")
    );
}

#[test]
fn a_statement_past_the_limits_is_refused_and_one_within_them_runs() {
    let scratch = Scratch::new();
    let run = |sql: String| {
        scratch.write("script.sql", sql);
        scratch.nybble("query --file script.sql")
    };
    let nested =
        |before: &str, after: &str, depth| format!("SELECT {}1{} AS n", before.repeat(depth), after.repeat(depth));
    let chain = |count, from: &str| {
        let cte = |n: usize| format!(", c{n} AS (SELECT a.n FROM {})", from.replace('#', &format!("c{}", n - 1)));
        format!("WITH c0 AS (SELECT 1 AS n){} SELECT n FROM c{count}", (1..=count).map(cte).collect::<String>())
    };
    run(nested("(", ")", 100_000)).fails(2, &["nests too deeply"]);
    run(nested("NULLIF(", ", id)", 50) + " FROM (SELECT 1 AS id) t").fails(2, &["too large"]);
    run(chain(1000, "# a")).fails(2, &["inside one another"]);
    run(format!("SELECT {}1", "(SELECT 1), ".repeat(5000))).fails(2, &["more than 5000 queries"]);
    let joins = (1..50).map(|n| format!(" JOIN #t t{n} ON t{n}.n = t{}.n", n - 1)).collect::<String>();
    let list = (0..5000).map(|n| n.to_string()).collect::<Vec<_>>().join(", ");
    for sql in [
        nested("(SELECT ", ")", 28),
        nested("ABS(", ")", 60),
        chain(60, "# a WHERE n > 0"),
        chain(40, "# a, # b"),
        format!("SELECT 1 AS n INTO #t SELECT t0.n FROM #t t0{joins}"),
        format!("SELECT 1 AS n INTO #t SELECT n{} AS n FROM #t WHERE n IN ({list})", " * n".repeat(200)),
        format!("{}SELECT 1 AS n", "IF 1 = 1 ".repeat(58)),
    ] {
        assert_eq!(run(sql).ok().stdout, "n\n1\n");
    }
}

#[test]
fn a_terminal_gets_a_prompt_that_outlives_a_mistake() {
    let typed = "SELECT 'a;\nb' AS t INTO #t;\nSELECT oops;\nSELECT LEN(t) * 1111 AS n\nFROM #t\ngo\nquit\n";
    let scratch = Scratch::new();
    let mut terminal = python();
    terminal.args(["-c", "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]))", env!("CARGO_BIN_EXE_nybble"), "query"]);
    terminal.current_dir(scratch.path("")).env("TERM", "dumb").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut terminal = terminal.spawn().unwrap();
    terminal.stdin.take().unwrap().write_all(typed.as_bytes()).unwrap();
    let shown = Outcome::from(terminal.wait_with_output().unwrap()).ok().stdout;
    assert!(["nybble> ", "there is no column oops", "4444"].iter().all(|phrase| shown.contains(phrase)), "{shown}");
}

#[test]
fn what_a_script_printed_is_shown_when_it_fails() {
    let scratch = Scratch::new();
    let script = "PRINT 'begun' BEGIN TRY SELECT 1 / 0 END TRY BEGIN CATCH PRINT 'caught'; THROW END CATCH";
    scratch.run(&["exec", script]).fails(1, &["note: begun", "note: caught"]);
    scratch.run(&["query", script]).fails(1, &["note: begun", "note: caught"]);
    scratch.run(&["exec", "CREATE TABLE t (n int) INSERT t VALUES (1)"]).ok().says(&["script"]);
}
