//! An append takes only the rows that come from the run's new files.

use super::site::{SOURCE, Site};
use crate::support::Scratch;
use crate::support::servers::Postgres;

/// The incremental source `s`, the `latest` source `d`, one step, and an append from `stage.u` to `t`.
fn configure(site: &Site, step: &str, publish: &str) {
    let snapshot = SOURCE.replace("'s'", "'d'").replace("S*", "D*") + "delivery = 'latest'";
    let create = "[[step]]\nsql = 'CREATE TABLE stage.u (k int)'";
    let publish = format!("[[publish]]\nfrom = 'u'\nto = 't'\n{publish}");
    site.write("night.toml", format!("{SOURCE}{snapshot}\n{create}\n[[step]]\n{step}\n{publish}"));
}

fn local(sql: &str) -> String {
    format!("sql = '''{sql} '''")
}

fn in_server(sql: &str) -> String {
    format!("on = 'warehouse'\n{}", local(sql))
}

/// The warehouse has `t`, with the key 1, and `old`.
fn after_one_night(scratch: Scratch) -> Site {
    let site = Site::in_folder(scratch, "", "");
    site.send("S1", &[(1, 10)]);
    site.send("D1", &[(1, 1), (2, 2), (3, 3)]);
    configure(&site, &local("INSERT stage.u SELECT k FROM stage.s"), "[[publish]]\nfrom = 's'\nto = 'old'");
    site.night("").ok();
    site.send("S2", &[(2, 20)]);
    site
}

/// Queries, and the words for the rows that they would give again.
const REPEATING: [(&str, &str); 14] = [
    ("SELECT k FROM stage.s UNION ALL SELECT k FROM dbo.old", "rows of dbo.old"),
    ("SELECT k FROM dbo.old", "rows of dbo.old again in every run"),
    ("SELECT k FROM stage.s UNION ALL SELECT k FROM dbo.t WHERE k > 0", "rows of dbo.t"),
    ("SELECT k FROM stage.s UNION SELECT -1", "that the SQL spells out"),
    ("SELECT v.k FROM (VALUES (1), (2)) v (k) LEFT JOIN stage.s s ON s.k = v.k", "that the SQL spells out"),
    ("SELECT d.k FROM stage.d d LEFT JOIN stage.s s ON s.k = d.k", "all the rows of d"),
    ("SELECT d.k FROM stage.s s RIGHT OUTER JOIN stage.d d ON s.k = d.k", "all the rows of d"),
    ("SELECT o.k FROM stage.s s FULL JOIN dbo.old o ON s.k = o.k", "rows of dbo.old"),
    ("SELECT d.k FROM stage.d d LEFT JOIN stage.s s ON s.k = d.k WHERE s.k IS NULL", "all the rows of d"),
    ("SELECT k FROM stage.d d WHERE NOT EXISTS (SELECT * FROM stage.s s WHERE s.k = d.k)", "all the rows of d"),
    ("SELECT k FROM stage.d EXCEPT SELECT k FROM stage.s", "all the rows of d"),
    ("SELECT k + n FROM stage.d CROSS JOIN (SELECT count(*) AS n FROM stage.s) c", "all the rows of d"),
    ("SELECT sum(k) FROM (SELECT k FROM stage.s UNION ALL SELECT k FROM dbo.old) b", "rows of dbo.old"),
    ("SELECT k FROM stage.s UNION ALL SELECT k FROM stage.d WHERE k IN (SELECT k FROM dbo.t)", "all the rows of d"),
];

