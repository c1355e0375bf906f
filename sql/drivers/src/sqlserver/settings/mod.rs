//! What a URL or connection string asks for.

mod pairs;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::Duration;

use nybble_diagnostics::{Error, Result, similar};
use tiberius::EncryptionLevel;

use self::pairs::{Pair, pairs, plain};

/// Each option's name, then what ADO.NET, JDBC and ODBC call it.
const OPTIONS: &[&[&str]] = &[
    &["server", "data source", "address", "addr", "network address", "host", "server name"],
    &["port", "port number"],
    &["instance", "instance name"],
    &["database", "initial catalog", "database name"],
    &["user", "user id", "uid", "user name"],
    &["password", "pwd"],
    &["access_token"],
    &["access_token_file"],
    &["authentication"],
    &["integrated_security", "trusted connection"],
    &["authentication_scheme"],
    &["domain"],
    &["keytab"],
    &["ticket_cache"],
    &["server_spn"],
    &["encrypt"],
    &["trust_server_certificate", "trust cert"],
    &["ca_file", "trust server certificate ca", "server certificate", "certificate", "sslrootcert"],
    &["host_name_in_certificate"],
    &["connect_timeout", "connection timeout", "timeout", "login timeout"],
    &["command_timeout", "query timeout"],
    &["application_name", "app", "app name"],
    &["application_intent"],
    &["workstation_id", "wsid"],
    &["multi_subnet_failover"],
    &["packet_size"],
];

/// Each asks for a domain login, as `integrated_security` does.
const DOMAIN_OPTIONS: [&str; 3] = ["keytab", "ticket_cache", "domain"];

/// These tune another client's own workings, so a string copied from an application may keep them.
const WITHOUT_EFFECT: &[&str] = &[
    "connect retry count",
    "connect retry interval",
    "connection lifetime",
    "driver",
    "enlist",
    "load balance timeout",
    "mars connection",
    "max pool size",
    "min pool size",
    "multiple active result sets",
    "persist security info",
    "pooling",
    "provider",
];

#[derive(Clone, PartialEq)]
pub(super) enum Login {
    Password {
        user: String,
        password: String,
    },
    Token(String),
    /// Read at each connection, since a token lasts about an hour.
    TokenFile(String),
    Domain(DomainLogin),
}

