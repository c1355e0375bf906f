//! Random statements over three small tables, in the SQL that T-SQL and DuckDB share or in each one's own words.
//!
//! Every table has the columns `id`, `a`, `b`, `m` and `t`. Values are few and often null, so that joins match,
//! miss and meet nulls. `id` is unique in `u`, which is the only table that an UPDATE or MERGE takes values from.

use fastrand::Rng;

pub const TABLES: [&str; 3] = ["stage.x", "stage.y", "stage.u"];

pub struct Generator {
    random: Rng,
    aliases: usize,
}

/// One statement, for nybble and for DuckDB.
pub struct Statement {
    pub tsql: String,
    pub duckdb: String,
}

impl From<String> for Statement {
    fn from(sql: String) -> Self {
        Self { tsql: sql.clone(), duckdb: sql }
    }
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), aliases: 0 }
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.random.usize(..choices.len())]
    }

    fn or_null(&mut self, value: String) -> String {
        if self.random.u8(..5) == 0 { "NULL".to_owned() } else { value }
    }

    /// Empties a table and gives it new rows.
    pub fn refill(&mut self, table: &str) -> String {
        let row = |id| {
            let [a, b] = [(); 2].map(|()| self.random.i32(-1..5).to_string());
            let (m, t) =
                (format!("{}.25", self.random.i32(0..4)), format!("'{}'", self.pick(&["a", "A", "b", "ab", "c"])));
            format!("({id}, {})", [a, b, m, t].map(|value| self.or_null(value)).join(", "))
        };
        format!("DELETE FROM {table}; INSERT INTO {table} VALUES {}; ", (0..7).map(row).collect::<Vec<_>>().join(", "))
    }

    fn column(&mut self, scope: &[&str], names: &[&str]) -> String {
        format!("{}.{}", self.pick(scope), self.pick(names))
    }

    /// `SELECT item FROM table WHERE condition`, which more often than not refers to the enclosing queries.
    fn subquery(&mut self, scope: &[&str], depth: u8, item: impl FnOnce(&mut Self, &str) -> String) -> String {
        self.aliases += 1;
        let (alias, table) = (format!("q{}", self.aliases), self.pick(&TABLES));
        let mut condition = self.condition(&[&alias], depth);
        match self.random.u8(..4) {
            0 => {}
            1 => condition = self.condition(&[scope, &[&alias]].concat(), depth),
            _ => {
                condition += &format!(" AND {} = {}", self.number(&[&alias], 0), self.column(scope, &["a", "b", "id"]))
            }
        }
        format!("(SELECT {} FROM {table} {alias} WHERE {condition})", item(self, &alias))
    }

    fn number(&mut self, scope: &[&str], depth: u8) -> String {
        let below = depth.saturating_sub(1);
        match self.random.u8(..if depth == 0 { 4 } else { 11 }) {
            0 => self.random.i32(0..5).to_string(),
            1..=3 => self.column(scope, &["a", "b", "id"]),
            4 | 5 => format!(
                "(({} {} {}) % 7)",
                self.number(scope, below),
                self.pick(&["+", "-", "*"]),
                self.number(scope, below)
            ),
            6 => format!(
                "{}({}, {})",
                self.pick(&["COALESCE", "NULLIF"]),
                self.number(scope, below),
                self.number(scope, below)
            ),
            7 => format!(
                "CASE WHEN {} THEN {} ELSE {} END",
                self.condition(scope, below),
                self.number(scope, below),
                self.number(scope, below)
            ),
            8 => {
                let parts = [(); 3].map(|()| match self.random.bool() {
                    true => format!("(SELECT {} AS n)", self.number(scope, 0)),
                    false => self.subquery(scope, 0, |_, alias| format!("{alias}.a AS n")),
                });
                format!(
                    "(SELECT sum(n) FROM ({}) parts)",
                    parts.join(self.pick(&[" UNION ALL ", " UNION ", " EXCEPT "]))
                )
            }
            _ => self.subquery(scope, below, |own, alias| {
                format!("{}({})", own.pick(&["count", "min", "max", "sum"]), own.column(&[alias], &["a", "b"]))
            }),
        }
    }

    fn condition(&mut self, scope: &[&str], depth: u8) -> String {
        let (below, not) = (depth.saturating_sub(1), self.pick(&["", "NOT "]));
        let comparison = self.pick(&["=", "=", "<>", "<", "<=", ">", ">="]);
        let item = |own: &mut Self, alias: &str| own.column(&[alias], &["a", "b", "m"]);
        match self.random.u8(..if depth == 0 { 6 } else { 13 }) {
            0 | 1 => format!("{} {comparison} {}", self.number(scope, below), self.number(scope, below)),
            2 => format!("{} IS {not}NULL", self.column(scope, &["a", "m", "t"])),
            3 => format!("{} {comparison} {}", self.column(scope, &["t"]), self.pick(&["'a'", "'b'"])),
            4 => format!(
                "{} {not}IN (1, 2, {}, {})",
                self.number(scope, below),
                self.pick(&["NULL", "3", "4"]),
                self.number(scope, 0)
            ),
            5 => format!("{} {not}BETWEEN {} AND 2.5", self.column(scope, &["m", "a"]), self.number(scope, below)),
            6..=8 => format!(
                "{not}({} {} {})",
                self.condition(scope, below),
                self.pick(&["AND", "OR"]),
                self.condition(scope, below)
            ),
            9 | 10 => format!("{not}EXISTS {}", self.subquery(scope, below, |_, _| "1".to_owned())),
            11 => format!("{} {not}IN {}", self.number(scope, 0), self.subquery(scope, below, item)),
            _ => format!(
                "{} {comparison} {} {}",
                self.number(scope, 0),
                self.pick(&["ANY", "ALL"]),
                self.subquery(scope, below, item)
            ),
        }
    }

    fn assignments(&mut self, scope: &[&str], depth: u8) -> String {
        let all = [
            format!("a = {}", self.number(scope, depth)),
            format!("b = {}", self.number(scope, depth)),
            format!("m = {} + {}", self.column(scope, &["m"]), self.number(scope, 0)),
            format!("t = {}", self.column(scope, &["t"])),
        ];
        let first = self.random.usize(..all.len());
        all[first..self.random.usize(first + 1..=all.len())].join(", ")
    }

    /// An UPDATE, DELETE or MERGE of `stage.x` or `stage.y`.
    pub fn change(&mut self) -> Statement {
        let (table, both) = (self.pick(&TABLES[..2]), &["p", "s"]);
        let on = format!("s.id = {}", self.column(&["p"], &["a", "b", "id"]));
        match self.random.u8(..8) {
            0 | 1 => {
                let (set, filter) = (self.assignments(&["p"], 2), self.condition(&["p"], 2));
                let tsql = format!("UPDATE p SET {set} FROM {table} p WHERE {filter}");
                Statement { tsql, duckdb: format!("UPDATE {table} p SET {set} WHERE {filter}") }
            }
            2 | 3 => {
                let (set, filter) = (self.assignments(both, 1), self.condition(both, 2));
                let tsql = format!("UPDATE p SET {set} FROM {table} p JOIN stage.u s ON {on} WHERE {filter}");
                Statement { tsql, duckdb: format!("UPDATE {table} p SET {set} FROM stage.u s WHERE {on} AND {filter}") }
            }
            4 => {
                let filter = self.condition(&["p"], 3);
                Statement {
                    tsql: format!("DELETE p FROM {table} p WHERE {filter}"),
                    duckdb: format!("DELETE FROM {table} p WHERE {filter}"),
                }
            }
            5 => {
                let (other, filter) = (self.pick(&TABLES), self.condition(both, 2));
                let tsql = format!("DELETE p FROM {table} p JOIN {other} s ON s.a = p.b WHERE {filter}");
                Statement {
                    tsql,
                    duckdb: format!("DELETE FROM {table} p USING {other} s WHERE s.a = p.b AND {filter}"),
                }
            }
            _ => {
                let mut clauses = vec![
                    format!("WHEN MATCHED AND {} THEN DELETE", self.condition(both, 1)),
                    format!("WHEN MATCHED THEN UPDATE SET {}", self.assignments(both, 1)),
                    format!(
                        "WHEN NOT MATCHED AND {} THEN INSERT (id, a, t) VALUES (s.id, {}, s.t)",
                        self.condition(&["s"], 1),
                        self.number(&["s"], 0)
                    ),
                    format!("WHEN NOT MATCHED BY SOURCE AND {} THEN DELETE", self.condition(&["p"], 0)),
                    format!("WHEN NOT MATCHED BY SOURCE THEN UPDATE SET {}", self.assignments(&["p"], 0)),
                ];
                let (kept, mut places) = (self.random.u8(1..32), 0..);
                clauses.retain(|_| kept >> places.next().unwrap() & 1 == 1);
                format!(
                    "MERGE INTO {table} p USING stage.u s ON {on} AND {} {}",
                    self.condition(both, 0),
                    clauses.join(" ")
                )
                .into()
            }
        }
    }

    /// A query of five columns, with the types of the tables'.
    pub fn query(&mut self) -> String {
        let (left, right, both) = (self.pick(&TABLES), self.pick(&TABLES), &["p", "s"]);
        let join = self.pick(&["INNER", "LEFT", "RIGHT", "FULL"]);
        let from = format!(
            "FROM {left} p {join} JOIN {right} s ON {} AND {} WHERE {}",
            self.pick(&["p.a = s.b", "p.t = s.t AND p.a + 1 = s.a + s.b AND p.b + 1 = s.b + 1"]),
            self.condition(both, 0),
            self.condition(both, 2)
        );
        let function = self.pick(&["sum", "min", "max", "count"]);
        let (number, other) = (self.number(both, 1), self.number(both, 2));
        match self.random.u8(..6) {
            0 => format!("SELECT {}p.id, {number}, {other}, s.m, p.t {from}", self.pick(&["", "DISTINCT "])),
            1 => {
                let keys = self.pick(&["p.b, s.t", "ROLLUP (p.b, s.t)", "CUBE (p.b, s.t)"]);
                format!(
                    "SELECT p.b, count(DISTINCT s.a), {function}({other}), sum(p.m), s.t {from} GROUP BY {keys} HAVING count(*) > 0"
                )
            }
            2 | 3 => {
                let frame = self.pick(&[
                    "2 PRECEDING AND CURRENT ROW",
                    "1 PRECEDING AND 1 FOLLOWING",
                    "3 PRECEDING AND 2 PRECEDING",
                    "1 FOLLOWING AND UNBOUNDED FOLLOWING",
                ]);
                let (place, order) =
                    (self.pick(&["rank()", "dense_rank()", "sum(b)", "count(b)"]), self.pick(&["a", "t DESC", "m, t"]));
                let shift = self.pick(&["lag(m)", "lead(m, 2, a)", "first_value(m)", "last_value(m)"]);
                format!(
                    "SELECT id, {function}(a) OVER (ORDER BY id ROWS BETWEEN {frame}), {place} OVER (ORDER BY {order}), \
                     {shift} OVER (PARTITION BY t ORDER BY id DESC), max(t) OVER (ORDER BY id ROWS BETWEEN {frame}) FROM {left}"
                )
            }
            4 => {
                let operator = self.pick(&["UNION", "UNION ALL", "EXCEPT", "INTERSECT"]);
                format!("SELECT 0, p.a, 0, 0, p.t {from} {operator} SELECT 0, b, 0, 0, t FROM {right}")
            }
            _ => {
                let best = format!(
                    "(SELECT m FROM {right} r WHERE {} ORDER BY m DESC LIMIT 1)",
                    self.condition(&["r", "p"], 1)
                );
                format!("SELECT p.id, p.a, {number}, {best}, s.t {from}")
            }
        }
    }
}
