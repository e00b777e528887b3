//! TLS and SASL, and what to say when Kafka turns Takt away.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use takt_settings::{Kafka, Sasl};

use super::failed;
use crate::Error;

pub(super) fn configure(client: &mut ClientConfig, settings: &Kafka) {
    let login = settings.sasl.zip(settings.login.as_ref());
    let protocol = match (&settings.certificates, login) {
        (None, None) => "plaintext",
        (Some(_), None) => "ssl",
        (None, Some(_)) => "sasl_plaintext",
        (Some(_), Some(_)) => "sasl_ssl",
    };
    client.set("security.protocol", protocol);
    if let Some(certificates) = &settings.certificates {
        client
            .set("enable.ssl.certificate.verification", "true")
            .set("ssl.endpoint.identification.algorithm", "https");
        match &certificates.trusted {
            Some(pem) => client.set("ssl.ca.pem", pem),
            // The OpenSSL that is built in does not know where this system keeps its roots.
            None => client.set("ssl.ca.location", "probe"),
        };
        if let Some((own, key)) = &certificates.identity {
            client
                .set("ssl.certificate.pem", own)
                .set("ssl.key.pem", key.reveal());
        }
    }
    if let Some((sasl, login)) = login {
        let mechanism = match sasl {
            Sasl::Plain => "PLAIN",
            Sasl::ScramSha256 => "SCRAM-SHA-256",
            Sasl::ScramSha512 => "SCRAM-SHA-512",
        };
        client
            .set("sasl.mechanism", mechanism)
            .set("sasl.username", &login.name)
            .set("sasl.password", login.password.reveal());
    }
}

pub(super) fn forbids(error: &KafkaError) -> bool {
    matches!(
        error.rdkafka_error_code(),
        Some(
            Code::TopicAuthorizationFailed
                | Code::GroupAuthorizationFailed
                | Code::ClusterAuthorizationFailed
        )
    )
}

/// The last reason for which a broker refused a client. A call that fails only says "timed out".
#[derive(Default)]
pub(super) struct Refusal {
    last: Mutex<Option<String>>,
    logging: AtomicBool,
}

impl Refusal {
    pub fn hear(&self, error: &KafkaError, reason: &str) {
        tracing::debug!("Kafka: {reason}");
        // Without the broker's name and the time taken, a repeat reads the same and is logged once.
        let cause = reason.split(" (after ").next().unwrap_or(reason);
        let cause = match cause.split_once(": ") {
            Some((broker, cause)) if broker.contains("://") => cause,
            _ => cause,
        };
        let advice = match error.rdkafka_error_code() {
            // It timed out or was cut before the login was tried.
            _ if cause.contains("handshake failed: Local:") => return,
            Some(Code::Authentication) => {
                "it refused the login: check `sasl`, `username` and the password under [kafka]"
            }
            _ if cause.contains("certificate verify failed") => {
                "its certificate is not trusted: check `ca_file`, and the host in `brokers`"
            }
            code if code == Some(Code::SSL) || cause.contains("SSL routines") => {
                "the TLS handshake failed: if it wants a client certificate, check `cert_file` \
                 and `key_file`"
            }
            _ if cause.contains("authorization failed") => "its ACL forbids this login to write",
            _ => return,
        };
        // OpenSSL's codes, and librdkafka's advice on its own settings, would only mislead.
        let refusal = match cause.contains("certificate verify failed") {
            true => advice.into(),
            false => format!("{advice} ({cause})"),
        };
        let repeat = self.last().replace(refusal.clone()).as_ref() == Some(&refusal);
        if !repeat && self.logging.load(Ordering::Relaxed) {
            tracing::warn!("Kafka: {refusal}");
        }
    }

    /// Once the log is open, the client retries by itself and no call fails.
    pub fn log_from_now_on(&self) {
        self.logging.store(true, Ordering::Relaxed);
    }

    /// Puts the refusal, if there was one, in place of an error that only follows from it.
    pub fn explain(&self, error: Error, settings: &Kafka) -> Error {
        let refused = |refusal| Error(format!("Kafka at {}: {refusal}", settings.brokers));
        self.last().take().map_or(error, refused)
    }

    pub fn of_write(&self, topic: &str, error: &KafkaError) -> Error {
        failed(match &*self.last() {
            _ if forbids(error) => format!("its ACL forbids this login to write to {topic}"),
            Some(refusal) => format!("{error}; before that, {refusal}"),
            None => format!("cannot write to {topic}: {error}"),
        })
    }

    fn last(&self) -> MutexGuard<'_, Option<String>> {
        self.last.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
