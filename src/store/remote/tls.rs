//! Whom HTTPS trusts.

use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

/// The certificates in a PEM file.
pub fn read_bundle(path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates = certificates.map_err(|error| format!("cannot read AWS_CA_BUNDLE {path}: {error}"))?;
    if certificates.is_empty() {
        Err(format!("AWS_CA_BUNDLE {path} holds no PEM certificate"))
    } else {
        Ok(certificates)
    }
}

/// The system's authorities, or Mozilla's where it has none, and `extra`.
pub fn roots(extra: &[CertificateDer<'static>]) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    roots.add_parsable_certificates(extra.iter().cloned());
    roots
}

/// Names its provider, so that it neither needs nor sets one for the whole process.
#[allow(deprecated, reason = "ring has no post-quantum key exchange; object_store signs with it already")]
pub fn config(roots: RootCertStore) -> Result<ClientConfig, rustls::Error> {
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
}
