//! A `mysql://` URL, whose options have the names that the `mysql` client gives them.

use std::collections::HashMap;
use std::time::Duration;

use mysql_async::{ClientIdentity, Opts, OptsBuilder, SslOpts};
use nybble_diagnostics::{Error, Result};

use crate::url::{self, Url};

const OPTIONS: [&str; 8] =
    ["user", "password", "socket", "connect-timeout", "ssl-mode", "ssl-ca", "ssl-cert", "ssl-key"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Disabled,
    Preferred,
    Required,
    VerifyAuthority,
    VerifyIdentity,
}

pub(super) struct Settings {
    pub(super) location: String,
    /// All but the password and TLS.
    pub(super) options: Opts,
    pub(super) passwords: Vec<String>,
    pub(super) timeout: Duration,
    pub(super) mode: Mode,
    authority: Option<Vec<u8>>,
    /// The client's certificate and key.
    identity: Option<(Vec<u8>, Vec<u8>)>,
}

fn mode(options: &HashMap<String, String>) -> Result<Mode> {
    let (written, has_authority) = (options.get("ssl-mode"), options.contains_key("ssl-ca"));
    Ok(match written.map(|mode| mode.to_ascii_uppercase().replace('-', "_")).as_deref() {
        None | Some("VERIFY_CA") if has_authority => Mode::VerifyAuthority,
        None if options.contains_key("socket") => Mode::Disabled,
        None | Some("PREFERRED") => Mode::Preferred,
        Some("DISABLED") => Mode::Disabled,
        Some("REQUIRED") => Mode::Required,
        Some("VERIFY_IDENTITY") => Mode::VerifyIdentity,
        Some("VERIFY_CA") => return Err(Error::usage("ssl-mode=VERIFY_CA needs ssl-ca")),
        Some(_) => {
            return Err(Error::usage("ssl-mode must be DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"));
        }
    })
}

impl Settings {
    pub(super) fn read(location: &str) -> Result<Self> {
        let url = Url::parse(location, &OPTIONS)?;
        let options: HashMap<_, _> = url.options.into_iter().collect();
        let [(host, port)] = &url.hosts[..] else { return Err(Error::usage("a MySQL address takes one host")) };
        let (host, port) = (if host.is_empty() { "localhost" } else { url::host(host)? }, url::port(port, 3306)?);
        // As for MySQL's own client, the default is the system's user.
        let system_user = std::env::var("USER").unwrap_or_default();
        let user = options.get("user").or(url.user.as_ref()).unwrap_or(&system_user);
        let file = |key: &str| {
            let unreadable = |path, error| Error::usage(format!("cannot read {key} {path}: {error}"));
            options.get(key).map(|path| std::fs::read(path).map_err(|error| unreadable(path, error))).transpose()
        };
        let seconds = options.get("connect-timeout").map_or(Ok(30), |seconds| seconds.parse());
        let builder = OptsBuilder::default()
            .ip_or_hostname(host)
            .tcp_port(port)
            .socket(options.get("socket"))
            // Otherwise it moves to whatever socket file the server names, which may be another server's.
            .prefer_socket(false)
            .user(Some(user))
            .db_name(url.database.as_ref())
            .tcp_keepalive(Some(Duration::from_secs(60)))
            .max_allowed_packet(Some(1 << 30));
        let key = file("ssl-key")?;
        Ok(Self {
            location: format!("mysql://{user}@{host}:{port}/{}", url.database.unwrap_or_default()),
            options: builder.into(),
            passwords: url.passwords,
            timeout: match seconds.map_err(|_| Error::usage("connect-timeout is not a whole number"))? {
                0 => Duration::MAX,
                seconds => Duration::from_secs(seconds),
            },
            mode: mode(&options)?,
            authority: file("ssl-ca")?,
            identity: file("ssl-cert")?.map(|certificate| (certificate.clone(), key.unwrap_or(certificate))),
        })
    }

    pub(super) fn tls(&self) -> Option<SslOpts> {
        let identity =
            self.identity.clone().map(|(certificate, key)| ClientIdentity::new(certificate.into(), key.into()));
        let tls = SslOpts::default().with_client_identity(identity);
        match (self.mode, self.authority.clone()) {
            (Mode::Disabled, _) => None,
            (Mode::Preferred | Mode::Required, _) => Some(tls.with_danger_accept_invalid_certs(true)),
            (_, Some(authority)) => Some(tls.with_root_certs(vec![authority.into()]).with_disable_built_in_roots(true)),
            (_, None) => Some(tls),
        }
    }
}
