//! Tables, joins and sorts that are several times the memory limit.

use std::fs;

use crate::support::{Outcome, Scratch};

const ROWS: u64 = 100_000;

/// `#big` takes 40 MB, and each of its keys is once in `k` and once in `next`.
fn run(sql: &str, temporary: &str) -> (Scratch, Outcome) {
    let big = format!(
        "SELECT n INTO #d FROM (VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)) v (n)
        SELECT a.n + 10 * b.n + 100 * c.n + 1000 * d.n + 10000 * e.n AS k INTO #k FROM #d a, #d b, #d c, #d d, #d e
        SELECT k, (k * 7 + 3) % {ROWS} AS next, CAST(k AS char(400)) AS padding INTO #big FROM #k"
    );
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("tmp")).unwrap();
    let mut command = scratch.command(&["query", &format!("{big} {sql}"), "--memory-limit", "10MB"]);
    let outcome = command.env("TMPDIR", scratch.path(temporary)).output().unwrap().into();
    (scratch, outcome)
}

/// DataFusion's hash join cannot spill, so this finishes only by being planned again.
#[test]
fn a_join_that_does_not_fit_finishes_and_leaves_no_file() {
    let sql = "UPDATE a SET padding = RIGHT(a.padding, 1) + b.padding FROM #big a JOIN #big b ON b.k = a.next
        SELECT count(*) AS n FROM #big WHERE CAST(padding AS int) = next";
    let (scratch, outcome) = run(sql, "tmp");
    assert_eq!(outcome.ok().stdout, format!("n\n{ROWS}\n"));
    assert_eq!(fs::read_dir(scratch.path("tmp")).unwrap().count(), 0);
}

#[test]
fn so_do_a_sort_and_a_grouping() {
    let sql = "SELECT ROW_NUMBER() OVER (ORDER BY next) - 1 AS place, next, max(padding) AS padding INTO #sorted FROM #big GROUP BY next
        SELECT count(DISTINCT padding) AS n, sum(DISTINCT next % 4) AS small FROM #sorted WHERE place = next";
    assert_eq!(run(sql, "tmp").1.ok().stdout, format!("n,small\n{ROWS},6\n"));
}

#[test]
fn a_missing_temporary_folder_is_named() {
    run("", "missing").1.fails(1, &["cannot spill to", "TMPDIR"]);
}
