//! MySQL and MariaDB, which are only read.

mod catalog;
mod decode;
mod session;
mod settings;

use std::sync::Arc;

use async_trait::async_trait;
use mysql_async::{Conn, DriverError, OptsBuilder};
use nybble_diagnostics::{Error, ErrorKind, Result};

use self::session::{Session, cause};
use self::settings::{Mode, Settings};
use crate::column::Column;
use crate::connection::{Connection, Server};
use crate::dialect::Dialect;

const TOO_MANY_CONNECTIONS: u16 = 1040;
const ACCESS_DENIED: u16 = 1045;

pub(crate) fn server(location: &str) -> Result<Arc<dyn Server>> {
    Ok(Arc::new(MySql(Settings::read(location)?)))
}

struct MySql(Settings);

/// From rustls's complaint about a name, one that the certificate does have.
fn certified_name(complaint: &str) -> Option<String> {
    let names = complaint.split_once("is only valid for")?.1;
    let name = names.split_once('(')?.1.split(')').next()?;
    Some(name.trim_matches('"').replace('*', "any"))
}

impl MySql {
    async fn log_in(&self) -> Result<Conn, mysql_async::Error> {
        let (settings, mut tls, mut password) = (&self.0, self.0.tls(), 0);
        loop {
            let options = OptsBuilder::from_opts(settings.options.clone());
            let options = options.ssl_opts(tls.clone()).pass(settings.passwords.get(password));
            let error = match Conn::new(options).await {
                Ok(connection) => return Ok(connection),
                Err(error) => error,
            };
            match (&error, tls.take()) {
                (mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer), Some(_))
                    if settings.mode == Mode::Preferred => {}
                (mysql_async::Error::Server(said), same)
                    if said.code == ACCESS_DENIED && password + 1 < settings.passwords.len() =>
                {
                    (tls, password) = (same, password + 1);
                }
                // mysql_async's own switch for ignoring the name looks for words that rustls no longer uses.
                (_, Some(first))
                    if settings.mode == Mode::VerifyAuthority && first.tls_hostname_override().is_none() =>
                {
                    let name = certified_name(&cause(&error)).ok_or(error)?;
                    tls = Some(first.with_danger_tls_hostname_override(Some(name)));
                }
                _ => return Err(error),
            }
        }
    }

    fn refused(&self, error: &mysql_async::Error) -> Error {
        let why = cause(error);
        let failure = |kind| Error::new(kind, format!("cannot connect to {}: {why}", self.location()));
        let help = match error {
            mysql_async::Error::Server(said) => {
                let kind = if said.code == TOO_MANY_CONNECTIONS { ErrorKind::Transient } else { ErrorKind::Storage };
                return failure(kind).with_server_code(said.code);
            }
            mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer) => {
                "turn on TLS in the server, or change ssl-mode"
            }
            _ if why.contains("not valid for name") => {
                "connect by a name that the certificate has, or use ssl-mode=VERIFY_CA"
            }
            _ if why.contains("certificate") => "name the file of the authority that signed it with ssl-ca",
            _ => "check the host and the port, and that the server is running",
        };
        failure(ErrorKind::Storage).with_help(help)
    }
}

#[async_trait]
impl Server for MySql {
    fn dialect(&self) -> Dialect {
        Dialect::MySql
    }

    fn location(&self) -> String {
        self.0.location.clone()
    }

    fn selected(&self, column: &Column) -> String {
        let name = Dialect::MySql.name(&column.name);
        // As text a FLOAT has six digits, and a DOUBLE(m,d) is rounded.
        if matches!(column.base_type(), "float" | "double") { format!("{name} * 1e0") } else { name }
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        // mysql_async takes the process's provider, which fails only if there is one already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let start = async { Session::start(self.log_in().await.map_err(|error| self.refused(&error))?).await };
        let session = tokio::time::timeout(self.0.timeout, start).await.map_err(|_| {
            let (location, seconds) = (self.location(), self.0.timeout.as_secs());
            Error::storage(format!("cannot connect to {location}: no answer in {seconds} s"))
                .with_help("check the host, the port and any firewall, or raise connect-timeout")
        })?;
        Ok(Box::new(session?))
    }
}
