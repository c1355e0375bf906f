//! `sslmode`, and the certificates that go with it.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nybble_diagnostics::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyAuthority,
    VerifyFull,
}

impl Mode {
    pub(super) const NAMED: [(&str, Self); 6] = [
        ("disable", Self::Disable),
        ("allow", Self::Allow),
        ("prefer", Self::Prefer),
        ("require", Self::Require),
        ("verify-ca", Self::VerifyAuthority),
        ("verify-full", Self::VerifyFull),
    ];
}

pub(super) struct Tls {
    pub(super) mode: Mode,
    pub(super) authorities: Option<PathBuf>,
    pub(super) certificate: Option<PathBuf>,
    pub(super) key: Option<PathBuf>,
}

fn unreadable(keyword: &str, path: &Path, why: impl Display) -> Error {
    Error::usage(format!("cannot read {keyword} {}: {why}", path.display()))
}

fn certificates(keyword: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unreadable(keyword, path, "it holds no certificate in PEM form")),
        found => found.map_err(|error| unreadable(keyword, path, error)),
    }
}

impl Tls {
    /// The certificates to verify the server's against. As in libpq, any mode verifies once it has a root file.
    fn trusted(&self) -> Result<Option<Vec<CertificateDer<'static>>>> {
        match (&self.authorities, self.mode) {
            (Some(path), _) => certificates("sslrootcert", path).map(Some),
            (None, Mode::VerifyFull) => Ok(Some(rustls_native_certs::load_native_certs().certs)),
            // Anyone can get some name signed by a public authority.
            (None, Mode::VerifyAuthority) => Err(Error::usage("sslmode=verify-ca needs a root certificate")
                .with_help("name its file with sslrootcert, or use sslmode=verify-full")),
            (None, _) => Ok(None),
        }
    }

    /// Reads no file unless TLS `may_be_used`.
    pub(super) fn connector(&self, may_be_used: bool) -> Result<MakeRustlsConnect> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = Verifier {
            trusted: if may_be_used { self.trusted()? } else { None },
            checks_name: self.mode == Mode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(Error::storage)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let Some(certificate) = self.certificate.as_ref().filter(|_| may_be_used) else {
            return Ok(MakeRustlsConnect::new(builder.with_no_client_auth()));
        };
        let path = self.key.as_ref().unwrap_or(certificate);
        let key = PrivateKeyDer::from_pem_file(path).map_err(|error| {
            unreadable("sslkey", path, error).with_help("it must be a key in PEM form, with no passphrase")
        })?;
        let config = builder.with_client_auth_cert(certificates("sslcert", certificate)?, key);
        Ok(MakeRustlsConnect::new(config.map_err(|error| unreadable("sslcert", certificate, error))?))
    }
}

#[derive(Debug)]
struct Verifier {
    /// `None` takes any certificate.
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Signed = Result<HandshakeSignatureValid, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let (parsed, mut roots) = (ParsedCertificate::try_from(certificate)?, RootCertStore::empty());
        roots.add_parsable_certificates(trusted.iter().cloned());
        match verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, self.algorithms.all) {
            // A self-signed certificate is often marked as an authority, which rustls refuses after checking its dates.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_))) if trusted.contains(certificate) => {}
            outcome => outcome?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, message: &[u8], by: &CertificateDer, signature: &DigitallySignedStruct) -> Signed {
        verify_tls12_signature(message, by, signature, &self.algorithms)
    }

    fn verify_tls13_signature(&self, message: &[u8], by: &CertificateDer, signature: &DigitallySignedStruct) -> Signed {
        verify_tls13_signature(message, by, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
