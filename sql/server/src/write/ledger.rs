//! The ledger's tables in a server. Names in [brackets] are quoted for PostgreSQL before any value joins them.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, NaiveDateTime, Utc};
use nybble_diagnostics::{Error, Result};
use nybble_drivers::connection::{Connection, Row};
use nybble_warehouse::{Commit, Ledger, LedgerEntry, PendingTask, Run, TableName, TableStates, table_state};
use serde_json::Value;

use super::LEDGER_SCHEMA;
use super::session::Session;
use super::syntax::{BIN2, PublishDialect, joined, list};

const FORMAT: u32 = 1;
/// SQL Server takes no more rows in one VALUES.
const ROWS_PER_STATEMENT: usize = 1000;
/// A writer that lost its connection asks about its commit within minutes.
const COMMITS_KEPT: u64 = 10_000;

/// Every table has a primary key, so that a publication of all tables can take it.
const TABLES: [(&str, &str); 8] = [
    ("commits", "[id] bigint PRIMARY KEY, [token] NAME NOT NULL"),
    (
        "runs",
        "[id] bigint PRIMARY KEY, [started] TIME NOT NULL, [finished] TIME NOT NULL, [command] TEXT NOT NULL, \
         [summary] TEXT NOT NULL",
    ),
    (
        "files",
        "[id] bigint PRIMARY KEY, [run] bigint NULL, [source] TEXT NOT NULL, [tables] TEXT NOT NULL, \
         [name] TEXT NOT NULL, [hash] NAME NOT NULL, [bytes] bigint NOT NULL, [stamp] TEXT NOT NULL, \
         [sequence] bigint NULL, [revision] bigint NOT NULL, [layout] NAME NOT NULL, [mends] bigint NULL, \
         [superseded_by] bigint NULL, [records] bigint NOT NULL, [rejects] bigint NOT NULL, [detail] TEXT NOT NULL",
    ),
    ("marks", "[name] NAME PRIMARY KEY, [value] TEXT NOT NULL"),
    ("owed", "[id] bigint PRIMARY KEY, [kind] NAME NOT NULL, [detail] TEXT NOT NULL"),
    (
        "appended",
        "[target] NAME NOT NULL, [origin] bigint NOT NULL, [label] TEXT NOT NULL, [row_count] bigint NULL, \
         PRIMARY KEY ([target], [origin])",
    ),
    ("created", "[target] NAME PRIMARY KEY, [object] bigint NOT NULL"),
    ("format", "[version] int PRIMARY KEY"),
];

fn quoted(dialect: PublishDialect, sql: &str) -> String {
    if dialect == PublishDialect::SqlServer { sql.to_owned() } else { sql.replace(['[', ']'], "\"") }
}

fn table(dialect: PublishDialect, name: &str) -> String {
    dialect.table(LEDGER_SCHEMA, name)
}

/// The start of a SELECT, ready for a WHERE or an ORDER BY.
fn select(dialect: PublishDialect, columns: &str, from: &str) -> String {
    format!("SELECT {} FROM {}", quoted(dialect, columns), table(dialect, from))
}

fn time(time: DateTime<Utc>) -> String {
    time.format("'%Y-%m-%dT%H:%M:%S%.6f'").to_string()
}

fn parse_time(row: &Row, at: usize) -> Result<DateTime<Utc>> {
    let time = NaiveDateTime::parse_from_str(row.text(at).unwrap_or_default(), "%Y-%m-%d %H:%M:%S%.f");
    Ok(time.map_err(|error| Error::storage(format!("the ledger is damaged: {error}")))?.and_utc())
}

fn json<T: serde::de::DeserializeOwned>(row: &Row, at: usize) -> Result<T> {
    Ok(serde_json::from_str(row.text(at).unwrap_or_default())?)
}

fn number(value: Option<impl ToString>) -> String {
    value.map_or("NULL".to_owned(), |value| value.to_string())
}

async fn exists(session: &mut Session) -> Result<bool> {
    if !session.has_table(&table(session.dialect, "format")).await? {
        return Ok(false);
    }
    let rows = session.ask(&select(session.dialect, "MAX([version])", "format")).await?;
    match rows.first().cloned().unwrap_or_default().get(0)? {
        FORMAT => Ok(true),
        version => Err(Error::storage(format!("the ledger has format {version}, and this release knows {FORMAT}"))
            .with_help("upgrade nybble")),
    }
}

