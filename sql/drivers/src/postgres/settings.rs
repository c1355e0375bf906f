//! Where and how to connect.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nybble_diagnostics::{Error, Result};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslNegotiation};

use super::keywords::Values;
use super::password_file;
use super::pooler::Pooler;
use super::tls::Encryption;
use super::user_files;
use crate::url;

const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// A kind of server that `target_session_attrs` asks for, and the condition that holds on one.
pub(super) type Wanted = Option<(&'static str, &'static str)>;

const STANDBY: Wanted = Some(("a standby", "pg_catalog.pg_is_in_recovery()"));
/// Every host is tried for the first kind of server before any is for the next.
const TARGETS: [(&str, &[Wanted]); 6] = [
    ("any", &[None]),
    ("read-write", &[Some(("writable", "pg_catalog.current_setting('transaction_read_only') = 'off'"))]),
    ("read-only", &[Some(("read-only", "pg_catalog.current_setting('transaction_read_only') = 'on'"))]),
    ("primary", &[Some(("a primary", "NOT pg_catalog.pg_is_in_recovery()"))]),
    ("standby", &[STANDBY]),
    ("prefer-standby", &[STANDBY, None]),
];

pub(super) struct Address {
    host: String,
    ip: Option<IpAddr>,
    port: u16,
    pub(super) pooler: Pooler,
}

impl Address {
    pub(super) fn is_socket(&self) -> bool {
        self.ip.is_none() && self.host.starts_with('/')
    }
}

pub(super) struct Settings {
    /// To be tried in turn.
    pub(super) addresses: Vec<Address>,
    pub(super) timeout: Duration,
    pub(super) encryption: Encryption,
    pub(super) wanted: &'static [Wanted],
    pub(super) application: String,
    user: String,
    database: String,
    passwords: Vec<String>,
    password_file: Option<PathBuf>,
    common: Config,
}

impl Values {
    fn addresses(&self) -> Result<Vec<Address>> {
        let list = |key| self.text(key).map_or(Vec::new(), |list| list.split(',').collect());
        let (hosts, ips, ports) = (list("host"), list("hostaddr"), list("port"));
        let address = |at: usize| {
            let port = url::port(ports.get(at).or(ports.first()).unwrap_or(&""), 5432)?;
            let ip = ips.get(at).map(|ip| ip.parse()).transpose();
            let ip = ip.map_err(|_| Error::usage("hostaddr is not an IP address"))?;
            let socket = || SOCKET_FOLDERS.iter().find(|path| Path::new(&format!("{path}/.s.PGSQL.{port}")).exists());
            let host = hosts.get(at).filter(|host| !host.is_empty()).or(ips.get(at)).or_else(socket);
            Ok(Address {
                host: url::host(host.unwrap_or(&"localhost"))?.to_owned(),
                ip,
                port,
                pooler: Pooler::default(),
            })
        };
        (0..hosts.len().max(ips.len()).max(1)).map(address).collect()
    }

    fn config(&self) -> Result<Config> {
        use ChannelBinding as Binding;
        let seconds = |key, usual| self.number(key).map(|given| Duration::from_secs(given.unwrap_or(usual).into()));
        let bindings = [("disable", Binding::Disable), ("prefer", Binding::Prefer), ("require", Binding::Require)];
        let mut config = Config::new();
        config
            .channel_binding(self.choice("channel_binding", &bindings)?.unwrap_or(Binding::Prefer))
            .keepalives(self.number("keepalives")? != Some(0))
            .keepalives_idle(seconds("keepalives_idle", 60)?.max(Duration::from_secs(1)))
            .keepalives_interval(seconds("keepalives_interval", 10)?.max(Duration::from_secs(1)))
            .keepalives_retries(self.number("keepalives_count")?.unwrap_or(6).max(1));
        if let Some(milliseconds @ 1..) = self.number("tcp_user_timeout")? {
            config.tcp_user_timeout(Duration::from_millis(milliseconds.into()));
        }
        if let Some(options) = self.text("options") {
            config.options(options);
        }
        Ok(config)
    }
}

