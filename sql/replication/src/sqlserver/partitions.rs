//! The partitions of a merge publication with parameterized filters, and their snapshots.

use std::time::Duration;

use nybble_diagnostics::{Error, Result};
use nybble_drivers::connection::Row;
use serde::Serialize;

use super::retention::{Due, Margin, Retention, Unit};
use super::session::{literal, server_time, time};
use super::{SqlServer, agent_job};

#[derive(Clone, Debug, Serialize)]
pub struct Partitions {
    pub retention: Retention,
    /// Partition snapshots can be made only after the publication's own.
    pub schema_snapshot_ready: bool,
    /// The most partition snapshots that the publication lets run at once.
    pub max_parallel: Option<usize>,
    /// Its partitions do not overlap, so any merge can outdate a snapshot, whatever the retention. All are then due.
    pub expires_early: bool,
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Partition {
    pub id: i64,
    pub login: Option<String>,
    pub host: Option<String>,
    /// Where the Distributor writes its snapshot.
    pub folder: Option<String>,
    /// By the server's clock, in a form that sorts.
    pub refreshed: Option<String>,
    pub age_seconds: Option<f64>,
    /// In the retention's unit.
    pub age: Option<f64>,
    pub expires_in_seconds: Option<f64>,
    pub due: Due,
    /// The id of its Agent job.
    pub job: Option<String>,
}

impl Partition {
    /// Its login, its host name, or `login@host`.
    pub fn name(&self) -> String {
        match (&self.login, &self.host) {
            (Some(login), Some(host)) => format!("{login}@{host}"),
            (Some(name), None) | (None, Some(name)) => name.clone(),
            (None, None) => self.id.to_string(),
        }
    }
}

/// `sp_helpmergepublication` and its table disagree about `snapshot_ready`, so this reads the table.
fn settings_query(publication: &str) -> String {
    format!(
        "IF OBJECT_ID(N'dbo.sysmergepublications') IS NOT NULL
SELECT p.retention, p.retention_period_unit, p.snapshot_ready, p.max_concurrent_dynamic_snapshots, GETDATE(),
    (SELECT COUNT(*) FROM dbo.sysmergepartitioninfo AS i WHERE i.pubid = p.pubid AND i.partition_options = 3)
FROM dbo.sysmergepublications AS p WHERE p.name = {} AND p.publisher_db = DB_NAME();",
        literal(publication)
    )
}

fn call(procedure: &str, publication: &str) -> String {
    format!(
        "DECLARE @result int;\nEXEC @result = sys.{procedure} @publication = {};
IF @result <> 0 RAISERROR(N'{procedure} failed', 16, 1);",
        literal(publication)
    )
}

fn filled(row: &Row, at: usize) -> Option<String> {
    row.text(at).filter(|text| !text.is_empty()).map(str::to_owned)
}

impl SqlServer {
    pub async fn partitions(&self, publication: &str, margin: Margin) -> Result<Partitions> {
        let Some(settings) = self.publisher.rows(&settings_query(publication)).await?.pop() else {
            let location = self.publisher.server.location();
            return Err(Error::usage(format!("{location} has no merge publication named {publication}"))
                .with_help("`nybble replication topology` lists the publications"));
        };
        let retention = Retention { amount: settings.get(0)?, unit: Unit::from_code(settings.get(1)?)? };
        let (now, expires_early) = (server_time(&settings, 4)?, settings.get::<u32>(5)? > 0);
        let mut partitions = Vec::new();
        // By position, as the procedure misspells a column's name.
        for row in self.publisher.rows(&call("sp_helpmergepartition", publication)).await? {
            let refreshed = time(&row, 4)?;
            let expiry = refreshed.and_then(|at| retention.expiry(at));
            partitions.push(Partition {
                id: row.get(0)?,
                host: filled(&row, 1),
                login: filled(&row, 2),
                folder: filled(&row, 3),
                refreshed: refreshed.map(|at| at.format("%Y-%m-%d %H:%M:%S%.3f").to_string()),
                age_seconds: refreshed.map(|at| (now - at).as_seconds_f64().max(0.0)),
                age: refreshed.map(|at| retention.unit.between(at, now)),
                expires_in_seconds: expiry.map(|at| (at - now).as_seconds_f64()),
                due: match retention.due(refreshed, now, margin) {
                    Due::Fresh if expires_early => Due::NearlyDue,
                    due => due,
                },
                job: filled(&row, 5),
            });
        }
        // A partition that has a job but no snapshot yet may be listed without either.
        if partitions.iter().any(|partition| partition.job.is_none()) {
            let jobs = self.publisher.rows(&call("sp_helpdynamicsnapshot_job", publication)).await?;
            for partition in partitions.iter_mut().filter(|partition| partition.job.is_none()) {
                let own = jobs.iter().find(|job| filled(job, 3) == partition.login && filled(job, 4) == partition.host);
                partition.job = own.and_then(|job| filled(job, 2));
            }
        }
        Ok(Partitions {
            retention,
            schema_snapshot_ready: settings.text(2) == Some("1"),
            max_parallel: settings.optional(3)?.filter(|most| *most > 0),
            expires_early,
            partitions,
        })
    }

    /// Makes a partition's snapshot again, and gives the partition as it then is.
    pub async fn refresh(
        &self,
        publication: &str,
        partition: &Partition,
        margin: Margin,
        timeout: Duration,
    ) -> Result<Partition> {
        let name = partition.name();
        let Some(job) = &partition.job else {
            let filters = [("suser_sname", &partition.login), ("host_name", &partition.host)].into_iter();
            let filters = filters.filter_map(|(key, value)| Some(format!(", @{key} = {}", literal(value.as_ref()?))));
            return Err(Error::storage(format!("partition {name} has no snapshot job")).with_help(format!(
                "create one: EXEC sp_adddynamicsnapshot_job @publication = {}{}",
                literal(publication),
                filters.collect::<String>()
            )));
        };
        if !self.partitions(publication, margin).await?.schema_snapshot_ready {
            return Err(Error::storage(format!("the schema snapshot of {publication} is not ready")).with_help(
                format!("make it first: EXEC sp_startpublication_snapshot @publication = {}", literal(publication)),
            ));
        }
        agent_job::run(self.distributor().await?, job, &format!("the snapshot job of {name}"), timeout).await?;
        let now = self.partitions(publication, margin).await?.partitions.into_iter().find(|it| it.id == partition.id);
        now.filter(|now| now.refreshed > partition.refreshed).ok_or_else(|| {
            Error::storage(format!("the snapshot job of {name} succeeded, but the partition has no newer snapshot"))
                .with_help("read the Snapshot Agent's history in MSsnapshot_history, at the Distributor")
        })
    }
}
