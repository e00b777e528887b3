//! TLS for the broker. Its certificate and its name are always verified.

use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use takt_settings::Certificates;

use crate::Error;

fn chain(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes())
        .flatten()
        .collect()
}

pub(crate) fn configure(certificates: &Certificates) -> Result<ClientConfig, Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &certificates.trusted {
        Some(pem) => chain(pem),
        None => rustls_native_certs::load_native_certs().certs,
    });
    if roots.is_empty() {
        return Err(Error::lasting(
            "there is no usable certificate to trust: check `ca_file`",
        ));
    }
    #[allow(
        deprecated,
        reason = "the other providers need more than a C compiler to build"
    )]
    let config = ClientConfig::builder_with_provider(ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("ring has TLS 1.2 and 1.3")
        .with_root_certificates(roots);
    let Some((own, key)) = &certificates.identity else {
        return Ok(config.with_no_client_auth());
    };
    let key = PrivateKeyDer::from_pem_slice(key.reveal().as_bytes());
    let key = key.map_err(|_| Error::lasting("`key_file` holds no key"))?;
    config
        .with_client_auth_cert(chain(own), key)
        .map_err(|error| {
            Error::lasting(format!(
                "`cert_file` and `key_file` cannot be used together ({error})"
            ))
        })
}
