//! A store on S3.
//!
//! The keys come from files or from the environment. Without them no client is made, since the
//! library would go on to ask a cloud's metadata address.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::{Certificate, ClientOptions, RetryConfig, StaticCredentialProvider};
use takt_settings::S3;

fn read(file: &Path) -> Result<String, String> {
    let text = std::fs::read_to_string(file);
    let text = text.map_err(|error| format!("{}: {error}", file.display()))?;
    Ok(text.trim().into())
}

pub(crate) fn open(
    bucket: &str,
    s3: &S3,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<AmazonS3, String> {
    let variable = |name: &str| environment(name).filter(|value| !value.is_empty());
    let secret = |file: &Option<PathBuf>, key: &str, name: &str| {
        let secret = file.as_deref().map(read).transpose()?;
        let secret = secret.or_else(|| variable(name));
        // The client would panic on what cannot stand in a header.
        let usable = |text: &String| !text.is_empty() && !text.contains(char::is_control);
        let missing = || format!("there is no usable key: set {name}, or `{key}` under [s3]");
        secret.filter(usable).ok_or_else(missing)
    };
    let credential = AwsCredential {
        key_id: secret(&s3.access_key_file, "access_key_file", "AWS_ACCESS_KEY_ID")?,
        secret_key: secret(
            &s3.secret_key_file,
            "secret_key_file",
            "AWS_SECRET_ACCESS_KEY",
        )?,
        token: variable("AWS_SESSION_TOKEN").filter(|_| s3.access_key_file.is_none()),
    };
    let mut builder = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_credentials(Arc::new(StaticCredentialProvider::new(credential)))
        .with_disable_bulk_delete(true)
        .with_retry(RetryConfig {
            max_retries: 3,
            retry_timeout: Duration::from_secs(15),
            ..RetryConfig::default()
        });
    if let Some(region) = s3.region.clone().or_else(|| variable("AWS_REGION")) {
        builder = builder.with_region(region);
    }
    let mut client = ClientOptions::new().with_timeout(Duration::from_secs(120));
    if let Some(endpoint) = s3.endpoint.clone().or_else(|| variable("AWS_ENDPOINT_URL")) {
        S3::check_endpoint(&endpoint).map_err(|rule| format!("the endpoint {rule}"))?;
        let plain = endpoint.starts_with("http://");
        client = client
            .with_allow_http(plain)
            .with_no_system_certificates(plain);
        builder = builder.with_endpoint(endpoint);
    }
    if let Some(file) = &s3.ca_file {
        let trusted = Certificate::from_pem_bundle(read(file)?.as_bytes()).unwrap_or_default();
        if trusted.is_empty() {
            return Err(format!("{} holds no PEM certificate", file.display()));
        }
        client = trusted.into_iter().fold(
            client.with_no_system_certificates(true),
            ClientOptions::with_root_certificate,
        );
    }
    // It fails only if there is one already.
    #[expect(deprecated, reason = "the other provider needs CMake to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let built = builder.with_client_options(client).build();
    built.map_err(|error| crate::describe(&error))
}
