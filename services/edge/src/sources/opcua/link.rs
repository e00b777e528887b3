//! A session with a server, as secure as was asked for or not made at all.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use opcua::client::transport::{
    Connector, RequestRecv, SecureChannelState, StreamConnection, StreamConnector, TcpTransport,
    TransportConfiguration, TransportPollResult,
};
use opcua::client::{
    ClientBuilder, ClientConfig, ConnectionSource, IdentityToken, Session, SessionBuilder,
};
use opcua::core::ResponseMessage;
use opcua::core::comms::{tcp_codec::TcpCodec, url::hostname_port_from_url};
use opcua::core::constants::DEFAULT_OPC_UA_SERVER_PORT;
use opcua::crypto::{CertificateStore, SecurityPolicy};
use opcua::sync::RwLock;
use opcua::types::{
    DecodingOptions, EndpointDescription, Error, GetEndpointsRequest, MessageSecurityMode,
    RequestHeader, StatusCode, UserTokenType,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::time::timeout;
use tokio_util::codec::FramedRead;
use url::Url;

use super::trust;

/// How long a server may take to answer.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
/// A small controller spends seconds on the arithmetic of a secure handshake.
const HANDSHAKE: Duration = Duration::from_secs(20);
const FAREWELL: Duration = Duration::from_secs(1);
/// Controllers have few sessions, so one that was cut off must soon make room.
const SESSION_TIMEOUT_MS: u32 = 30_000;
const MAX_ANSWER_BYTES: usize = 32 << 20;
const MAX_ARRAY_LENGTH: usize = 1 << 20;
/// The smallest chunk that a server may use.
const MIN_CHUNK_BYTES: usize = 8192;
/// Best first. The standard has withdrawn the older ones.
const POLICIES: [SecurityPolicy; 3] = [
    SecurityPolicy::Aes256Sha256RsaPss,
    SecurityPolicy::Basic256Sha256,
    SecurityPolicy::Aes128Sha256RsaOaep,
];

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub(super) enum Security {
    #[default]
    Encrypt,
    Sign,
    None,
}

impl Security {
    /// The best endpoint that gives exactly this.
    pub fn choose(self, offered: &[EndpointDescription]) -> Option<&EndpointDescription> {
        let (mode, policies) = match self {
            Self::Encrypt => (MessageSecurityMode::SignAndEncrypt, &POLICIES[..]),
            Self::Sign => (MessageSecurityMode::Sign, &POLICIES[..]),
            Self::None => (MessageSecurityMode::None, &[SecurityPolicy::None][..]),
        };
        policies.iter().find_map(|policy| {
            let fits = |it: &&EndpointDescription| {
                it.security_mode == mode && it.security_policy_uri.as_ref() == policy.to_uri()
            };
            offered.iter().find(fits)
        })
    }
}

/// The endpoints in the words of the `security` key.
pub(super) fn describe(offered: &[EndpointDescription]) -> String {
    let describe = |endpoint: &EndpointDescription| {
        let uri = endpoint.security_policy_uri.as_ref();
        let policy = uri.rsplit('#').next().unwrap_or(uri);
        let usable = POLICIES.iter().any(|usable| usable.to_uri() == uri);
        match endpoint.security_mode {
            MessageSecurityMode::None => "\"none\"".into(),
            MessageSecurityMode::Sign if usable => format!("\"sign\" ({policy})"),
            MessageSecurityMode::SignAndEncrypt if usable => format!("\"encrypt\" ({policy})"),
            _ => format!("{policy} (not supported)"),
        }
    };
    let mut all: Vec<String> = offered.iter().map(describe).collect();
    all.sort();
    all.dedup();
    all.join(", ")
}

/// It holds a secret, so it cannot be printed.
pub(super) struct Server {
    pub url: String,
    pub security: Security,
    pub pki_dir: PathBuf,
    pub login: Option<(String, String)>,
}

impl Server {
    /// The text is never quoted, since it may hold a password.
    pub fn check_url(url: &str) -> anyhow::Result<()> {
        let fits = |url: &Url| url.scheme() == "opc.tcp" && url.has_host();
        let url = Url::parse(url).ok().filter(fits);
        let url = url.context("must look like opc.tcp://host:4840")?;
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "must hold no login: give the user name and the password apart from it"
        );
        Ok(())
    }

    pub fn endpoints(&self) -> anyhow::Result<Vec<EndpointDescription>> {
        let (config, url) = (config(), self.url.as_str());
        let channel = SessionBuilder::new(&config)
            .connect_to_endpoint_directly(url)?
            .build_channel(self.certificates())?;
        let ask = async {
            let connected = channel.connect_no_retry(&Dial(url.into())).await;
            let mut transport = connected.map_err(|error| anyhow!("{error}"))?;
            let request = GetEndpointsRequest {
                request_header: RequestHeader::dummy(),
                endpoint_url: url.into(),
                ..GetEndpointsRequest::default()
            };
            let exchange = async {
                let answer = channel.send(request, PATIENCE).await;
                channel.close_channel().await;
                answer
            };
            let pump = async {
                while !matches!(transport.poll().await, TransportPollResult::Closed(_)) {}
            };
            match tokio::join!(exchange, pump).0? {
                ResponseMessage::GetEndpoints(answer) => Ok(answer.endpoints.unwrap_or_default()),
                other => bail!(
                    "it lists no endpoints: {}",
                    other.response_header().service_result
                ),
            }
        };
        let answer = runtime()?.block_on(async { timeout(PATIENCE, ask).await });
        answer
            .unwrap_or_else(|_| Err(anyhow!("nothing came in {PATIENCE:?}")))
            .context("no OPC UA server answers")
    }

    fn certificates(&self) -> Arc<RwLock<CertificateStore>> {
        Arc::new(RwLock::new(trust::store(&self.pki_dir)))
    }

    fn endpoint(&self) -> anyhow::Result<EndpointDescription> {
        let offered = self.endpoints()?;
        let unsuited = || {
            let offered = describe(&offered);
            format!("the server does not offer the `security` that is set, but: {offered}")
        };
        let mut endpoint = self
            .security
            .choose(&offered)
            .with_context(unsuited)?
            .clone();
        // Servers announce names that only they can resolve.
        endpoint.endpoint_url = self.url.as_str().into();
        let (token, refusal) = match self.login {
            Some(_) => (UserTokenType::UserName, "the server takes no user names"),
            None => (UserTokenType::Anonymous, "the server needs a `username`"),
        };
        ensure!(endpoint.find_policy(token).is_some(), refusal);
        Ok(endpoint)
    }

    fn explain(&self, status: StatusCode) -> String {
        match status {
            StatusCode::BadUserAccessDenied
            | StatusCode::BadIdentityTokenRejected
            | StatusCode::BadIdentityTokenInvalid => {
                format!("the server refused the login ({status})")
            }
            _ if self.security == Security::None => format!("no session was made ({status})"),
            _ => format!(
                "no session was made ({status}); does the server trust this client's certificate, {}?",
                trust::store(&self.pki_dir).own_certificate_path().display()
            ),
        }
    }
}

