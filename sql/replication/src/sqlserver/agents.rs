//! The replication agents, and what their history says of them.

use std::collections::HashSet;

use nybble_diagnostics::Result;
use nybble_drivers::connection::Row;

use super::SqlServer;
use super::catalog::{Catalog, Listed};
use super::latency::Sample;
use crate::{Agent, AgentKind, AgentState, span};

/// A live agent writes to its history at least this often, in seconds: replication's own heartbeat interval.
pub(super) const HEARTBEAT: i64 = 600;
/// An agent whose job is not running may have been started by hand, and then reports within this time.
const TWO_MESSAGES: i64 = 120;

const RUNNING_JOBS: &str = "SELECT job_id FROM dbo.sysjobactivity
WHERE session_id = (SELECT MAX(session_id) FROM dbo.syssessions)
    AND start_execution_date IS NOT NULL AND stop_execution_date IS NULL;";

const STARTED: u8 = 1;
const SUCCEEDED: u8 = 2;
const IN_PROGRESS: u8 = 3;
const IDLE: u8 = 4;
const RETRY: u8 = 5;
const FAILED: u8 = 6;

pub(super) struct Record {
    pub(super) kind: AgentKind,
    pub(super) id: i32,
    pub(super) name: String,
    publisher_id: i32,
    database: String,
    publication: Option<String>,
    /// The server and database that an anonymous subscription's agent serves.
    pub(super) anonymous: Option<(String, Option<String>)>,
    /// Unknown for a job at the Subscriber, or if the login may not read msdb.
    pub(super) is_job_running: Option<bool>,
    /// Newest first.
    pub(super) history: Vec<Entry>,
}

pub(super) struct Entry {
    status: u8,
    /// In seconds, by the Distributor's clock.
    pub(super) age: i64,
    pub(super) comments: String,
    pub(super) error_id: Option<i32>,
    pub(super) latency_seconds: Option<f64>,
    delivered: u64,
    pub(super) stats: Option<Sample>,
}

fn agents_query(kind: AgentKind, condition: &str) -> String {
    let (table, anonymous, only) = match kind {
        AgentKind::LogReader => ("MSlogreader_agents", "NULL, NULL", ""),
        // The agents of single partitions are not the publication's.
        AgentKind::Snapshot => {
            ("MSsnapshot_agents", "NULL, NULL", " AND dynamic_filter_login IS NULL AND dynamic_filter_hostname IS NULL")
        }
        AgentKind::Merge => ("MSmerge_agents", ANONYMOUS, ""),
        _ => ("MSdistribution_agents", ANONYMOUS, ""),
    };
    format!(
        "SELECT id, name, publisher_id, publisher_db, publication,
    CASE WHEN local_job = 1 THEN CONVERT(uniqueidentifier, job_id) END, {anonymous}
FROM dbo.{table} WHERE {condition}{only};"
    )
}

const ANONYMOUS: &str = "CASE WHEN anonymous_subid IS NOT NULL THEN subscriber_name END, subscriber_db";

/// Each agent's last messages and its last statistics. Rows are rewritten in place, so the rowversion orders them.
fn history_query(kind: AgentKind, agents: &[Record]) -> String {
    let (table, columns) = match kind {
        AgentKind::LogReader => {
            ("MSlogreader_history", "[time], comments, error_id, delivery_latency, delivered_commands")
        }
        AgentKind::Snapshot => ("MSsnapshot_history", "[time], comments, error_id, NULL, delivered_commands"),
        AgentKind::Merge => ("MSmerge_sessions", "COALESCE(end_time, start_time), N'', NULL, NULL, 0"),
        _ => ("MSdistribution_history", "[time], comments, error_id, current_delivery_latency, delivered_commands"),
    };
    let newest = |count: u8, test: &str| {
        format!(
            "SELECT * FROM (SELECT TOP ({count}) * FROM (SELECT [timestamp], runstatus, {columns} FROM dbo.{table}
        WHERE agent_id = a.id) AS r (version, status, logged, comments, error_id, latency, delivered)
        WHERE comments {test} N'<stats%' ORDER BY version DESC) AS newest"
        )
    };
    let ids: Vec<_> = agents.iter().map(|agent| format!("({})", agent.id)).collect();
    format!(
        "SELECT a.id, h.status, DATEDIFF(second, h.logged, GETDATE()), h.comments, h.error_id, h.latency, h.delivered
FROM (VALUES {}) AS a (id)
CROSS APPLY ({}\n    UNION ALL {}) AS h
ORDER BY a.id, h.version DESC;",
        ids.join(", "),
        newest(10, "NOT LIKE"),
        newest(1, "LIKE"),
    )
}