/// As the process's own account, unless the rest says otherwise.
#[derive(Clone, Default, PartialEq)]
pub(super) struct DomainLogin {
    /// `None` leaves it to the system.
    pub(super) scheme: Option<Scheme>,
    /// As `DOMAIN\name` or `name@REALM`.
    pub(super) user: Option<String>,
    pub(super) password: Option<String>,
    pub(super) keytab: Option<String>,
    pub(super) ticket_cache: Option<String>,
    pub(super) server_spn: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scheme {
    Ntlm,
    Kerberos,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Trust {
    System,
    Authority(String),
    Anyone,
}

/// It is not `Debug`, as it holds the password.
#[derive(Clone)]
pub(super) struct Settings {
    pub(super) host: String,
    pub(super) port: Option<u16>,
    pub(super) instance: Option<String>,
    pub(super) database: Option<String>,
    pub(super) login: Login,
    pub(super) encryption: EncryptionLevel,
    pub(super) trust: Trust,
    pub(super) host_in_certificate: Option<String>,
    pub(super) connect_timeout: Option<Duration>,
    pub(super) command_timeout: Option<Duration>,
    pub(super) application: String,
    pub(super) workstation: Option<String>,
    pub(super) read_only: bool,
    pub(super) multi_subnet: bool,
    pub(super) packet_size: u32,
}

impl Settings {
    /// The size to ask for. Even with encrypt=false, the server may insist on encryption.
    pub(super) fn packet_size(&self) -> u32 {
        /// SQL Server's limit: a packet must fit one TLS record.
        const LARGEST_ENCRYPTED: u32 = 16_383;
        let is_plain = self.encryption == EncryptionLevel::NotSupported;
        if is_plain { self.packet_size } else { self.packet_size.min(LARGEST_ENCRYPTED) }
    }

    pub(super) fn parse(location: &str) -> Result<Self> {
        let given = Given::new(pairs(location, |key| option(key).is_some() || is_without_effect(key))?)?;
        let (host, instance, port) = split_server(&given.text("server").unwrap_or_default())?;
        let encryption = match given.word("encrypt").as_deref() {
            None | Some("true" | "yes" | "1" | "mandatory") => EncryptionLevel::Required,
            Some("false" | "no" | "0" | "optional") => EncryptionLevel::Off,
            Some("strict") => EncryptionLevel::Strict,
            Some("disable" | "dangerplaintext") => EncryptionLevel::NotSupported,
            Some(_) => return Err(must_be("encrypt", "true, false, strict or disable")),
        };
        let trust = match (given.flag("trust_server_certificate")?, given.text("ca_file")) {
            (true, Some(_)) => return Err(Error::usage("give ca_file or trust_server_certificate, not both")),
            (true, None) if encryption == EncryptionLevel::Strict => {
                return Err(Error::usage("encrypt=strict always verifies the server's certificate")
                    .with_help("give ca_file in place of trust_server_certificate"));
            }
            (false, Some(file)) => Trust::Authority(file),
            // As in Microsoft's drivers, the certificate matters only when encryption is asked for.
            (false, None) if encryption != EncryptionLevel::Off => Trust::System,
            _ => Trust::Anyone,
        };
        let seconds = |name, default| {
            let seconds = given.number(name, 0..=u32::MAX, "a number of seconds")?.unwrap_or(default);
            Ok::<_, Error>((seconds > 0).then(|| Duration::from_secs(seconds.into())))
        };
        Ok(Self {
            host,
            port: given.number("port", 1..=u16::MAX, "a number up to 65535")?.or(port),
            instance: given.text("instance").or(instance).filter(|name| !name.eq_ignore_ascii_case("MSSQLSERVER")),
            database: given.text("database"),
            login: given.login()?,
            encryption,
            trust,
            host_in_certificate: given.text("host_name_in_certificate"),
            connect_timeout: seconds("connect_timeout", 15)?,
            command_timeout: seconds("command_timeout", 0)?,
            application: given.text("application_name").unwrap_or_else(|| "nybble".into()),
            workstation: given.text("workstation_id"),
            read_only: match given.word("application_intent").as_deref() {
                None | Some("readwrite") => false,
                Some("readonly") => true,
                Some(_) => return Err(must_be("application_intent", "ReadWrite or ReadOnly")),
            },
            multi_subnet: given.flag("multi_subnet_failover")?,
            packet_size: given.number("packet_size", 512..=32_768, "from 512 to 32768")?.unwrap_or(32_767).min(32_767),
        })
    }

    pub(super) fn location(&self) -> String {
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() };
        let instance = self.instance.as_ref().map(|name| format!("\\{name}")).unwrap_or_default();
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        let database = self.database.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
        format!("sqlserver://{host}{instance}{port}{database}")
    }
}

fn option(key: &str) -> Option<&'static str> {
    OPTIONS.iter().find(|names| names.iter().any(|name| plain(name) == plain(key))).map(|names| names[0])
}

fn is_without_effect(key: &str) -> bool {
    WITHOUT_EFFECT.iter().any(|name| plain(name) == plain(key))
}

fn must_be(name: &str, what: &str) -> Error {
    Error::usage(format!("the SQL Server option {name} must be {what}"))
}

fn unknown(pair: &Pair) -> Error {
    let meant = similar(&plain(&pair.key), OPTIONS.iter().flat_map(|names| names.iter().map(|name| plain(name))));
    let help = match OPTIONS.iter().find(|names| names.iter().any(|name| Some(plain(name)) == meant)) {
        Some(names) => format!("did you mean {}?", names[0]),
        _ if pair.may_be_secret => "if it is part of the password, put that in quotes, or percent-encode it".into(),
        _ => format!("the options are {}", OPTIONS.iter().map(|names| names[0]).collect::<Vec<_>>().join(", ")),
    };
    let which = if pair.may_be_secret { "a setting after the password" } else { &pair.key };
    Error::usage(format!("{which} is not a SQL Server option that nybble knows")).with_help(help)
}

/// `[tcp:]host[\instance][,port]`, where a URL has `:` before the port.
fn split_server(server: &str) -> Result<(String, Option<String>, Option<u16>)> {
    let wrong = || {
        Error::usage("the SQL Server's address is not a host, with an instance or a port")
            .with_help("write sqlserver://user:password@host:1433/database, or Server=host\\instance")
    };
    let server = match server.split_once(':') {
        Some((protocol, rest)) if protocol.eq_ignore_ascii_case("tcp") => rest,
        _ => server,
    };
    if server.starts_with("np:") || server.starts_with("lpc:") || server.to_lowercase().starts_with("(localdb)") {
        return Err(Error::usage("nybble reaches SQL Server over TCP, not by named pipes or shared memory"));
    }
    let is_bare_ipv6 = server.parse::<std::net::Ipv6Addr>().is_ok();
    let (name, port) = match server.rsplit_once([',', ':']) {
        Some((name, port)) if !is_bare_ipv6 && !port.contains(']') => {
            (name, Some(port.trim().parse().ok().filter(|port| *port > 0).ok_or_else(wrong)?))
        }
        _ => (server, None),
    };
    let (host, instance) = name.split_once('\\').map_or((name, None), |(host, instance)| (host, Some(instance.trim())));
    let host = match host.trim().trim_start_matches('[').trim_end_matches(']') {
        host if host == "." || host.eq_ignore_ascii_case("(local)") => "localhost",
        host => host,
    };
    let is_name = !host.is_empty() && host.chars().all(|c| c.is_alphanumeric() || matches!(c, '.' | '-' | '_'));
    if (!is_name && host.parse::<std::net::Ipv6Addr>().is_err()) || instance == Some("") {
        return Err(wrong());
    }
    Ok((host.to_owned(), instance.map(str::to_owned), port))
}