impl Settings {
    pub(super) fn read(location: &str, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let (values, passwords) = Values::read(location, variable)?;
        let user = values
            .text("user")
            .map(str::to_owned)
            .or_else(|| ["USER", "LOGNAME", "USERNAME"].into_iter().find_map(variable));
        let user = user.ok_or_else(|| {
            Error::usage("the server's address names no user").with_help("write postgres://USER@..., or set PGUSER")
        })?;
        let application = values.text("application_name").or(values.text("fallback_application_name"));
        Ok(Self {
            addresses: values.addresses()?,
            timeout: match values.number("connect_timeout")?.unwrap_or(30) {
                0 => Duration::MAX,
                seconds => Duration::from_secs(seconds.into()),
            },
            encryption: Encryption::read(&values, user_files::find(variable, ".postgresql", "").as_deref())?,
            wanted: values.choice("target_session_attrs", &TARGETS)?.unwrap_or(&[None]),
            application: application.unwrap_or("nybble").to_owned(),
            database: values.text("dbname").unwrap_or(&user).to_owned(),
            user,
            passwords,
            password_file: values
                .text("passfile")
                .map(PathBuf::from)
                .or_else(|| user_files::find(variable, ".pgpass", "pgpass.conf")),
            common: values.config()?,
        })
    }

    pub(super) fn location(&self) -> String {
        let shown = |Address { host, port, .. }: &Address| match host.contains(':') {
            true => format!("[{host}]:{port}"),
            false => format!("{}:{port}", host.replace('/', "%2F")),
        };
        let hosts: Vec<_> = self.addresses.iter().map(shown).collect();
        format!("postgres://{}@{}/{}", self.user, hosts.join(","), self.database)
    }

    pub(super) fn passwords(&self, address: &Address) -> Vec<String> {
        let Some(file) = self.password_file.as_ref().filter(|_| self.passwords.is_empty()) else {
            return self.passwords.clone();
        };
        let host = if SOCKET_FOLDERS.contains(&address.host.as_str()) { "localhost" } else { &address.host };
        Vec::from_iter(password_file::find(file, [host, &address.port.to_string(), &self.database, &self.user]))
    }

    pub(super) fn config(&self, address: &Address) -> Config {
        let mut config = self.common.clone();
        config.user(&self.user).dbname(&self.database).host(&address.host).port(address.port);
        config.application_name(&self.application);
        if self.encryption.is_direct {
            config.ssl_negotiation(SslNegotiation::Direct);
        }
        if let Some(ip) = address.ip {
            config.hostaddr(ip);
        }
        config
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::postgres::is_keyword_string;

    #[test]
    fn what_is_written_comes_before_the_environment() {
        let variables = HashMap::from([("PGHOST", "far"), ("PGPORT", "7"), ("PGUSER", "env"), ("PGPASSWORD", "e")]);
        for (location, shown, password) in [
            ("postgres://", "postgres://env@far:7/env", "e"),
            ("postgresql://u:p@a,[::1]:9/d", "postgres://u@a:5432,[::1]:9/d", "p"),
            ("postgres:///d?host=/run/pg&password=a@b", "postgres://env@%2Frun%2Fpg:7/d", "a@b"),
            (r"dbname = 'a b' password='it\'s; ://' host=h", "postgres://env@h:7/a b", "it's; ://"),
        ] {
            let settings = Settings::read(location, &|name| variables.get(name).map(|v| v.to_string())).unwrap();
            assert_eq!((settings.location(), settings.passwords), (shown.to_owned(), vec![password.to_owned()]));
        }
    }

    #[test]
    fn keyword_strings_are_told_from_other_locations() {
        for location in [
            "host=db",
            "dbname=x",
            "service=dw",
            "user=me service=dw",
            "user=me password=a;b host=db",
            "host=db password='open",
        ] {
            assert!(is_keyword_string(location), "{location}");
        }
        for location in
            ["host=db;user id=sa", "Server=db;Password=x", "service=a/wh", "day=1/wh", "postgres://h/d?host=x", "wh"]
        {
            assert!(!is_keyword_string(location), "{location}");
        }
    }
}