/// The session works only while its thread waits on the runtime.
pub(super) struct Link {
    pub session: Arc<Session>,
    pub runtime: Runtime,
}

impl Link {
    pub fn open(server: &Server) -> anyhow::Result<Self> {
        let endpoint = server.endpoint()?;
        if server.security != Security::None {
            trust::establish(&server.pki_dir, &endpoint)?;
        }
        let identity = match &server.login {
            Some((name, password)) => IdentityToken::new_user_name(name, password),
            None => IdentityToken::Anonymous,
        };
        let (session, events) = SessionBuilder::new(&config())
            .connect_to_endpoint_directly(endpoint)?
            .user_identity_token(identity)
            .with_connector(Dial(server.url.clone()))
            .build(server.certificates())?;
        session.disable_reconnects();
        let runtime = runtime()?;
        runtime.block_on(async {
            tokio::select! {
                _ = session.wait_for_connection() => Ok(()),
                ended = events.spawn() => bail!(server.explain(ended?)),
                () = tokio::time::sleep(HANDSHAKE) => bail!(server.explain(StatusCode::BadTimeout)),
            }
        })?;
        Ok(Self { session, runtime })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let close = async { timeout(FAREWELL, self.session.disconnect()).await };
        let _ = self.runtime.block_on(close);
    }
}

