//! The certificates that a URL names, and what a server must prove with its own.

use std::fs;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::OpenError;

/// The options that name an authority, a client's certificate and its key.
pub(super) const OPTIONS: [&str; 3] = ["ca_file", "cert_file", "key_file"];

/// The contents of PEM files.
#[derive(Default)]
pub(super) struct Certificates {
    /// If there is none, the system's authorities are trusted.
    pub(super) authority: Option<Vec<u8>>,
    /// The client's certificate and its key.
    pub(super) identity: Option<(Vec<u8>, Vec<u8>)>,
}

/// What a server must prove.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Proof {
    /// Traffic is encrypted, but to whoever answers.
    Nothing,
    /// A trusted authority has signed its certificate.
    Authority,
    /// And that certificate has the name by which it was reached.
    Name,
}

impl Certificates {
    /// Reads the files of `options`, which are in the order of [`OPTIONS`].
    pub(super) fn read<'a>(
        options: [&str; 3],
        path_of: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<Self, OpenError> {
        let [authority, certificate, key] = options.map(|name| {
            let failed = |path, why| OpenError::new(format!("cannot read {name} {path}: {why}"));
            path_of(name).map(|path| fs::read(path).map_err(|why| failed(path, why))).transpose()
        });
        let (certificate, key) = (certificate?, key?);
        if certificate.is_some() != key.is_some() {
            let [_, certificate, key] = options;
            return Err(OpenError::new(format!("give both {certificate} and {key}, or neither")));
        }
        Ok(Self { authority: authority?, identity: certificate.zip(key) })
    }

    pub(super) fn config(&self, proof: Proof) -> Result<ClientConfig, OpenError> {
        let unusable = |what: &str| OpenError::new(format!("cannot use {what} for TLS"));
        let mut roots = RootCertStore::empty();
        match &self.authority {
            Some(pem) => {
                roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
                if roots.is_empty() {
                    return Err(unusable("the authority's file, which has no PEM certificate,"));
                }
            }
            None if proof == Proof::Nothing => {}
            None => {
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            }
        }
        let provider = provider();
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .map_err(|_| unusable("any version"))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { proof, roots, algorithms }));
        let Some((certificate, key)) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let chain = CertificateDer::pem_slice_iter(certificate).flatten().collect();
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| unusable("the client's key, which must be PEM with no passphrase,"))?;
        let config = builder.with_client_auth_cert(chain, key);
        config.map_err(|error| unusable(&format!("the client's certificate ({error})")))
    }
}

/// Several SDKs use the process's default provider, and panic if they cannot pick one. One that the
/// application has installed stays.
pub(super) fn install_provider() {
    let _ = provider().install_default();
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no slow C build")]
fn provider() -> CryptoProvider {
    crypto::ring::default_provider()
}

/// rustls's own verifier has only [`Proof::Name`], and PostgreSQL's `sslmode` has all three.
#[derive(Debug)]
struct Verifier {
    proof: Proof,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.proof >= Proof::Authority {
            let (parsed, all) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                intermediates,
                now,
                all,
            )?;
            if self.proof == Proof::Name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
