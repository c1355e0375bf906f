//! Asking the Publisher and its Distributor, which may be another server.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use chrono::NaiveDateTime;
use nybble_diagnostics::{Error, Result};
use nybble_drivers::connection::{Connection, ResultSet, Row, Server};
use nybble_drivers::dialect::Dialect;
use nybble_tsql::{quote_name, same_name};

/// No question takes this long unless it is blocked, or scans more than is worth waiting for.
const PATIENCE: Duration = Duration::from_secs(300);

const WHERE_AM_I: &str = "DECLARE @distributor sysname, @database sysname, @result int;
EXEC @result = sys.sp_helpdistributor @distributor = @distributor OUTPUT, @distribdb = @database OUTPUT;
SELECT @result, @@SERVERNAME, PUBLISHINGSERVERNAME(), DB_NAME(), @distributor, @database;";

/// A server, and the connections to it that are not in use.
pub(super) struct Link {
    pub(super) server: Arc<dyn Server>,
    idle: Mutex<Vec<Box<dyn Connection>>>,
}

impl Link {
    pub(super) fn to(location: &str, role: &str) -> Result<Self> {
        let server = nybble_drivers::named(location)?;
        if server.dialect() != Dialect::SqlServer {
            return Err(Error::usage(format!("the {role} at {} is not SQL Server", server.location())));
        }
        Ok(Self { server, idle: Mutex::default() })
    }

    /// A connection that fails, or whose caller gives up on it, is not used again.
    pub(super) async fn table(&self, sql: &str) -> Result<ResultSet> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let waiting = idle().pop();
        let mut connection = match waiting {
            Some(connection) => connection,
            None => self.server.connect().await?,
        };
        let silent = |_| Error::storage(format!("{} did not answer within 5 minutes", self.server.location()));
        let last =
            tokio::time::timeout(PATIENCE, connection.run(sql)).await.map_err(silent)??.pop().unwrap_or_default();
        idle().push(connection);
        Ok(last)
    }

    pub(super) async fn rows(&self, sql: &str) -> Result<Vec<Row>> {
        Ok(self.table(sql).await?.rows)
    }

    /// A batch that runs in `database`.
    pub(super) async fn rows_in(&self, database: &str, sql: &str) -> Result<Vec<Row>> {
        self.rows(&format!("USE {};\n{sql}", quote_name(database))).await
    }
}

/// The names under which replication knows the warehouse.
pub(super) struct Site {
    pub(super) publisher: String,
    pub(super) database: String,
    pub(super) distributor: String,
    pub(super) distribution_database: String,
    pub(super) distributes_itself: bool,
}

impl Site {
    pub(super) async fn of(publisher: &Link) -> Result<Self> {
        let row = only(publisher.rows(WHERE_AM_I).await?)?;
        let location = publisher.server.location();
        let Some(distributor) = row.text(4).filter(|_| row.text(0) == Some("0")) else {
            return Err(Error::storage(format!("{location} has no Distributor, so it publishes nothing")));
        };
        let Some(distribution_database) = row.text(5) else {
            return Err(Error::storage(format!("{location} does not name its distribution database"))
                .with_help("the login must be db_owner of a published database, or sysadmin"));
        };
        let server: String = row.get(1)?;
        Ok(Self {
            // After a failover, the Distributor still knows the database by its first server.
            publisher: row.text(2).unwrap_or(&server).to_owned(),
            database: row.get(3)?,
            distributor: distributor.to_owned(),
            distribution_database: distribution_database.to_owned(),
            distributes_itself: same_name(distributor, &server),
        })
    }
}

pub(super) fn only(mut rows: Vec<Row>) -> Result<Row> {
    rows.pop().ok_or_else(|| Error::storage("the server's reply has no row, which nybble did not expect"))
}

pub(super) fn literal(text: &str) -> String {
    Dialect::SqlServer.text(text)
}

pub(super) fn time(row: &Row, at: usize) -> Result<Option<NaiveDateTime>> {
    let parse = |text: &str| {
        NaiveDateTime::parse_from_str(text, "%Y-%m-%d %H:%M:%S%.f")
            .map_err(|_| Error::storage(format!("the server's reply has {text} where nybble expected a time")))
    };
    row.text(at).map(parse).transpose()
}

pub(super) fn server_time(row: &Row, at: usize) -> Result<NaiveDateTime> {
    time(row, at)?.ok_or_else(|| Error::storage("the server did not say what time it is"))
}
