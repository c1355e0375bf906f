//! The driver, on tokio-postgres.

mod catalog;
mod decode;
mod encode;
mod errors;
mod numeric;
mod password_file;
mod session;
mod settings;
mod tls;

use std::sync::Arc;

use arrow::datatypes::DataType;
use async_trait::async_trait;
use nybble_diagnostics::{Error, Result};
use tokio_postgres::config::SslMode;

use self::session::Session;
pub(crate) use self::settings::is_keyword_string;
use self::settings::{Address, Settings};
use self::tls::Mode;
use crate::column::Column;
use crate::connection::{Connection, Server};
use crate::dialect::Dialect;

pub(crate) fn server(location: &str) -> Result<Arc<dyn Server>> {
    Ok(Arc::new(Postgres(Settings::read(location, &|name| std::env::var(name).ok())?)))
}

struct Postgres(Settings);

impl Postgres {
    /// Tries each way of connecting that `sslmode` allows, for as long as another could help.
    async fn connect_to(&self, address: &Address) -> Result<Session> {
        let settings = &self.0;
        let ways: &[SslMode] = match settings.tls.mode {
            _ if address.is_socket() => &[SslMode::Disable],
            Mode::Disable => &[SslMode::Disable],
            Mode::Allow => &[SslMode::Disable, SslMode::Require],
            Mode::Prefer => &[SslMode::Prefer, SslMode::Disable],
            Mode::Require | Mode::VerifyAuthority | Mode::VerifyFull => &[SslMode::Require],
        };
        let (tls, passwords) = (settings.tls.connector(ways != [SslMode::Disable])?, settings.passwords(address));
        let (mut way, mut password, mut first) = (0, 0, None);
        loop {
            let mut config = settings.config(address);
            config.ssl_mode(ways[way]);
            if let Some(password) = passwords.get(password) {
                config.password(password);
            }
            let error = match config.connect(tls.clone()).await {
                Ok((client, connection)) => return Session::start(client, connection, tls).await,
                Err(error) => error,
            };
            if errors::is_wrong_password(&error) && password + 1 < passwords.len() {
                password += 1;
            } else if errors::may_be_about_tls(&error) && way + 1 < ways.len() {
                first = Some(error);
                way += 1;
            } else {
                let error = first.filter(|_| !errors::is_wrong_password(&error)).unwrap_or(error);
                return Err(errors::connecting(&self.location(), &error));
            }
        }
    }
}

#[async_trait]
impl Server for Postgres {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn location(&self) -> String {
        self.0.location()
    }

    fn column_for(&self, name: &str, data_type: &DataType, _length: Option<u32>) -> Option<Column> {
        catalog::column_for(name, data_type)
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let mut failure = Error::usage("the server's address names no host");
        for address in &self.0.addresses {
            failure = match tokio::time::timeout(self.0.timeout, self.connect_to(address)).await {
                Ok(Ok(session)) => return Ok(Box::new(session)),
                Ok(Err(error)) => error,
                Err(_) => {
                    let (location, seconds) = (self.location(), self.0.timeout.as_secs());
                    Error::storage(format!("cannot connect to {location}: no answer in {seconds} s"))
                        .with_help("check the host, the port and any firewall, or raise connect_timeout")
                }
            };
        }
        Err(failure)
    }
}
