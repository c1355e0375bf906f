//! Speaking to SQL Server through tiberius.

mod bulk;
mod catalog;
mod code_pages;
mod domain;
mod errors;
#[cfg(test)]
mod live;
mod login;
mod read;
mod session;
mod settings;
mod wire;

use std::sync::Arc;

use arrow::datatypes::DataType;
use async_trait::async_trait;
use nybble_diagnostics::Result;

pub use self::session::SETTINGS;
use self::session::Session;
use self::settings::Settings;
use crate::column::Column;
use crate::connection::{Connection, Server};
use crate::dialect::Dialect;

pub fn server(location: &str) -> Result<Arc<dyn Server>> {
    Ok(Arc::new(SqlServer(Settings::parse(location)?)))
}

struct SqlServer(Settings);

#[async_trait]
impl Server for SqlServer {
    fn dialect(&self) -> Dialect {
        Dialect::SqlServer
    }

    fn location(&self) -> String {
        self.0.location()
    }

    fn column_for(&self, name: &str, data_type: &DataType, length: Option<u32>) -> Option<Column> {
        catalog::column_for(name, data_type, length)
    }

    fn selected(&self, column: &Column) -> String {
        read::selected(column)
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(Session::start(login::log_in(&self.0).await?).await?))
    }
}
