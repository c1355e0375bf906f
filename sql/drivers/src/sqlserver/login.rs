//! From settings to a logged-in client.

use std::time::Duration;

use nybble_diagnostics::{Error, ErrorKind, Result};
use socket2::{SockRef, TcpKeepalive};
use tiberius::error::{Error as Failure, IoErrorKind};
use tiberius::{AuthMethod, Config, EncryptionLevel, SqlBrowser};
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use super::domain::{self, Stopped, Transport};
use super::errors::translate;
use super::settings::{Login, Settings, Trust};

pub(super) type Client = tiberius::Client<Compat<Transport>>;

/// An Azure gateway or an availability group's listener sends a client on once, and a read-only route once more.
const MOST_REDIRECTS: usize = 2;

pub(super) async fn log_in(settings: &Settings) -> Result<Client> {
    // It fails only if a provider is already installed.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let config = config(settings)?;
    let attempts = async {
        match follow_redirects(settings, config.clone()).await {
            // tiberius starts TLS even with a server that has none, where Microsoft's drivers go on without it.
            Err(Stage::Login(Failure::Io { .. } | Failure::Tls(_) | Failure::Protocol(_)))
                if settings.encryption == EncryptionLevel::Off
                    && settings.trust == Trust::Anyone
                    && !matches!(settings.login, Login::Domain(_)) =>
            {
                let mut plain = config;
                plain.encryption(EncryptionLevel::NotSupported);
                follow_redirects(settings, plain).await
            }
            outcome => outcome,
        }
    };
    let limit = settings.connect_timeout.unwrap_or(Duration::MAX);
    match tokio::time::timeout(limit, Box::pin(attempts)).await {
        Ok(outcome) => outcome.map_err(|stage| explain(settings, stage)),
        Err(_) => Err(cannot(settings, ErrorKind::Transient, &format!("no answer in {} s", limit.as_secs()))
            .with_help("check the host, the port and any firewall between, or raise connect_timeout")),
    }
}

fn config(settings: &Settings) -> Result<Config> {
    let mut config = Config::new();
    config.authentication(authentication(&settings.login)?);
    config.encryption(settings.encryption);
    match &settings.trust {
        Trust::System => {}
        Trust::Authority(file) => config.trust_cert_ca_bundle(read("ca_file", file)?),
        Trust::Anyone => config.trust_cert(),
    }
    if let Some(name) = &settings.host_in_certificate {
        config.hostname_in_certificate(name);
    }
    if let Some(name) = &settings.database {
        config.database(name);
    }
    if let Some(name) = &settings.workstation {
        config.client_name(name);
    }
    config.application_name(&settings.application);
    config.readonly(settings.read_only);
    config.packet_size(settings.packet_size());
    config.handshake_timeout(None);
    config.command_timeout(settings.command_timeout);
    Ok(config)
}

fn read(option: &str, file: &str) -> Result<Vec<u8>> {
    std::fs::read(file).map_err(|error| Error::usage(format!("cannot read the {option} {file}: {error}")))
}

fn authentication(login: &Login) -> Result<AuthMethod> {
    match login {
        Login::Password { user, password } => Ok(AuthMethod::sql_server(user, password)),
        Login::Token(token) => Ok(AuthMethod::aad_token(token.trim())),
        // PowerShell's `>` writes UTF-16, which a byte order mark gives away.
        Login::TokenFile(file) => {
            Ok(AuthMethod::aad_token(encoding_rs::UTF_8.decode(&read("access_token_file", file)?).0.trim()))
        }
        // It never reaches the server.
        Login::Domain(_) => Ok(AuthMethod::sql_server("", "")),
    }
}

/// How far an attempt came.
enum Stage {
    Socket(Failure),
    Login(Failure),
    Credentials(Error),
}

async fn follow_redirects(settings: &Settings, mut config: Config) -> Result<Client, Stage> {
    let (mut host, mut port) = (settings.host.clone(), settings.port);
    let mut redirects = 0..MOST_REDIRECTS;
    loop {
        let socket = open_socket(settings, &host, port).await.map_err(Stage::Socket)?;
        config.host(&host);
        match connect(socket, settings, &host, config.clone()).await {
            Err(Stage::Login(Failure::Routing { host: next, port: next_port })) if redirects.next().is_some() => {
                (host, port) = (next.split('\\').next().unwrap_or_default().to_owned(), Some(next_port));
            }
            outcome => return outcome,
        }
    }
}

async fn connect(socket: TcpStream, settings: &Settings, host: &str, mut config: Config) -> Result<Client, Stage> {
    let Login::Domain(login) = &settings.login else {
        return Client::connect(config, Transport::new(socket).compat_write()).await.map_err(Stage::Login);
    };
    let (transport, is_proved) =
        domain::log_in(socket, (settings, login), host).await.map_err(|stopped| match stopped {
            Stopped::Connection(failure) => Stage::Login(failure),
            Stopped::Credentials(error) => Stage::Credentials(error),
        })?;
    config.encryption(EncryptionLevel::NotSupported);
    let client = Client::connect(config, transport.compat_write()).await.map_err(Stage::Login)?;
    is_proved
        .then_some(client)
        .ok_or_else(|| Stage::Credentials(Error::storage("the server did not prove to Kerberos who it is")))
}