const NEW: [&str; 14] = [
    "SELECT s.k FROM stage.d d JOIN stage.s s ON s.k = d.k JOIN dbo.old o ON o.k = d.k",
    "SELECT s.k FROM stage.s s LEFT JOIN stage.d d ON s.k = d.k LEFT JOIN dbo.old o ON o.k = d.k",
    "SELECT s.k FROM dbo.old o RIGHT JOIN stage.s s ON s.k = o.k",
    "SELECT s.k FROM stage.d d, stage.s s CROSS JOIN (VALUES (1), (2)) v (n)",
    "SELECT k FROM stage.s WHERE k IN (SELECT k FROM stage.d) AND k NOT IN (SELECT k FROM dbo.old)",
    "SELECT k FROM stage.d d WHERE EXISTS (SELECT * FROM stage.s s WHERE s.k = d.k)",
    "SELECT k FROM dbo.old INTERSECT SELECT k FROM stage.s",
    "SELECT count(*) FROM stage.s UNION ALL SELECT max(k) FROM stage.s GROUP BY v",
    "SELECT o.k FROM (SELECT max(k) AS k FROM stage.s) m JOIN dbo.old o ON o.k = m.k",
    "SELECT k FROM stage.s UNION SELECT k FROM stage.d d WHERE NOT EXISTS (SELECT * FROM dbo.t t WHERE t.k = d.k)",
    "SELECT o.k FROM dbo.old o LEFT JOIN dbo.t t ON t.k = o.k WHERE t.k IS NULL",
    "SELECT k FROM dbo.old WHERE k NOT IN (SELECT k FROM dbo.t)",
    "SELECT k FROM dbo.old WHERE k > (SELECT max(k) FROM dbo.t)",
    "SELECT k FROM stage.s UNION ALL (SELECT -1 EXCEPT SELECT k FROM dbo.t)",
];

#[test]
fn rows_that_would_come_again_are_refused() {
    let site = after_one_night(Scratch::new());
    let new = "INSERT stage.u SELECT k FROM stage.s";
    let scripts = [
        (format!("{new} UNION ALL SELECT k FROM read_mainframe('inbox/S1', 'row.cpy')"), "read_mainframe('inbox/S1')"),
        (format!("SELECT k INTO #a FROM dbo.old; WITH b AS (SELECT k FROM #a) {new} UNION SELECT k FROM b"), "dbo.old"),
        (
            format!("{new} MERGE stage.u u USING dbo.old o ON o.k = u.k WHEN NOT MATCHED THEN INSERT VALUES (o.k);"),
            "dbo.old",
        ),
        (format!("{new} IF @@ROWCOUNT > 5 INSERT stage.u VALUES (0)"), "that the SQL spells out"),
        (format!("{new} UNION ALL SELECT year(getdate())"), "that the SQL spells out"),
        ("INSERT stage.u SELECT (SELECT max(v) FROM stage.s s WHERE s.k = d.k) FROM stage.d d".into(), "rows of d"),
        ("INSERT stage.u SELECT k FROM stage.d WHERE EXISTS (SELECT * FROM stage.s)".into(), "rows of d"),
        (
            "INSERT stage.u SELECT d.k FROM stage.d d LEFT JOIN stage.s s ON s.k = d.k WHERE ISNULL(s.v, 0) < 9".into(),
            "rows of d",
        ),
    ];
    let inserts = REPEATING.map(|(query, words)| (format!("INSERT stage.u {query}"), words));
    for (sql, words) in inserts.into_iter().chain(scripts) {
        configure(&site, &local(&sql), "");
        let outcome = site.night("");
        assert_eq!(outcome.code, Some(2), "{sql}");
        outcome.says(&["the append to dbo.t", words, "repeats = \"allow\""]);
    }
    assert_eq!(site.query("SELECT k FROM t"), "1");
}

#[test]
fn rows_that_owe_to_new_files_or_are_checked_against_the_target_are_taken() {
    let site = after_one_night(Scratch::new());
    let scripts = [
        "INSERT stage.u SELECT k FROM stage.s UPDATE u SET k = d.v FROM stage.u u JOIN stage.d d ON d.k = u.k",
        "INSERT stage.u SELECT d.k FROM stage.d d LEFT JOIN stage.s s ON s.k = d.k WHERE s.code_1 = 'A'",
        "INSERT stage.u SELECT d.k FROM stage.d d FULL JOIN stage.s s ON s.k = d.k WHERE s.k IS NOT NULL",
        "INSERT stage.u SELECT n FROM stage.s s CROSS APPLY (VALUES (s.k), (0)) v (n)",
        "INSERT stage.u SELECT k FROM dbo.old DELETE u FROM stage.u u JOIN dbo.t t ON t.k = u.k",
        "INSERT stage.u SELECT k FROM dbo.old TRUNCATE TABLE stage.u INSERT stage.u SELECT k FROM stage.s",
        "DECLARE @last int = (SELECT max(k) FROM dbo.t) INSERT stage.u SELECT k FROM dbo.old WHERE k > @last",
        "DECLARE @n int SELECT @n = count(*) FROM stage.s INSERT stage.u VALUES (@n)",
        "INSERT stage.u SELECT k FROM stage.s IF NOT EXISTS (SELECT * FROM dbo.t WHERE k = 0) INSERT stage.u VALUES (0)",
        "WITH r AS (SELECT k FROM stage.s UNION ALL SELECT k + 1 FROM r WHERE k < 9) INSERT stage.u SELECT k FROM r",
        "INSERT stage.u SELECT o.k FROM dbo.old o LEFT JOIN dbo.t t ON t.k = o.k WHERE IIF(t.k IS NULL, 1, 0) = 1",
        "SELECT k, 0 AS known INTO #a FROM dbo.old UPDATE #a SET known = 1 WHERE k IN (SELECT k FROM dbo.t)
         INSERT stage.u SELECT k FROM #a WHERE known = 0",
        "INSERT stage.u SELECT records FROM stage._files",
        "INSERT stage.u VALUES (year(getdate()))",
        "INSERT stage.u SELECT k FROM stage.d",
    ];
    for sql in NEW.map(|query| format!("INSERT stage.u {query}")).into_iter().chain(scripts.map(str::to_owned)) {
        configure(&site, &local(&sql), "");
        let outcome = site.night("--dry-run");
        assert_eq!(outcome.code, Some(0), "{sql}: {}", outcome.stderr);
    }
}

