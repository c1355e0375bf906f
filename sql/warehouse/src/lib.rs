//! The warehouses that nybble publishes to, exactly once.
//!
//! A [`Warehouse`] is read without a lock. Its one [`Writer`] takes a [`Publish`] for each table, and commits
//! them together with the [`Ledger`] of loaded files and the work still [`Owed`].
//!
//! ```
//! use std::sync::Arc;
//!
//! use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch};
//! use nybble_warehouse::{Commit, Mode, Publish, TableName};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # let folder = scratch.path().to_str().unwrap();
//! let rows = RecordBatch::try_from_iter([("id", Arc::new(Int32Array::from(vec![1, 2])) as ArrayRef)])?;
//! let mut publish = Publish::new(TableName::new(None, "stores"), Mode::Upsert, Arc::new(rows));
//! publish.key = vec!["id".into()];
//!
//! let warehouse = nybble_warehouse::open(folder).await?;
//! let mut writer = warehouse.lock(Arc::default()).await?;
//! assert_eq!(writer.publish(publish).await?.inserted, 2);
//! writer.commit(Commit::default()).await?;
//! # Ok(())
//! # }
//! ```

mod address;
mod claim;
mod embedded;
mod error;
mod ledger;
mod mysql;
mod name;
mod postgres;
mod publish;
#[doc(hidden)]
pub mod replication;
mod server;
mod source;
mod sqlserver;
mod steps;
mod table_state;
mod warehouse;

pub use address::{check_location, is_folder};
pub use claim::Claim;
pub use error::{Error, ErrorKind, Result};
pub use ledger::{Commit, Ledger, LedgerEntry, Owed, Run};
pub use name::TableName;
pub use publish::late::Late;
pub use publish::shape::wider;
pub use publish::{Changes, FILE_COLUMN, MaxDelete, Mode, Publish, RECORD_COLUMN, Rows, SEQUENCE_COLUMN, SourceFile};
pub use source::Source;
#[doc(hidden)]
pub use steps::{Engine, Found, Shared, Steps};
pub use table_state::TableStates;
pub use warehouse::{Maintained, Retention, Warehouse, Writer};

use self::server::write::ServerWarehouse;

/// Opens the warehouse at `location`. Nothing is created before a writer [locks](Warehouse::lock) it.
pub async fn open(location: &str) -> Result<Box<dyn Warehouse>> {
    check_location(location)?;
    if !is_folder(location) {
        return Ok(Box::new(ServerWarehouse::on(server::named(location)?)?));
    }
    if location.is_empty() {
        return Err(Error::request("the warehouse's folder is an empty string"));
    }
    Ok(Box::new(embedded::Embedded::at(location)))
}

/// An empty database on a current SQL Server, good only for its [scribe](Warehouse::scribe).
#[doc(hidden)]
pub fn imagined_sql_server() -> Result<Box<dyn Warehouse>> {
    Ok(Box::new(ServerWarehouse::imagined_sql_server()?))
}
