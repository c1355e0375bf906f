//! Starting a SQL Server Agent job, and waiting for that very run.
//!
//! `sp_start_job` names no run, and a job's last outcome is that of the run before. So the job is first seen idle,
//! and only a run that was requested, and whose history was written, after that look counts.

use std::time::Duration;

use chrono::{NaiveDateTime, Timelike};
use nybble_diagnostics::{Error, ErrorKind, Result};
use nybble_drivers::connection::Row;

use super::session::{Link, literal, only, server_time, time};
use crate::pace::Pace;
use crate::span;

const AGENT_REFUSED: &str = "22022";
const UNKNOWN_JOB: &str = "14262";

/// A job at one moment, in the Agent's current session.
struct Look {
    now: NaiveDateTime,
    session: Option<i64>,
    newest_history: Option<i64>,
    requested: Option<NaiveDateTime>,
    stopped: bool,
    history: Option<i64>,
    status: Option<u8>,
    message: String,
}

fn look_query(job: &str) -> String {
    format!(
        "DECLARE @job uniqueidentifier = {}, @session int = (SELECT MAX(session_id) FROM dbo.syssessions);
SELECT GETDATE(), @session, (SELECT MAX(instance_id) FROM dbo.sysjobhistory WHERE job_id = @job),
    a.run_requested_date, a.stop_execution_date, a.job_history_id, h.run_status, h.message,
    (SELECT TOP (1) s.message FROM dbo.sysjobhistory AS s
     WHERE s.job_id = @job AND s.step_id > 0 AND s.run_status = 0 AND s.instance_id < h.instance_id
        AND s.instance_id > (SELECT COALESCE(MAX(o.instance_id), 0) FROM dbo.sysjobhistory AS o
            WHERE o.job_id = @job AND o.step_id = 0 AND o.instance_id < h.instance_id)
     ORDER BY s.instance_id)
FROM (SELECT 1 AS one) AS anchor
LEFT JOIN dbo.sysjobactivity AS a ON a.job_id = @job AND a.session_id = @session
LEFT JOIN dbo.sysjobhistory AS h ON h.instance_id = a.job_history_id;",
        literal(job)
    )
}

impl Look {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            now: server_time(row, 0)?,
            session: row.optional(1)?,
            newest_history: row.optional(2)?,
            requested: time(row, 3)?,
            stopped: row.text(4).is_some(),
            history: row.optional(5)?,
            status: row.optional(6)?,
            message: [7, 8].into_iter().filter_map(|at| row.text(at)).collect::<Vec<_>>().join(" "),
        })
    }

    fn is_busy(&self) -> bool {
        self.requested.is_some() && !self.stopped
    }

    /// How the run that followed `before` ended, once it has. A failure completes "the job ...".
    fn outcome(&self, before: &Self) -> Option<Result<(), String>> {
        if self.session != before.session {
            return Some(Err("has an unknown outcome: SQL Server Agent restarted while it ran".into()));
        }
        // The Agent keeps whole seconds.
        let is_new = self.requested >= before.now.with_nanosecond(0) && self.history > before.newest_history;
        (is_new && self.stopped).then(|| match self.status {
            Some(1) => Ok(()),
            Some(3) => Err(format!("was cancelled: {}", self.message)),
            Some(_) => Err(format!("failed: {}", self.message)),
            None => Err("has an unknown outcome: its history was purged".into()),
        })
    }
}

/// Runs a job to its end. `name` is what messages call it.
pub(super) async fn run(server: &Link, job: &str, name: &str, timeout: Duration) -> Result<()> {
    let (mut pace, query) = (Pace::until(timeout), look_query(job));
    let late = |what: &str| {
        Error::storage(format!("{name} did not end within {}: {what}", span(timeout.as_secs_f64())))
            .with_help("a failed step that awaits its retry looks the same: read the job's history at the Distributor")
    };
    let mut before = None;
    loop {
        let look = match pace.bound(server.rows_in("msdb", &query)).await {
            Err(error) if error.kind() == ErrorKind::Transient && !pace.is_over() => None,
            rows => Some(Look::read(&only(rows?)?)?),
        };
        match (look, &before) {
            (Some(look), Some(before)) => {
                if let Some(outcome) = look.outcome(before) {
                    return outcome.map_err(|what| Error::storage(format!("{name} {what}")));
                }
            }
            // A run that is under way may have read the tables before they changed, so it does not count.
            (Some(look), None) if !look.is_busy() => before = pace.bound(start(server, job)).await?.then_some(look),
            _ => {}
        }
        if pace.is_over() {
            return Err(late(if before.is_some() { "it is left running" } else { "an earlier run is still going" }));
        }
        pace.pause().await;
    }
}

/// Whether the job was started, rather than found running.
async fn start(server: &Link, job: &str) -> Result<bool> {
    let sql =
        format!("DECLARE @result int;\nEXEC @result = dbo.sp_start_job @job_id = {};\nSELECT @result;", literal(job));
    let location = server.server.location();
    match server.rows_in("msdb", &sql).await {
        Ok(rows) if only(rows.clone())?.text(0) == Some("0") => Ok(true),
        Ok(_) => Err(Error::storage(format!("SQL Server Agent at {location} refused to start job {job}"))),
        Err(error) => match error.server_code() {
            // One number stands for a busy job and for a stopped Agent.
            Some(AGENT_REFUSED) if error.to_string().contains("already") => Ok(false),
            Some(AGENT_REFUSED) => Err(error.with_help(format!("start SQL Server Agent at {location}"))),
            Some(UNKNOWN_JOB) => Err(error.with_help(format!(
                "check that {location} is the Distributor, and that the login is in msdb's SQLAgentOperatorRole"
            ))),
            _ => Err(error),
        },
    }
}