/// Creates the ledger, whole or not at all, unless it is there.
pub(super) async fn set_up(session: &mut Session) -> Result<()> {
    if exists(session).await? {
        return Ok(());
    }
    let dialect = session.dialect;
    let (name, text, time) = match dialect {
        PublishDialect::SqlServer => (format!("nvarchar(400) COLLATE {BIN2}"), "nvarchar(max)", "datetime2(6)"),
        _ => ("text COLLATE \"C\"".to_owned(), "text", "timestamp"),
    };
    let create = |(called, columns): (&str, &str)| {
        let columns = quoted(dialect, columns).replace("NAME", &name).replace("TEXT", text).replace("TIME", time);
        format!("CREATE TABLE {} ({columns})", table(dialect, called))
    };
    let version = format!("INSERT INTO {} VALUES ({FORMAT})", table(dialect, "format"));
    let statements = [dialect.begin().to_owned()].into_iter().chain(TABLES.map(create));
    session.remark("The ledger of loaded files, made once.");
    session.ensure_schema(LEDGER_SCHEMA).await?;
    session.run(&joined(statements.chain([version, dialect.commit().to_owned()]), ";\n")).await.map(drop)
}

pub(crate) async fn table_states(session: &mut Session) -> Result<TableStates> {
    let dialect = session.dialect;
    let pattern = dialect.text(&format!("{}%", table_state::KEY_PREFIX));
    let sql = format!("{} WHERE name LIKE {pattern}", select(dialect, "[name], [value]", "marks"));
    let state = if exists(session).await? { session.ask(&sql).await? } else { Vec::new() };
    parse_states(dialect, &state)
}

/// Whether a table's state is still as in `states`.
pub(crate) async fn is_unchanged(
    connection: &mut dyn Connection,
    dialect: PublishDialect,
    states: &TableStates,
    table: &TableName,
) -> Result<bool> {
    let Some(state_key) = states.state_key(table) else { return Ok(true) };
    let sql = format!("{} WHERE name = {}", select(dialect, "[name], [value]", "marks"), dialect.text(&state_key));
    Ok(parse_states(dialect, &connection.rows(&sql).await?)?.version(table) == states.version(table))
}

fn parse_states(dialect: PublishDialect, state: &[Row]) -> Result<TableStates> {
    let state = state.iter().map(|row| Ok((row.get(0)?, row.get(1)?)));
    TableStates::new(dialect.base().default_schema(), state.collect::<Result<_>>()?)
}

/// Reads a ledger. One that has not been set up is empty.
pub(crate) struct Reader(Option<Session>);

impl Reader {
    pub(crate) async fn new(mut session: Session) -> Result<Self> {
        Ok(Self(exists(&mut session).await?.then_some(session)))
    }

    async fn rows(&mut self, columns: &str, from: &str, rest: &str) -> Result<Vec<Row>> {
        let Some(session) = &mut self.0 else { return Ok(Vec::new()) };
        session.ask(&format!("{} {rest}", select(session.dialect, columns, from))).await
    }

    pub(crate) async fn ledger(&mut self) -> Result<Ledger> {
        let columns = "[id], [run], [source], [tables], [name], [hash], [bytes], [stamp], [sequence], [revision], \
                       [layout], [mends], [superseded_by], [records], [rejects]";
        let entry = |row: &Row| {
            Ok(LedgerEntry {
                id: row.get(0)?,
                run: row.optional(1)?,
                source: row.get(2)?,
                tables: json(row, 3)?,
                name: row.get(4)?,
                hash: row.get(5)?,
                bytes: row.get(6)?,
                stamp: row.get(7)?,
                sequence: row.optional(8)?,
                revision: row.get(9)?,
                layout: row.get(10)?,
                mends: row.optional(11)?,
                superseded_by: row.optional(12)?,
                records: row.get(13)?,
                rejects: row.get(14)?,
            })
        };
        let files = self.rows(columns, "files", "ORDER BY id").await?.iter().map(entry).collect::<Result<_>>()?;
        let last_run = self.rows("MAX([id])", "runs", "").await?.pop().unwrap_or_default().optional(0)?;
        Ok(Ledger { files, state: self.state("").await?, last_run: last_run.unwrap_or(0) })
    }

