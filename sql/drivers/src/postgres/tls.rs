//! `sslmode`, and the options that go with it.

use std::path::{Path, PathBuf};

use nybble_diagnostics::{Error, Result};
use rustls::SupportedProtocolVersion;
use rustls::version::{TLS12, TLS13};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::keywords::Values;
use crate::tls::{File, Tls, Trust};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub(super) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyAuthority,
    VerifyFull,
}

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyAuthority),
    ("verify-full", Mode::VerifyFull),
];
const VERSIONS: [(&str, u8); 4] = [("TLSv1", 10), ("TLSv1.1", 11), ("TLSv1.2", 12), ("TLSv1.3", 13)];

pub(super) struct Encryption {
    pub(super) mode: Mode,
    /// TLS starts with the first byte, as PostgreSQL 17 allows.
    pub(super) is_direct: bool,
    tls: Tls,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_name: bool,
}

impl Encryption {
    pub(super) fn read(values: &Values, folder: Option<&Path>) -> Result<Self> {
        let file = |option, usual: &str| {
            let usual = folder.map(|folder| folder.join(usual)).filter(|path| path.exists());
            values.text(option).map(PathBuf::from).or(usual).map(|path| File { option, path })
        };
        let trusts_system = values.text("sslrootcert") == Some("system");
        let mode = values.choice("sslmode", &MODES)?;
        let mode = mode.unwrap_or(if trusts_system { Mode::VerifyFull } else { Mode::Prefer });
        if trusts_system && mode != Mode::VerifyFull {
            return Err(Error::usage("sslrootcert=system needs sslmode=verify-full"));
        }
        let is_direct = values.choice("sslnegotiation", &[("postgres", false), ("direct", true)])? == Some(true);
        if is_direct && mode < Mode::Require {
            return Err(Error::usage("sslnegotiation=direct needs sslmode=require, verify-ca or verify-full"));
        }
        let oldest = values.choice("ssl_min_protocol_version", &VERSIONS)?.unwrap_or(0);
        let allowed = oldest..=values.choice("ssl_max_protocol_version", &VERSIONS)?.unwrap_or(u8::MAX);
        let versions = [(13, &TLS13), (12, &TLS12)].into_iter().filter(|(number, _)| allowed.contains(number));
        let versions: Vec<_> = versions.map(|(_, version)| version).collect();
        if versions.is_empty() {
            return Err(Error::usage(
                "ssl_min_protocol_version and ssl_max_protocol_version must allow TLS 1.2 or 1.3",
            ));
        }
        let tls = Tls {
            // As in libpq, any mode verifies once it has a root file.
            trust: match file("sslrootcert", "root.crt").filter(|_| !trusts_system) {
                Some(file) => Trust::Authorities(file),
                None if mode == Mode::VerifyFull => Trust::System,
                None => Trust::Anyone,
            },
            checks_name: mode == Mode::VerifyFull,
            certificate: file("sslcert", "postgresql.crt").filter(|_| values.text("sslcertmode") != Some("disable")),
            key: file("sslkey", "postgresql.key"),
        };
        Ok(Self { mode, is_direct, tls, versions, sends_name: values.number("sslsni")? != Some(0) })
    }

    /// Reads no file unless TLS `may_be_used`.
    pub(super) fn connector(&self, may_be_used: bool) -> Result<MakeRustlsConnect> {
        // Anyone can get some name signed by a public authority.
        if may_be_used && self.mode == Mode::VerifyAuthority && matches!(self.tls.trust, Trust::Anyone) {
            return Err(Error::usage("sslmode=verify-ca needs a root certificate")
                .with_help("name its file with sslrootcert, or use sslmode=verify-full"));
        }
        let tls = if may_be_used { &self.tls } else { &Tls::default() };
        let mut config = tls.config(&self.versions)?;
        config.enable_sni = self.sends_name;
        config.alpn_protocols.extend(self.is_direct.then(|| b"postgresql".to_vec()));
        Ok(MakeRustlsConnect::new(config))
    }
}
