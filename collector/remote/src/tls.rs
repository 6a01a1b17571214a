//! How a switch's certificate is verified, and which one Weir shows to it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{
        CryptoProvider, aws_lc_rs::default_provider, verify_tls12_signature, verify_tls13_signature,
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
};
use weir_model::fleet::DeviceError;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Security {
    Plaintext,
    Tls(Tls),
}

/// The switch's certificate is always verified: against `pin`, `ca`, or else the system's authorities.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tls {
    pub ca: Option<PathBuf>,
    /// The name that the certificate must have, in place of the address.
    pub server_name: Option<String>,
    /// A PEM file of the only certificates that the switch may show, whatever their names and dates.
    pub pin: Option<PathBuf>,
    pub identity: Option<Identity>,
}

/// A client certificate and its key, as PEM files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum Contradiction {
    #[error("`plaintext` contradicts `ca`, `server_name` and `pin`: keep one or the other")]
    Plaintext,
    #[error("`pin` contradicts `ca` and `server_name`: keep one or the other")]
    Pin,
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    name: Option<ServerName<'static>>,
    provider: Arc<CryptoProvider>,
}

#[derive(Debug)]
enum Trust {
    Pinned(Vec<CertificateDer<'static>>),
    Authorities(Arc<dyn ServerCertVerifier>),
}

impl Default for Security {
    fn default() -> Self {
        Self::Tls(Tls::default())
    }
}

impl Security {
    pub fn new(plaintext: bool, tls: Tls) -> Result<Self, Contradiction> {
        match plaintext {
            true if tls == Tls::default() => Ok(Self::Plaintext),
            true => Err(Contradiction::Plaintext),
            false if tls.pin.is_some() && (tls.ca.is_some() || tls.server_name.is_some()) => {
                Err(Contradiction::Pin)
            }
            false => Ok(Self::Tls(tls)),
        }
    }
}

impl Tls {
    /// Puts the device's name for `{name}`, in `server_name` and `pin`.
    pub fn for_device(self, name: &str) -> Self {
        Self {
            server_name: self.server_name.map(|text| text.replace("{name}", name)),
            pin: self.pin.map(|file| file.to_string_lossy().replace("{name}", name).into()),
            ..self
        }
    }

    /// Takes relative paths from `folder`.
    pub fn anchor(&mut self, folder: &Path) {
        for file in self.ca.iter_mut().chain(&mut self.pin) {
            *file = folder.join(&*file);
        }
    }

    /// It verifies `server_name` whatever host the client connects to, and offers no ALPN.
    pub fn client_config(&self) -> Result<ClientConfig, DeviceError> {
        let builder = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| DeviceError::caused("TLS", &error))?
            .dangerous()
            .with_custom_certificate_verifier(self.verifier()?);
        let Some(Identity { certificate, key }) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let secret = PrivateKeyDer::from_pem_file(key)
            .map_err(|error| DeviceError::caused(key.display(), &error))?;
        builder
            .with_client_auth_cert(certificates(certificate)?, secret)
            .map_err(|error| DeviceError::caused(certificate.display(), &error))
    }

    pub(crate) fn verifier(&self) -> Result<Arc<dyn ServerCertVerifier>, DeviceError> {
        let provider = Arc::new(default_provider());
        let trust = match (&self.pin, &self.ca) {
            (Some(file), _) => Trust::Pinned(certificates(file)?),
            (None, Some(file)) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(file)?);
                let verifier =
                    WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
                Trust::Authorities(
                    verifier
                        .build()
                        .map_err(|error| DeviceError::caused(file.display(), &error))?,
                )
            }
            (None, None) => Trust::Authorities(Arc::new(
                rustls_platform_verifier::Verifier::new(provider.clone())
                    .map_err(|error| DeviceError::caused("the system's authorities", &error))?,
            )),
        };
        let name = self.server_name.clone().map(ServerName::try_from).transpose();
        let name = name.map_err(|error| DeviceError::caused("`server_name`", &error))?;
        Ok(Arc::new(Verifier { trust, name, provider }))
    }
}

/// What an operator can do about a failed connection, if TLS is its cause.
pub(crate) fn advice(error: &str) -> Option<&'static str> {
    let says = |words: &[&str]| words.iter().any(|word| error.contains(word));
    if says(&["CertificateRequired", "BadCertificate", "UnknownCA"]) {
        Some(
            "it wants a client certificate that it trusts: give `certificate` and `key` in `credentials`",
        )
    } else if says(&["ApplicationVerificationFailure"]) {
        Some("its certificate is not the one in `pin`")
    } else if says(&["peer certificate"]) {
        Some(
            "give its authority as `ca` and its name as `server_name`, or the certificate itself as `pin`",
        )
    } else if says(&["corrupt message", "handshake eof"]) {
        Some("if it speaks no TLS, say `plaintext`")
    } else {
        None
    }
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, DeviceError> {
    let all: Vec<_> = CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .map_err(|error| DeviceError::caused(file.display(), &error))?;
    if all.is_empty() {
        return Err(DeviceError(format!("{} holds no certificate", file.display())));
    }
    Ok(all)
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match &self.trust {
            Trust::Pinned(pinned) if pinned.iter().any(|one| one == shown) => {
                Ok(ServerCertVerified::assertion())
            }
            Trust::Pinned(_) => Err(CertificateError::ApplicationVerificationFailure.into()),
            Trust::Authorities(verifier) => {
                let name = self.name.as_ref().unwrap_or(host);
                verifier.verify_server_cert(shown, chain, name, ocsp, now)
            }
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls12_signature(message, shown, signed, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature(message, shown, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