    pub(crate) async fn state(&mut self, prefix: &str) -> Result<BTreeMap<String, String>> {
        let rows = self.rows("[name], [value]", "marks", "").await?;
        let wanted = rows.iter().filter(|row| row.text(0).is_some_and(|name| name.starts_with(prefix)));
        wanted.map(|row| Ok((row.get(0)?, row.get(1)?))).collect()
    }

    pub(crate) async fn pending(&mut self) -> Result<Vec<PendingTask>> {
        let rows = self.rows("[id], [kind], [detail]", "owed", "ORDER BY id").await?;
        rows.iter().map(|row| Ok(PendingTask { id: row.get(0)?, kind: row.get(1)?, detail: json(row, 2)? })).collect()
    }

    pub(crate) async fn details(&mut self, entries: &[u64]) -> Result<Vec<Value>> {
        let mut found = HashMap::<u64, Value>::new();
        for ids in entries.chunks(ROWS_PER_STATEMENT) {
            let wanted = format!("WHERE id IN ({})", list(ids.iter().map(u64::to_string)));
            for row in self.rows("[id], [detail]", "files", &wanted).await? {
                found.insert(row.get(0)?, json(&row, 1)?);
            }
        }
        Ok(entries.iter().map(|id| found.get(id).cloned().unwrap_or_default()).collect())
    }

    pub(crate) async fn runs(&mut self) -> Result<Vec<Run>> {
        let run = |row: &Row| {
            let (started, finished) = (parse_time(row, 1)?, parse_time(row, 2)?);
            Ok(Run { id: row.get(0)?, started, finished, command: row.get(3)?, summary: json(row, 4)? })
        };
        let columns = "[id], [started], [finished], [command], [summary]";
        self.rows(columns, "runs", "ORDER BY id").await?.iter().map(run).collect()
    }
}

async fn insert(session: &mut Session, into: &str, rows: Vec<Vec<String>>) -> Result<()> {
    for rows in rows.chunks(ROWS_PER_STATEMENT) {
        let values = joined(rows.iter().map(|row| format!("({})", list(row))), ",\n");
        session.run(&format!("INSERT INTO {} VALUES {values}", table(session.dialect, into))).await?;
    }
    Ok(())
}

/// `condition` ends in the column that holds one of `keys`.
async fn delete(session: &mut Session, from: &str, condition: &str, keys: Vec<String>) -> Result<()> {
    for keys in keys.chunks(ROWS_PER_STATEMENT) {
        session
            .run(&format!("DELETE FROM {} WHERE {condition} IN ({})", table(session.dialect, from), list(keys)))
            .await?;
    }
    Ok(())
}

/// A transaction's row in the ledger, by which it is known later whether it committed.
pub(super) struct Receipt {
    id: u64,
    token: String,
}

impl Receipt {
    pub(crate) async fn write(session: &mut Session) -> Result<Self> {
        let (dialect, token) = (session.dialect, session.dialect.text(&uuid::Uuid::new_v4().to_string()));
        let last = session.first_row(&select(dialect, "MAX([id])", "commits")).await?;
        let id = last.unwrap_or_default().optional::<u64>(0)?.unwrap_or(0) + 1;
        insert(session, "commits", vec![vec![id.to_string(), token.clone()]]).await?;
        if let Some(oldest) = id.checked_sub(COMMITS_KEPT) {
            session.run(&format!("DELETE FROM {} WHERE id <= {oldest}", table(dialect, "commits"))).await?;
        }
        Ok(Self { id, token })
    }

    pub(crate) async fn stands(&self, session: &mut Session) -> Result<bool> {
        let (start, Self { id, token }) = (select(session.dialect, "[id]", "commits"), self);
        Ok(!session.ask(&format!("{start} WHERE id = {id} AND token = {token}")).await?.is_empty())
    }
}