fn runtime() -> std::io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}

fn config() -> ClientConfig {
    ClientBuilder::new()
        .application_name(trust::APPLICATION)
        .application_uri(trust::APPLICATION_URI)
        .product_uri(trust::APPLICATION_URI)
        .session_name(trust::APPLICATION)
        .session_retry_limit(0)
        .session_timeout(SESSION_TIMEOUT_MS)
        .request_timeout(PATIENCE)
        // Otherwise a controller with a wrong clock loses its channel at every renewal.
        .ignore_clock_skew(true)
        .max_message_size(MAX_ANSWER_BYTES)
        .max_chunk_count(MAX_ANSWER_BYTES / MIN_CHUNK_BYTES)
        .max_array_length(MAX_ARRAY_LENGTH)
        .max_string_length(MAX_ANSWER_BYTES)
        .max_byte_string_length(MAX_ANSWER_BYTES)
        .into_config()
}

/// Connects without Nagle's algorithm, which holds a write back behind an unanswered `Publish`.
#[derive(Clone)]
struct Dial(String);

impl Connector for Dial {
    type Transport = TcpTransport;

    async fn connect(
        &self,
        channel: Arc<SecureChannelState>,
        requests: RequestRecv,
        config: TransportConfiguration,
    ) -> Result<TcpTransport, Error> {
        let dial = |url: String, options: DecodingOptions| async move {
            let failed = |error| Error::new(StatusCode::BadCommunicationError, error);
            let (host, port) = hostname_port_from_url(&url, DEFAULT_OPC_UA_SERVER_PORT)
                .map_err(|status| Error::new(status, "no host"))?;
            let socket = TcpStream::connect(format!("{host}:{port}")).await;
            let socket = socket.map_err(failed)?;
            socket.set_nodelay(true).map_err(failed)?;
            let (reader, writer) = tokio::io::split(socket);
            let reader = FramedRead::new(reader, TcpCodec::new(options));
            Ok(StreamConnection::new(reader, writer, url))
        };
        let connector = StreamConnector::new(dial, self.0.clone());
        connector.connect(channel, requests, config).await
    }

    fn default_endpoint(&self) -> EndpointDescription {
        self.0.as_str().into()
    }
}

impl ConnectionSource for Dial {
    type Builder = Self;

    fn get_connector(&self, _: &EndpointDescription) -> Result<Self, Error> {
        Ok(self.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_weaker_mode_nor_a_withdrawn_policy_is_chosen() {
        let endpoint =
            |policy: SecurityPolicy, mode| ("opc.tcp://plc", policy.to_uri(), mode).into();
        let mut offered: Vec<EndpointDescription> = vec![
            endpoint(SecurityPolicy::None, MessageSecurityMode::None),
            endpoint(SecurityPolicy::None, MessageSecurityMode::SignAndEncrypt),
            endpoint(
                SecurityPolicy::Basic128Rsa15,
                MessageSecurityMode::SignAndEncrypt,
            ),
            endpoint(SecurityPolicy::Basic256Sha256, MessageSecurityMode::Sign),
        ];
        assert_eq!(Security::Encrypt.choose(&offered), None);
        offered.push(endpoint(POLICIES[1], MessageSecurityMode::SignAndEncrypt));
        assert_eq!(Security::Encrypt.choose(&offered), offered.last());
    }
}