async fn open_socket(settings: &Settings, host: &str, port: Option<u16>) -> Result<TcpStream, Failure> {
    let mut place = Config::new();
    place.host(if host.contains(':') { format!("[{host}]") } else { host.to_owned() });
    place.multi_subnet_failover(settings.multi_subnet);
    match (port, &settings.instance) {
        (Some(port), _) => place.port(port),
        (None, Some(instance)) => place.instance_name(instance),
        (None, None) => {}
    }
    let socket = TcpStream::connect_named(&place).await?;
    // A long statement sends nothing, so firewalls drop its connection, and a dead server would be awaited for ever.
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(5));
    SockRef::from(&socket).set_tcp_keepalive(&probes)?;
    Ok(socket)
}

fn cannot(settings: &Settings, kind: ErrorKind, why: &str) -> Error {
    Error::new(kind, format!("cannot connect to {}: {why}", settings.location()))
}

fn explain(settings: &Settings, stage: Stage) -> Error {
    let lasting = |why: &str| cannot(settings, ErrorKind::Storage, why);
    let passing = |why: &str| cannot(settings, ErrorKind::Transient, why);
    match stage {
        Stage::Credentials(error) => {
            let message = cannot(settings, error.kind(), error.message());
            error.with_message(message)
        }
        Stage::Socket(Failure::Io { message, .. }) if message.contains("lookup") => lasting(&message),
        Stage::Socket(Failure::Io { message, .. }) => {
            passing(&message).with_help("check the host and port, and that the server has TCP/IP enabled")
        }
        Stage::Socket(_) => passing("SQL Server Browser did not give the instance's port")
            .with_help("check the instance's name and that UDP port 1434 is open, or give the port in its place"),
        Stage::Login(Failure::Tls(message)) if message.contains("certificate was rejected") => {
            untrusted(settings, &message)
        }
        Stage::Login(Failure::Protocol(message)) if message.contains("encryption level") => {
            lasting("the server does not offer encryption")
                .with_help("give the server a certificate, or add encrypt=false to send everything unencrypted")
        }
        Stage::Login(Failure::Io { kind: IoErrorKind::NotFound, message }) => {
            lasting(&message).with_help("install the system's CA certificates, or give ca_file=FILE")
        }
        Stage::Login(Failure::Io { kind: IoErrorKind::InvalidData | IoErrorKind::InvalidInput, message }) => {
            lasting(&message)
        }
        Stage::Login(Failure::Io { message, .. }) => passing(&format!("the connection ended during login: {message}"))
            .with_help("check that this is SQL Server's port, and that the server has TLS 1.2 or later"),
        Stage::Login(Failure::Routing { .. }) => lasting("each server sends nybble on to another"),
        Stage::Login(Failure::Server(refusal)) => {
            let code = refusal.code();
            let error = translate(Failure::Server(refusal));
            // Azure also says that it cannot open a database while it moves it.
            let is_moving = code == 4060 && settings.host.to_lowercase().ends_with(".database.windows.net");
            let kind = if is_moving { ErrorKind::Transient } else { error.kind() };
            let error = cannot(settings, kind, &error.to_string()).with_server_code(code);
            match (code, &settings.login) {
                (18456, Login::Password { .. }) => error.with_help(
                    "check the user and password, and that the server allows SQL logins; in a URL, write % as %25",
                ),
                (18456, Login::Token(_) | Login::TokenFile(_)) => error.with_help("the token may have expired"),
                (18452 | 18456, Login::Domain(_)) => error.with_help(
                    "check the account and its password, and that it or one of its groups has a login on the server",
                ),
                (4060, _) => error.with_help("check the database's name, and that the login has a user in it"),
                _ => error,
            }
        }
        Stage::Login(other) => lasting(&other.to_string()),
    }
}

/// tiberius's own message gives advice for programmers after the cause.
fn untrusted(settings: &Settings, message: &str) -> Error {
    let cause = message.split_once("handshake: ").map_or(message, |(_, cause)| cause);
    let cause = cause.split(". To connect").next().unwrap_or_default().split(". The SQL").next().unwrap_or_default();
    let anyway = "trust_server_certificate=true (TrustServerCertificate=True) encrypts without checking who answers";
    let (why, advice) = if cause.contains("not valid for name") || cause.contains("NotValidForName") {
        (cause, "connect by the name in the certificate, or give host_name_in_certificate=NAME")
    } else if cause.to_lowercase().contains("expired") {
        ("it has expired", "renew it")
    } else if cause.contains("CaUsedAsEndEntity") {
        ("it is self-signed, and marked as an authority's", "give the server one made with CA:FALSE, and ca_file=FILE")
    } else if ["UnknownIssuer", "UnsupportedCertVersion", "BadSignature"].iter().any(|name| cause.contains(name)) {
        ("it is self-signed, or from an unknown authority", "give the authority's certificate as ca_file=FILE")
    } else {
        (cause, "give the server a valid certificate, and its authority's as ca_file=FILE")
    };
    cannot(settings, ErrorKind::Storage, &format!("the server's certificate is not trusted: {why}"))
        .with_help(format!("{advice}; or {anyway}"))
}
