//! The driver, on tokio-postgres.

mod catalog;
mod decode;
mod encode;
mod errors;
mod keywords;
mod numeric;
mod password_file;
mod pooler;
mod service_file;
mod session;
mod settings;
mod tls;
mod user_files;

use std::sync::Arc;

use arrow::datatypes::DataType;
use async_trait::async_trait;
use nybble_diagnostics::{Error, Result};
use tokio_postgres::config::SslMode;

pub(crate) use self::keywords::is_keyword_string;
use self::session::Session;
use self::settings::{Address, Settings, Wanted};
use self::tls::Mode;
use crate::column::Column;
use crate::connection::{Connection, Server};
use crate::dialect::Dialect;

pub(crate) fn server(location: &str) -> Result<Arc<dyn Server>> {
    Ok(Arc::new(Postgres(Settings::read(location, &|name| std::env::var(name).ok())?)))
}

struct Postgres(Settings);

impl Postgres {
    async fn connect_to(&self, address: &Address, wanted: Wanted) -> Result<Session> {
        let mut session = self.log_in(address).await?;
        if let Some((kind, condition)) = wanted
            && session.rows(&format!("SELECT 1 WHERE {condition}")).await?.is_empty()
        {
            return Err(Error::storage(format!("cannot connect to {}: it is not {kind}", self.location()))
                .with_help("name another host, or change target_session_attrs"));
        }
        let is_kept = address.pooler.keeps(&mut session, &self.0.application, Box::pin(self.log_in(address))).await?;
        session.set_up(is_kept).await?;
        Ok(session)
    }

    /// Tries each way of connecting that `sslmode` allows, for as long as another could help.
    async fn log_in(&self, address: &Address) -> Result<Session> {
        let settings = &self.0;
        let ways: &[SslMode] = match settings.encryption.mode {
            _ if address.is_socket() => &[SslMode::Disable],
            Mode::Disable => &[SslMode::Disable],
            Mode::Allow => &[SslMode::Disable, SslMode::Require],
            Mode::Prefer => &[SslMode::Prefer, SslMode::Disable],
            Mode::Require | Mode::VerifyAuthority | Mode::VerifyFull => &[SslMode::Require],
        };
        let (tls, passwords) =
            (settings.encryption.connector(ways != [SslMode::Disable])?, settings.passwords(address));
        let (mut way, mut password, mut first) = (0, 0, None);
        loop {
            let mut config = settings.config(address);
            config.ssl_mode(ways[way]);
            if let Some(password) = passwords.get(password) {
                config.password(password);
            }
            let error = match config.connect(tls.clone()).await {
                Ok((client, connection)) => return Ok(Session::new(client, connection, tls)),
                Err(error) => error,
            };
            if errors::is_wrong_password(&error) && password + 1 < passwords.len() {
                password += 1;
            } else if errors::is_refused_by_rule(&error) && way + 1 < ways.len() {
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

    /// tokio-postgres looks up an enum or `citext` with statements that it leaves prepared, which a pooler may pass on.
    fn selected(&self, column: &Column) -> String {
        let name = Dialect::Postgres.name(&column.name);
        let built_in = ["text", "character", "bpchar", "name", "uuid", "json", "jsonb", "xml"];
        match &column.data_type {
            _ if built_in.contains(&column.base_type().trim_end_matches("[]")) => name,
            Some(DataType::Utf8) => format!("CAST({name} AS text)"),
            Some(DataType::List(item)) if *item.data_type() == DataType::Utf8 => format!("CAST({name} AS text[])"),
            _ => name,
        }
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let for_each_host = |wanted: &Wanted| self.0.addresses.iter().map(|it| (it, *wanted)).collect::<Vec<_>>();
        let attempts: Vec<_> = self.0.wanted.iter().flat_map(for_each_host).collect();
        let mut failure = Error::usage("the server's address names no host");
        for (address, wanted) in attempts {
            failure = match tokio::time::timeout(self.0.timeout, self.connect_to(address, wanted)).await {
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