pub(super) async fn add(session: &mut Session, receipt: &Receipt, commit: &Commit) -> Result<()> {
    let dialect = session.dialect;
    let text = |text: &str| dialect.text(text);
    let run = |run: &Run| {
        let (started, finished) = (time(run.started), time(run.finished));
        vec![run.id.to_string(), started, finished, text(&run.command), text(&run.summary.to_string())]
    };
    insert(session, "runs", commit.run.iter().map(run).collect()).await?;
    let file = |(file, detail): &(LedgerEntry, Value)| {
        Ok(vec![
            file.id.to_string(),
            number(file.run),
            text(&file.source),
            text(&serde_json::to_string(&file.tables)?),
            text(&file.name),
            text(&file.hash),
            file.bytes.to_string(),
            text(&file.stamp),
            number(file.sequence),
            file.revision.to_string(),
            text(&file.layout),
            number(file.mends),
            number(file.superseded_by),
            file.records.to_string(),
            file.rejects.to_string(),
            text(&detail.to_string()),
        ])
    };
    insert(session, "files", commit.files.iter().map(file).collect::<Result<_>>()?).await?;
    let superseded = commit.superseded.iter().map(|(old, new)| (*old, format!("superseded_by = {new}")));
    let restamped = commit.restamped.iter().map(|(id, stamp)| (*id, format!("stamp = {}", text(stamp))));
    let update = |(id, set)| format!("UPDATE {} SET {set} WHERE id = {id}", table(dialect, "files"));
    let updates: Vec<_> = superseded.chain(restamped).map(update).collect();
    for updates in updates.chunks(ROWS_PER_STATEMENT) {
        session.run(&updates.join(";\n")).await?;
    }
    delete(session, "marks", "name", commit.state.keys().map(|name| text(name)).collect()).await?;
    insert(session, "marks", commit.state.iter().map(|(name, value)| vec![text(name), text(value)]).collect()).await?;
    // An id is never used twice, as work may be settled long after it was read.
    let pending = |(pending, id): (&PendingTask, u64)| {
        vec![id.to_string(), text(&pending.kind), text(&pending.detail.to_string())]
    };
    insert(session, "owed", commit.pending.iter().zip(receipt.id << 24..).map(pending).collect()).await?;
    delete(session, "owed", "id", commit.completed.iter().map(u64::to_string).collect()).await
}

fn about(dialect: PublishDialect, name: &TableName) -> String {
    format!("{} = {}", dialect.name("target"), dialect.text(&name.canonical()))
}

/// Whether nybble made this very table, and not only one of its name.
pub(super) async fn is_created(session: &mut Session, name: &TableName, quoted_name: &str) -> Result<bool> {
    let dialect = session.dialect;
    let (start, object) = (select(dialect, "[object]", "created"), dialect.name("object"));
    let sql = format!("{start} WHERE {} AND {object} = {}", about(dialect, name), dialect.object_id(quoted_name));
    Ok(exists(session).await? && !session.ask(&sql).await?.is_empty())
}

pub(super) async fn note_created(session: &mut Session, name: &TableName, quoted_name: &str) -> Result<()> {
    let (dialect, target) = (session.dialect, session.dialect.text(&name.canonical()));
    for past in ["created", "appended"] {
        delete(session, past, &dialect.name("target"), vec![target.clone()]).await?;
    }
    insert(session, "created", vec![vec![target, dialect.object_id(quoted_name)]]).await
}

/// A file's `_file` in a table, and how many rows it appended there, if all of them can be traced to it.
pub(super) type Appended = (String, Option<u64>);

pub(super) async fn appended(session: &mut Session, name: &TableName, origin: u64) -> Result<Option<Appended>> {
    let start = select(session.dialect, "[label], [row_count]", "appended");
    let row =
        session.first_row(&format!("{start} WHERE {} AND origin = {origin}", about(session.dialect, name))).await?;
    row.map(|row| Ok((row.get(0)?, row.optional(1)?))).transpose()
}

pub(super) async fn note_appended(
    session: &mut Session,
    name: &TableName,
    files: BTreeMap<u64, Appended>,
) -> Result<()> {
    let dialect = session.dialect;
    let origins = files.keys().map(u64::to_string).collect();
    delete(session, "appended", &format!("{} AND origin", about(dialect, name)), origins).await?;
    let row = |(origin, (label, rows)): (u64, Appended)| {
        vec![dialect.text(&name.canonical()), origin.to_string(), dialect.text(&label), number(rows)]
    };
    insert(session, "appended", files.into_iter().map(row).collect()).await
}