#[test]
fn a_script_may_check_its_rows_against_a_target_that_its_first_run_creates() {
    let site = Site::new("", "");
    let sql = "INSERT stage.u SELECT k FROM stage.s UNION SELECT k FROM stage.d
        IF OBJECT_ID('dbo.t') IS NOT NULL DELETE stage.u WHERE k IN (SELECT k FROM dbo.t)";
    configure(&site, &local(sql), "");
    site.send("D1", &[(9, 9)]);
    for night in 1..=2 {
        site.send(&format!("S{night}"), &[(night, 0)]);
        site.night("").ok();
    }
    assert_eq!(site.query("SELECT k FROM t ORDER BY k"), "1 2 9");
}

#[test]
fn a_publish_may_allow_repeats() {
    let site = after_one_night(Scratch::new());
    configure(
        &site,
        &local("INSERT stage.u SELECT d.k FROM stage.d d LEFT JOIN stage.s s ON s.k = d.k"),
        "repeats = 'allow'",
    );
    site.night("").ok();
    assert_eq!(site.query("SELECT k FROM t ORDER BY k"), "1 1 2 3");
    configure(&site, &local("SELECT 1"), "repeats = 'allow'\nkey = 'k'");
    site.night("").fails(2, &["`repeats` has no meaning in this upsert"]);
}

#[test]
fn a_step_that_only_postgres_can_run_is_judged_by_its_outline() {
    let database = Postgres::shared().database();
    let site = after_one_night(Scratch::publishing_to(&database.url()).keeping(database));
    let night = |sql: &str, flags: &str| {
        configure(&site, &in_server(&format!("SELECT 1::int; {sql}")), "");
        site.night(flags)
    };
    for (query, words) in REPEATING {
        let outcome = night(&format!("INSERT INTO stage.u {query}"), "--dry-run");
        assert_eq!(outcome.code, Some(2), "{query}");
        outcome.says(&[words]);
    }
    for query in NEW {
        let outcome = night(&format!("INSERT INTO stage.u {query}"), "--dry-run");
        assert_eq!(outcome.code, Some(0), "{query}: {}", outcome.stderr);
    }
    let through = |table| {
        format!(
            "CREATE TEMP TABLE a AS SELECT k FROM {table};
             WITH b AS MATERIALIZED (SELECT k::int FROM a) INSERT INTO stage.u (k) SELECT k FROM b"
        )
    };
    night(&through("old"), "").fails(2, &["rows of dbo.old"]);
    night(&through("stage.s"), "").ok();
    assert_eq!(site.query("SELECT k FROM t ORDER BY k"), "1 2");
}

#[test]
fn a_step_that_only_sql_server_can_run_is_judged_by_its_outline() {
    let site = after_one_night(Scratch::new());
    for (table, code) in [("dbo.old", 2), ("stage.s", 0)] {
        let sql =
            format!("SELECT CHECKSUM(k) AS k INTO #a FROM {table} WITH (NOLOCK) INSERT stage.u (k) SELECT k FROM #a");
        configure(&site, &in_server(&sql), "");
        site.night("--dry-run --dialect sqlserver").fails(code, &[]);
    }
}
