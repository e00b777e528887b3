//! The folder of certificates. A server is trusted only if its very certificate is in `trusted/`.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, anyhow, bail};
use opcua::crypto::{CertificateStore, X509, X509Data};
use opcua::types::{DateTime, EndpointDescription};

pub(super) const APPLICATION: &str = "takt-edge";
pub(super) const APPLICATION_URI: &str = "urn:takt:edge";
const KEY_BITS: u32 = 2048;
const VALID_DAYS: u32 = 3650;

pub(super) fn store(folder: &Path) -> CertificateStore {
    let mut store = CertificateStore::new(folder);
    // A pinned certificate needs no name, and a controller's seldom has the one it is reached by.
    store.set_skip_verify_certs(true);
    store
}

/// Makes this client's certificate if there is none, and checks the server's.
pub(super) fn establish(folder: &Path, endpoint: &EndpointDescription) -> anyhow::Result<()> {
    // Sources share the folder.
    static FOLDER: Mutex<()> = Mutex::new(());
    let _only = FOLDER.lock().unwrap_or_else(PoisonError::into_inner);
    let store = store(folder);
    store.ensure_pki_path().map_err(anyhow::Error::msg)?;
    provide_own(&store)?;
    let certificate = X509::from_byte_string(&endpoint.server_certificate)
        .map_err(|error| anyhow!("the server's certificate cannot be read: {error}"))?;
    check(&store, &certificate)
}

fn provide_own(store: &CertificateStore) -> anyhow::Result<()> {
    let (certificate, key) = (store.own_certificate_path(), store.own_private_key_path());
    if !certificate.exists() && !key.exists() {
        let private = key.parent().expect("the key is in a folder");
        let made = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(private);
        made.with_context(|| private.display().to_string())?;
        let subject = X509Data {
            key_size: KEY_BITS,
            common_name: APPLICATION.into(),
            organization: "Takt".into(),
            organizational_unit: String::new(),
            country: String::new(),
            state: String::new(),
            alt_host_names: X509Data::alt_host_names(APPLICATION_URI, None, false, true, false),
            certificate_duration_days: VALID_DAYS,
        };
        let made = store.create_and_store_application_instance_cert(&subject, false);
        made.map_err(anyhow::Error::msg)?;
        tracing::info!("made this client's certificate, {}", certificate.display());
    }
    let own = store.read_own_cert().and_then(|_| store.read_own_pkey());
    own.map(drop).map_err(anyhow::Error::msg)
}

fn check(store: &CertificateStore, certificate: &X509) -> anyhow::Result<()> {
    let name = CertificateStore::cert_file_name(certificate);
    let (trusted, rejected) = (store.trusted_certs_dir(), store.rejected_certs_dir());
    if !trusted.join(&name).exists() {
        let file = store.store_rejected_cert(certificate);
        bail!(
            "the server's certificate is not trusted. If its SHA-1 thumbprint on the server is {}, \
             move {:?} into {trusted:?}. The server in turn must trust {:?}",
            certificate.thumbprint().as_hex_string(),
            file.map_err(anyhow::Error::msg)?,
            store.own_certificate_path(),
        );
    }
    // It may have been copied instead of moved.
    let _ = std::fs::remove_file(rejected.join(&name));
    let valid = certificate.is_time_valid(&DateTime::now().as_chrono());
    valid.map_err(|error| anyhow!("the server's certificate is not valid today: {error}"))
}
