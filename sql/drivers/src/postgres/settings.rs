//! Where and how to connect: a URL or a keyword string, and then the `PG*` variables, as libpq reads them.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nybble_diagnostics::{Error, Result};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, TargetSessionAttrs};

use super::password_file;
use super::tls::{Mode, Tls};
use crate::url::{self, Url};

/// Each keyword, and the variable that stands in for it.
const KEYWORDS: [(&str, &str); 22] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    // Taken and ignored: text always travels as UTF-8.
    ("client_encoding", ""),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_count", ""),
    ("tcp_user_timeout", ""),
];
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

type Pairs = Vec<(String, String)>;

pub(super) struct Address {
    host: String,
    ip: Option<IpAddr>,
    port: u16,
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
    pub(super) tls: Tls,
    user: String,
    database: String,
    passwords: Vec<String>,
    password_file: Option<PathBuf>,
    common: Config,
}

/// Whether this is libpq's `host=db dbname=sales`, as against ADO.NET's `Server=db;Database=sales`.
pub(crate) fn is_keyword_string(location: &str) -> bool {
    let Some((key, rest)) = location.split_once('=') else { return false };
    let first_value = rest.split_whitespace().next().unwrap_or_default();
    match key.trim() {
        "host" | "hostaddr" | "dbname" => !first_value.contains(';'),
        _ => pairs(location).is_some_and(|pairs| pairs.iter().any(|(key, _)| key == "host" || key == "dbname")),
    }
}

/// `key = value` and `key = 'a value'`, in which a backslash escapes the next character.
fn pairs(mut text: &str) -> Option<Pairs> {
    let mut pairs = Vec::new();
    while !text.trim().is_empty() {
        let (key, rest) = text.split_once('=')?;
        let mut chars = rest.trim_start().chars();
        let is_quoted = chars.as_str().starts_with('\'') && chars.next().is_some();
        let mut value = String::new();
        loop {
            match chars.next() {
                Some('\\') => value.extend(chars.next()),
                Some('\'') if is_quoted => break,
                Some(c) if is_quoted || !c.is_whitespace() => value.push(c),
                None if is_quoted => return None,
                _ => break,
            }
        }
        pairs.push((key.trim().to_owned(), value));
        text = chars.as_str();
    }
    Some(pairs)
}

/// The keywords that the location itself gives, and the passwords to try.
fn written(location: &str) -> Result<(Pairs, Vec<String>)> {
    let known = KEYWORDS.map(|(keyword, _)| keyword);
    if is_keyword_string(location) {
        let wrong = || Error::usage("the server's address is not a list of keyword=value");
        let pairs = pairs(location).ok_or_else(|| wrong().with_help("put a value with spaces in single quotes"))?;
        let are_known = pairs.iter().all(|(key, _)| known.contains(&key.as_str()));
        return if are_known { Ok((pairs, Vec::new())) } else { Err(url::unknown_option(&known)) };
    }
    let url = Url::parse(location, &known)?;
    let (hosts, ports): (Vec<_>, Vec<_>) = url.hosts.into_iter().unzip();
    let parts = [("host", Some(hosts.join(","))), ("port", Some(ports.join(","))), ("user", url.user)];
    let parts = parts.into_iter().chain([("dbname", url.database)]);
    Ok((parts.filter_map(|(key, value)| Some((key.to_owned(), value?))).chain(url.options).collect(), url.passwords))
}

struct Values(HashMap<String, String>);

impl Values {
    fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    fn number(&self, key: &str) -> Result<Option<u32>> {
        self.text(key).map(str::parse).transpose().map_err(|_| Error::usage(format!("{key} is not a whole number")))
    }

    fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.text(key) else { return Ok(None) };
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        let chosen = choices.iter().find(|(name, _)| *name == value).map(|(_, choice)| Some(*choice));
        chosen.ok_or_else(|| Error::usage(format!("{key} must be one of {}", names.join(", "))))
    }

    fn addresses(&self) -> Result<Vec<Address>> {
        let list = |key| self.text(key).map_or(Vec::new(), |list| list.split(',').collect());
        let (hosts, ips, ports) = (list("host"), list("hostaddr"), list("port"));
        let address = |at: usize| {
            let port = url::port(ports.get(at).or(ports.first()).unwrap_or(&""), 5432)?;
            let ip = ips.get(at).map(|ip| ip.parse()).transpose();
            let ip = ip.map_err(|_| Error::usage("hostaddr is not an IP address"))?;
            let socket = || SOCKET_FOLDERS.iter().find(|path| Path::new(&format!("{path}/.s.PGSQL.{port}")).exists());
            let host = hosts.get(at).filter(|host| !host.is_empty()).or(ips.get(at)).or_else(socket);
            Ok(Address { host: url::host(host.unwrap_or(&"localhost"))?.to_owned(), ip, port })
        };
        (0..hosts.len().max(ips.len()).max(1)).map(address).collect()
    }

    fn tls(&self, home: Option<&Path>) -> Result<Tls> {
        let file = |key, usual: &str| {
            let usual = home.map(|home| home.join(".postgresql").join(usual)).filter(|path| path.exists());
            self.text(key).map(PathBuf::from).or(usual)
        };
        let trusts_system = self.text("sslrootcert") == Some("system");
        let mode = self.choice("sslmode", &Mode::NAMED)?;
        let mode = mode.unwrap_or(if trusts_system { Mode::VerifyFull } else { Mode::Prefer });
        if trusts_system && mode != Mode::VerifyFull {
            return Err(Error::usage("sslrootcert=system needs sslmode=verify-full"));
        }
        Ok(Tls {
            mode,
            authorities: file("sslrootcert", "root.crt").filter(|_| !trusts_system),
            certificate: file("sslcert", "postgresql.crt"),
            key: file("sslkey", "postgresql.key"),
        })
    }

    fn config(&self) -> Result<Config> {
        use {ChannelBinding as Binding, TargetSessionAttrs as Target};
        let seconds = |key, usual| self.number(key).map(|given| Duration::from_secs(given.unwrap_or(usual).into()));
        let bindings = [("disable", Binding::Disable), ("prefer", Binding::Prefer), ("require", Binding::Require)];
        let targets = [("any", Target::Any), ("read-write", Target::ReadWrite), ("read-only", Target::ReadOnly)];
        let mut config = Config::new();
        config
            .application_name(self.text("application_name").unwrap_or("nybble"))
            .channel_binding(self.choice("channel_binding", &bindings)?.unwrap_or(Binding::Prefer))
            .target_session_attrs(self.choice("target_session_attrs", &targets)?.unwrap_or(Target::Any))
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
        let (written, mut passwords) = written(location)?;
        let inherited = KEYWORDS.iter().filter_map(|(keyword, name)| Some((keyword.to_string(), variable(name)?)));
        let values = Values(inherited.chain(written).filter(|(_, value)| !value.is_empty()).collect());
        if passwords.is_empty() {
            passwords.extend(values.text("password").map(str::to_owned));
        }
        let user = values.text("user").map(str::to_owned).or_else(|| variable("USER").or_else(|| variable("LOGNAME")));
        let user = user.ok_or_else(|| {
            Error::usage("the server's address names no user").with_help("write postgres://USER@..., or set PGUSER")
        })?;
        let home = variable("HOME").map(PathBuf::from);
        Ok(Self {
            addresses: values.addresses()?,
            timeout: match values.number("connect_timeout")?.unwrap_or(30) {
                0 => Duration::MAX,
                seconds => Duration::from_secs(seconds.into()),
            },
            tls: values.tls(home.as_deref())?,
            database: values.text("dbname").unwrap_or(&user).to_owned(),
            user,
            passwords,
            password_file: values.text("passfile").map(PathBuf::from).or(home.map(|home| home.join(".pgpass"))),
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
        if let Some(ip) = address.ip {
            config.hostaddr(ip);
        }
        config
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
        for location in ["host=db", "dbname=x", "user=me password=a;b host=db", "host=db password='open"] {
            assert!(is_keyword_string(location), "{location}");
        }
        for location in ["host=db;user id=sa", "Server=db;Password=x", "day=1/wh", "postgres://h/d?host=x", "wh"] {
            assert!(!is_keyword_string(location), "{location}");
        }
    }
}
