//! TLS that takes the certificates which the servers' own clients take.

mod verifier;
mod version_1;

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use nybble_diagnostics::{Error, Result};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, InconsistentKeys, SupportedProtocolVersion};

use self::verifier::Verifier;

/// The first byte of any DER file.
const SEQUENCE: u8 = 0x30;

/// A file, with the option that named it.
#[derive(Clone)]
pub(crate) struct File {
    pub(crate) option: &'static str,
    pub(crate) path: PathBuf,
}

/// Who must have signed the server's certificate.
#[derive(Clone, Default)]
pub(crate) enum Trust {
    #[default]
    Anyone,
    System,
    Authorities(File),
    SystemAnd(File),
}

#[derive(Clone, Default)]
pub(crate) struct Tls {
    pub(crate) trust: Trust,
    pub(crate) checks_name: bool,
    /// The client's own. Its file may hold the key too.
    pub(crate) certificate: Option<File>,
    pub(crate) key: Option<File>,
}

impl File {
    fn unreadable(&self, why: impl Display) -> Error {
        Error::usage(format!("cannot read {} {}: {why}", self.option, self.path.display()))
    }

    pub(crate) fn read(&self) -> Result<Vec<u8>> {
        std::fs::read(&self.path).map_err(|error| self.unreadable(error))
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        let bytes = self.read()?;
        match CertificateDer::pem_slice_iter(&bytes).collect::<Result<Vec<_>, _>>() {
            Ok(found) if !found.is_empty() => Ok(found),
            _ if bytes.first() == Some(&SEQUENCE) => Ok(vec![bytes.into()]),
            _ => Err(self.unreadable("it holds no certificate in PEM or DER form")),
        }
    }

    fn key(&self) -> Result<PrivateKeyDer<'static>> {
        let bytes = self.read()?;
        let key = PrivateKeyDer::from_pem_slice(&bytes).ok().or_else(|| PrivateKeyDer::try_from(bytes).ok());
        key.ok_or_else(|| {
            self.unreadable("it holds no key").with_help("it must be a PEM or DER key, with no passphrase")
        })
    }
}

impl Tls {
    /// Reads the files anew, so that a process which runs for months takes up renewed ones.
    pub(crate) fn config(&self, versions: &[&'static SupportedProtocolVersion]) -> Result<ClientConfig> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let trusted = match &self.trust {
            Trust::Anyone => None,
            Trust::System => Some(rustls_native_certs::load_native_certs().certs),
            Trust::Authorities(file) => Some(file.certificates()?),
            Trust::SystemAnd(file) => {
                Some([rustls_native_certs::load_native_certs().certs, file.certificates()?].concat())
            }
        };
        let verifier =
            Verifier { trusted, checks_name: self.checks_name, algorithms: provider.signature_verification_algorithms };
        let builder = ClientConfig::builder_with_provider(Arc::clone(&provider)).with_protocol_versions(versions);
        let builder = builder.map_err(Error::storage)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let Some(certificate) = &self.certificate else { return Ok(builder.with_no_client_auth()) };
        let identity = identity(certificate, self.key.as_ref().unwrap_or(certificate), &provider)?;
        Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
    }
}

fn identity(certificate: &File, key: &File, provider: &CryptoProvider) -> Result<CertifiedKey> {
    let signer = provider.key_provider.load_private_key(key.key()?).map_err(|error| key.unreadable(error))?;
    let identity = CertifiedKey::new(certificate.certificates()?, signer);
    // Any other failure is that of a certificate which rustls cannot parse, and the server may.
    match identity.keys_match() {
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
            Err(key.unreadable(format_args!("it is not the key of {}", certificate.path.display())))
        }
        _ => Ok(identity),
    }
}
