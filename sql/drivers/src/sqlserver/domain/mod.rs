//! Logging in with an account of an Active Directory domain, by NTLM or Kerberos.
//!
//! tiberius does Kerberos only if it is linked to the system's library, which a build would then need. So the login
//! is made here, and tiberius takes over a connection that has been let in.

mod messages;
mod ntlm;
#[cfg_attr(unix, path = "gssapi.rs")]
#[cfg_attr(windows, path = "sspi.rs")]
mod system;
mod transport;

use std::sync::Arc;

use nybble_diagnostics::{Error, Result};
use rustls::pki_types::ServerName;
use tiberius::EncryptionLevel;
use tiberius::error::Error as Failure;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use self::messages::Encryption;
pub(super) use self::transport::Transport;
use self::transport::{Enveloped, Stream, receive, send};
use super::settings::{DomainLogin, Scheme, Settings, Trust};
use crate::tls::{self, Tls};

/// More than any scheme needs.
const MOST_ROUNDS: usize = 8;

/// One side of an exchange of tokens.
trait Authenticator: Send {
    /// The token to send, which may be empty, given the server's last one.
    fn step(&mut self, received: Option<&[u8]>) -> Result<Vec<u8>>;

    /// The server has proved who it is, as far as the scheme asks it to.
    fn is_complete(&self) -> bool;
}

fn authenticator(login: &DomainLogin, host: &str, port: u16) -> Result<Box<dyn Authenticator>> {
    let (Some(Scheme::Ntlm), Some(user), Some(password)) = (login.scheme, &login.user, &login.password) else {
        return Ok(Box::new(system::Context::new(login, host, port)?));
    };
    let spn = login.server_spn.clone().unwrap_or_else(|| format!("MSSQLSvc/{host}:{port}"));
    Ok(Box::new(ntlm::Ntlm::new(user, password, &spn)))
}

/// Why a login did not get as far as the server's answer.
pub(super) enum Stopped {
    /// In the terms in which tiberius reports the same.
    Connection(Failure),
    Credentials(Error),
}

impl<E: Into<Failure>> From<E> for Stopped {
    fn from(failure: E) -> Self {
        Self::Connection(failure.into())
    }
}

/// The connection, ready to tell tiberius what the server answered, and whether that server has proved who it is.
pub(super) async fn log_in(
    socket: TcpStream,
    (settings, login): (&Settings, &DomainLogin),
    host: &str,
) -> Result<(Transport, bool), Stopped> {
    let (port, own_login, own_host) = (socket.peer_addr()?.port(), login.clone(), host.to_owned());
    // It may wait for a domain controller.
    let first = tokio::task::spawn_blocking(move || {
        let mut authenticator = authenticator(&own_login, &own_host, port)?;
        authenticator.step(None).map(|token| (authenticator, token))
    });
    let (mut authenticator, token) = first.await.map_err(std::io::Error::other)?.map_err(Stopped::Credentials)?;
    let mut stream = open(socket, settings, host, &messages::login(settings, host, &token)?).await?;
    for _ in 0..MOST_ROUNDS {
        let mut reply = receive(&mut stream).await?;
        if let Some((token, rest)) = messages::split_token(&reply) {
            let answer = authenticator.step(Some(token)).map_err(Stopped::Credentials)?;
            send(&mut stream, messages::SSPI, &answer).await?;
            reply = rest.to_vec();
        }
        if !reply.is_empty() {
            return Ok((Transport::logged_in(stream, &reply), authenticator.is_complete()));
        }
    }
    Err(Failure::Protocol("the server's requests for credentials do not end".into()).into())
}

/// Settles encryption, and sends the login's first message.
async fn open(
    mut socket: TcpStream,
    settings: &Settings,
    host: &str,
    login: &[u8],
) -> Result<Box<dyn Stream>, Stopped> {
    let name = settings.host_in_certificate.as_deref().unwrap_or(host);
    let name = ServerName::try_from(name.to_owned()).map_err(|error| Failure::Tls(error.to_string()))?;
    let wish = match settings.encryption {
        EncryptionLevel::NotSupported => Encryption::Nothing,
        EncryptionLevel::Off => Encryption::Login,
        _ => Encryption::Everything,
    };
    if settings.encryption == EncryptionLevel::Strict {
        let mut stream = connector(settings)?.connect(name, socket).await.map_err(untrusted)?;
        send(&mut stream, messages::PRELOGIN, &messages::prelogin(Encryption::Nothing)).await?;
        receive(&mut stream).await?;
        send(&mut stream, messages::LOGIN, login).await?;
        return Ok(Box::new(stream));
    }
    send(&mut socket, messages::PRELOGIN, &messages::prelogin(wish)).await?;
    let agreed = messages::agreed(&receive(&mut socket).await?)?;
    if wish == Encryption::Everything && agreed != wish {
        return Err(Failure::Protocol("the server does not allow this encryption level".into()).into());
    }
    if agreed == Encryption::Nothing {
        send(&mut socket, messages::LOGIN, login).await?;
        return Ok(Box::new(socket));
    }
    let mut stream = connector(settings)?.connect(name, Enveloped::new(socket)).await.map_err(untrusted)?;
    stream.get_mut().0.end_handshake();
    send(&mut stream, messages::LOGIN, login).await?;
    Ok(if agreed == Encryption::Login { Box::new(stream.into_inner().0) } else { Box::new(stream) })
}

fn connector(settings: &Settings) -> Result<TlsConnector, Stopped> {
    let trust = match &settings.trust {
        Trust::Anyone => tls::Trust::Anyone,
        Trust::System => tls::Trust::System,
        Trust::Authority(path) => tls::Trust::SystemAnd(tls::File { option: "the ca_file", path: path.into() }),
    };
    let is_strict = settings.encryption == EncryptionLevel::Strict;
    // TLS 1.3 came with TDS 8.
    let versions = if is_strict { rustls::ALL_VERSIONS } else { &[&rustls::version::TLS12] };
    let mut config =
        Tls { trust, checks_name: true, ..Tls::default() }.config(versions).map_err(Stopped::Credentials)?;
    config.alpn_protocols.extend(is_strict.then(|| b"tds/8.0".to_vec()));
    Ok(Arc::new(config).into())
}

fn untrusted(error: std::io::Error) -> Failure {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            Failure::Tls(format!("the certificate was rejected in the handshake: {error}"))
        }
        _ => error.into(),
    }
}
