//! What database servers have in common, whichever driver speaks to them.

pub(crate) mod column;
pub(crate) mod connection;
pub(crate) mod decode;
pub(crate) mod dialect;
pub(crate) mod provider;
pub(crate) mod url;
pub(crate) mod values;
pub(crate) mod write;

use std::sync::Arc;

use self::connection::Server;
use crate::{Error, Result, address};

/// The server that a URL or an ADO.NET string names. Nothing connects yet.
pub(crate) fn named(location: &str) -> Result<Arc<dyn Server>> {
    match address::scheme(location).as_deref() {
        // The location may hold a password, so it stays out of the message.
        Some("postgres" | "postgresql") => crate::postgres::server(location),
        Some("mysql" | "mariadb") => crate::mysql::server(location),
        Some("sqlserver" | "mssql") => crate::sqlserver::server(location),
        _ if crate::postgres::is_keyword_string(location) => crate::postgres::server(location),
        _ if address::is_connection_string(location) => crate::sqlserver::server(location),
        _ => Err(Error::request("the server's address is not one that nybble knows")
            .with_help("write postgres://..., sqlserver://..., mysql://... or an ADO.NET connection string")),
    }
}