impl SqlServer {
    pub(super) async fn agents(&self, catalog: &Catalog, kinds: &[AgentKind]) -> Result<Vec<Record>> {
        // Only a second opinion, so a login without rights in msdb does without it.
        let running = self.distributor().await?.rows_in("msdb", RUNNING_JOBS).await.ok();
        let running: Option<HashSet<_>> =
            running.map(|rows| rows.iter().filter_map(|row| row.text(0)).map(str::to_uppercase).collect());
        let mut all = Vec::new();
        for &kind in kinds {
            let rows = self.distribution(&agents_query(kind, &catalog.condition)).await?;
            let mut agents = rows.iter().map(|row| Record::read(kind, row, &running)).collect::<Result<Vec<_>>>()?;
            if agents.is_empty() {
                continue;
            }
            for row in self.distribution(&history_query(kind, &agents)).await? {
                let (id, entry) = (row.get::<i32>(0)?, Entry::read(&row)?);
                if let Some(agent) = agents.iter_mut().find(|agent| agent.id == id) {
                    agent.history.push(entry);
                }
            }
            all.append(&mut agents);
        }
        Ok(all)
    }
}

impl Entry {
    fn read(row: &Row) -> Result<Self> {
        let comments = row.text(3).unwrap_or_default().trim().to_owned();
        Ok(Self {
            status: row.get(1)?,
            age: row.get(2)?,
            error_id: row.optional(4)?.filter(|id| *id != 0),
            latency_seconds: row.optional::<f64>(5)?.map(|milliseconds| milliseconds.max(0.0) / 1000.0),
            delivered: row.optional::<i64>(6)?.unwrap_or_default().unsigned_abs(),
            stats: Sample::all_in(&comments).pop(),
            comments,
        })
    }

    fn is_starting(&self) -> bool {
        self.status == STARTED || (self.status == IN_PROGRESS && self.delivered == 0 && self.stats.is_none())
    }
}

impl Record {
    fn read(kind: AgentKind, row: &Row, running: &Option<HashSet<String>>) -> Result<Self> {
        Ok(Self {
            kind,
            id: row.get(0)?,
            name: row.get(1)?,
            publisher_id: row.get(2)?,
            database: row.get(3)?,
            publication: row.optional(4)?,
            is_job_running: running.as_ref().zip(row.text(5)).map(|(all, job)| all.contains(&job.to_uppercase())),
            anonymous: row.optional(6)?.zip(Some(row.optional(7)?)),
            history: Vec::new(),
        })
    }

    /// One Log Reader serves all of a database's publications.
    pub(super) fn serves(&self, publication: &Listed) -> bool {
        (self.publisher_id, &self.database) == (publication.publisher_id, &publication.database)
            && (self.kind == AgentKind::LogReader || self.publication.as_ref() == Some(&publication.name))
    }

    /// For how many seconds an agent that claims to be at work has been silent, if that is too long.
    pub(super) fn silence(&self) -> Option<i64> {
        let newest = self.history.first().filter(|entry| matches!(entry.status, STARTED | IN_PROGRESS | IDLE))?;
        let limit = if self.is_job_running == Some(false) { TWO_MESSAGES } else { HEARTBEAT };
        (newest.age > limit).then_some(newest.age)
    }

    /// Its state, and the entry that tells it.
    pub(super) fn state(&self) -> (AgentState, Option<&Entry>) {
        // Routine statistics are written whatever the agent is doing.
        let telling = || self.history.iter().filter(|entry| !entry.stats.as_ref().is_some_and(Sample::is_routine));
        let Some(last) = telling().next().or(self.history.first()) else { return (AgentState::Unknown, None) };
        // Each retry begins by announcing a start, which must not pass for health.
        let before_start = telling().find(|entry| !entry.is_starting());
        let failure = before_start.filter(|entry| matches!(entry.status, RETRY | FAILED) && entry.age <= HEARTBEAT);
        match (last.status, failure) {
            (FAILED, _) => (AgentState::Failed, Some(last)),
            (RETRY, _) => (AgentState::Retrying, Some(last)),
            (SUCCEEDED, _) => (AgentState::Stopped, Some(last)),
            _ if self.silence().is_some() && self.is_job_running != Some(true) => (AgentState::Stopped, Some(last)),
            (_, Some(failure)) => (AgentState::Retrying, Some(failure)),
            (IDLE, _) if last.stats.is_none() => (AgentState::Idle, Some(last)),
            _ => (AgentState::Running, Some(last)),
        }
    }

    pub(super) fn summary(&self) -> Agent {
        let (state, entry) = self.state();
        let said = entry.filter(|entry| entry.stats.is_none() && !entry.comments.is_empty());
        let silence = self.silence().map(|seconds| format!("silent for {}", span(seconds as f64)));
        let message = silence.or(said.map(|entry| entry.comments.clone()));
        Agent { name: self.name.clone(), kind: self.kind, state, message }
    }
}