/// Values by their option's name. As in ADO.NET, the last of a name counts.
struct Given(HashMap<&'static str, String>);

impl Given {
    fn new(pairs: Vec<Pair>) -> Result<Self> {
        let effective = pairs.into_iter().filter(|pair| !is_without_effect(&pair.key));
        let named = effective.map(|pair| Ok((option(&pair.key).ok_or_else(|| unknown(&pair))?, pair.value)));
        named.collect::<Result<_>>().map(Self)
    }

    fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).filter(|value| !value.is_empty()).cloned()
    }

    fn word(&self, name: &str) -> Option<String> {
        self.text(name).map(|value| plain(&value))
    }

    fn flag(&self, name: &str) -> Result<bool> {
        match self.word(name).as_deref() {
            None | Some("false" | "no" | "0") => Ok(false),
            Some("true" | "yes" | "1") => Ok(true),
            Some("sspi") if name == "integrated_security" => Ok(true),
            Some(_) => Err(must_be(name, "true or false")),
        }
    }

    fn number<T>(&self, name: &str, range: std::ops::RangeInclusive<T>, what: &str) -> Result<Option<T>>
    where
        T: std::str::FromStr + PartialOrd,
    {
        let parse = |value: String| value.parse().ok().filter(|number| range.contains(number));
        self.text(name).map(|value| parse(value).ok_or_else(|| must_be(name, what))).transpose()
    }

    fn domain_login(&self, user: Option<String>, password: String) -> Result<DomainLogin> {
        let (keytab, ticket_cache) = (self.text("keytab"), self.text("ticket_cache"));
        let has_tickets = keytab.is_some() || ticket_cache.is_some();
        let password = Some(password).filter(|password| user.is_some() && !password.is_empty() && !has_tickets);
        let scheme = match self.word("authentication_scheme").as_deref() {
            Some("ntlm") if has_tickets => {
                return Err(Error::usage("keytab and ticket_cache are for Kerberos, not NTLM"));
            }
            Some("ntlm") => Some(Scheme::Ntlm),
            Some("kerberos" | "javakerberos") => Some(Scheme::Kerberos),
            None | Some("nativeauthentication") => password.is_some().then_some(Scheme::Ntlm),
            Some(_) => return Err(must_be("authentication_scheme", "ntlm or kerberos")),
        };
        let user = match (user, self.text("domain")) {
            (Some(user), Some(domain)) if !user.contains(['\\', '@']) => Some(format!("{domain}\\{user}")),
            (user, _) => user,
        };
        Ok(DomainLogin { scheme, user, password, keytab, ticket_cache, server_spn: self.text("server_spn") })
    }

    fn login(&self) -> Result<Login> {
        let token = self.text("access_token").map(Login::Token);
        let token = token.or_else(|| self.text("access_token_file").map(Login::TokenFile));
        let password = self.text("password").or_else(|| std::env::var("SQLCMDPASSWORD").ok()).unwrap_or_default();
        let user = self.text("user");
        let is_windows =
            self.flag("integrated_security")? || DOMAIN_OPTIONS.iter().any(|name| self.text(name).is_some());
        match (self.word("authentication").as_deref(), token, user) {
            (_, Some(_), user) if is_windows || user.is_some() => {
                Err(Error::usage("give an access token, or a user or integrated_security, but not both"))
            }
            (_, Some(token), _) => Ok(token),
            (None | Some("sqlpassword" | "notspecified"), None, user) => match user {
                _ if is_windows => self.domain_login(user, password).map(Login::Domain),
                Some(user) => Ok(Login::Password { user, password }),
                None => Err(Error::usage("the SQL Server's address names no user")
                    .with_help("write sqlserver://user:password@host/database, or give an access_token")),
            },
            (Some(_), None, _) => Err(Error::usage("nybble does not sign in to Microsoft Entra by itself").with_help(
                "give access_token or access_token_file, with the token that this prints: \
                 az account get-access-token --resource https://database.windows.net/ --query accessToken -o tsv",
            )),
        }
    }
}
