//! Why a connection or a publication failed, in words that say what to mend.

use rumqttc::v5::mqttbytes::v5::ConnectReturnCode;
use rumqttc::v5::{ConnectionError, StateError, mqttbytes};
use takt_settings::Broker;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct Error {
    text: String,
    /// Somebody must change a setting, here or at the broker.
    pub(crate) lasting: bool,
}

impl Error {
    pub(crate) fn passing(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            lasting: false,
        }
    }

    pub(crate) fn lasting(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            lasting: true,
        }
    }

    /// Names the broker or the topic.
    pub fn at(self, place: &str) -> Self {
        let text = format!("{place}: {}", self.text);
        Self { text, ..self }
    }

    /// For a connection that never came about.
    pub(crate) fn of_greeting(error: ConnectionError, broker: &Broker) -> Self {
        use ConnectReturnCode::{BadUserNamePassword, NotAuthorized};
        match (&error, &broker.login) {
            (
                ConnectionError::ConnectionRefused(BadUserNamePassword | NotAuthorized),
                Some(login),
            ) => Self::lasting(format!(
                "it refused the login of {:?}: check `username` and the password under [mqtt]",
                login.name
            )),
            (ConnectionError::ConnectionRefused(BadUserNamePassword | NotAuthorized), None) => {
                Self::lasting("it wants a login: give `username` and a password under [mqtt]")
            }
            (ConnectionError::MqttState(_) | ConnectionError::Tls(_), _)
                if of_tls(&error).is_none() =>
            {
                Self::passing(match &broker.tls {
                    None => "it hung up at once; if this port is for TLS, use mqtts://",
                    Some(_) => {
                        "it hung up at once; this port may be without TLS, or want another client certificate"
                    }
                })
            }
            _ => error.into(),
        }
    }
}

fn of_tls(error: &ConnectionError) -> Option<&rustls::Error> {
    match error {
        ConnectionError::Io(error)
        | ConnectionError::Tls(rumqttc::TlsError::Io(error))
        | ConnectionError::MqttState(
            StateError::Io(error) | StateError::Deserialization(mqttbytes::Error::Io(error)),
        ) => error.get_ref()?.downcast_ref(),
        _ => None,
    }
}

impl From<ConnectionError> for Error {
    fn from(error: ConnectionError) -> Self {
        match (of_tls(&error), &error) {
            (Some(cause @ rustls::Error::InvalidCertificate(_)), _) => Self::lasting(format!(
                "its certificate is not trusted ({cause}): check `ca_file`, and the host in `url`"
            )),
            (Some(rustls::Error::AlertReceived(alert)), _) => Self::lasting(format!(
                "it refused the TLS handshake ({alert:?}): check `cert_file` and `key_file`"
            )),
            (Some(cause), _) => Self::passing(format!("TLS failed ({cause})")),
            (_, ConnectionError::ConnectionRefused(code)) => {
                Self::passing(format!("it refused the connection ({code:?})"))
            }
            (_, ConnectionError::Io(error)) => Self::passing(error.to_string()),
            (_, ConnectionError::MqttState(error)) => {
                Self::passing(format!("the connection was lost ({error})"))
            }
            (_, other) => Self::passing(other.to_string()),
        }
    }
}
