//! The sections that say what to connect to and where to listen.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Certificates, Document, Login};

const EMBEDDED: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 1883);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mqtt {
    /// An MQTT 5 broker: `mqtt://host:1883`, or `mqtts://host:8883` for TLS.
    pub url: Option<String>,
    /// In `plant.toml` without `url`: the address of the embedded broker, by default
    /// `127.0.0.1:1883`. Beyond loopback it needs a login, and no job may be in mode `auto`.
    pub listen: Option<SocketAddr>,
    /// The user name at the broker. The embedded broker then admits this login alone.
    pub username: Option<String>,
    /// The environment variable that holds the password.
    pub password_env: Option<String>,
    /// A file that holds the password, in place of `password_env`.
    pub password_file: Option<PathBuf>,
    /// PEM certificates to trust for `mqtts`, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// A PEM certificate to show to the broker, followed by any intermediate ones.
    pub cert_file: Option<PathBuf>,
    /// Its key, in PEM and not encrypted.
    pub key_file: Option<PathBuf>,
}

/// All that it takes to connect.
#[derive(Clone, Debug)]
pub struct Broker {
    pub host: String,
    pub port: u16,
    /// The address at which `takt run` provides this broker itself.
    pub embedded: Option<SocketAddr>,
    /// With these the connection uses TLS.
    pub tls: Option<Certificates>,
    pub login: Option<Login>,
}

impl Broker {
    pub fn embedded(address: SocketAddr, login: Option<Login>) -> Self {
        Self {
            host: match address.ip() {
                IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.to_string(),
                IpAddr::V6(Ipv6Addr::UNSPECIFIED) => format!("[{}]", Ipv6Addr::LOCALHOST),
                IpAddr::V4(ip) => ip.to_string(),
                IpAddr::V6(ip) => format!("[{ip}]"),
            },
            port: address.port(),
            embedded: Some(address),
            tls: None,
            login,
        }
    }

    fn at(url: &str) -> Result<Self, String> {
        // The text is never quoted, since it may hold a password.
        let form = "must look like mqtt://host:1883 or mqtts://host:8883";
        let url = Url::parse(url).map_err(|_| form)?;
        let (tls, port) = match url.scheme() {
            "mqtt" => (false, 1883),
            "mqtts" => (true, 8883),
            _ => return Err(form.into()),
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err("must hold no login: use `username` with `password_env`".into());
        }
        Ok(Self {
            host: url.host_str().ok_or(form)?.into(),
            port: url.port().unwrap_or(port),
            embedded: None,
            tls: tls.then(Certificates::default),
            login: None,
        })
    }
}

impl Mqtt {
    /// Checks the `[mqtt]` table, and reads the files and secrets that it names.
    pub fn broker(&self, document: &mut Document<'_>) -> Option<Broker> {
        let (env, file) = (self.password_env.as_deref(), self.password_file.as_deref());
        let login = document.login("mqtt", self.username.as_deref(), env, file);
        let has_password = env.is_some() || file.is_some();
        let broker = match (&self.url, self.listen) {
            (Some(_), Some(_)) => {
                document.check(&["mqtt"], Err("give `url` or `listen`, not both"))
            }
            (Some(url), None) => document.check(&["mqtt", "url"], Broker::at(url)),
            (None, Some(address)) if !address.ip().is_loopback() && !has_password => {
                let why = "the embedded broker has no access control, so beyond loopback it needs \
                           `username` and a password; better, set `url` to a broker of your own";
                document.check(&["mqtt", "listen"], Err(why))
            }
            (None, _) if login.is_some() && !has_password => {
                let why = "a login at the embedded broker needs `password_env` or `password_file`";
                document.check(&["mqtt", "username"], Err(why))
            }
            (None, listen) => Some(Broker::embedded(listen.unwrap_or(EMBEDDED), None)),
        };
        let plain = broker.as_ref().is_some_and(|broker| broker.tls.is_none());
        let certificates = document.certificates(
            "mqtt",
            [&self.ca_file, &self.cert_file, &self.key_file],
            plain.then_some("a `url` with mqtts://"),
        );
        Some(Broker {
            tls: (!plain).then_some(certificates),
            login,
            ..broker?
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Http {
    /// Where `/metrics`, `/healthz` and `/readyz` are served.
    pub listen: SocketAddr,
}

impl Default for Http {
    fn default() -> Self {
        let listen = (Ipv4Addr::LOCALHOST, 8080).into();
        Self { listen }
    }
}

/// With this table the log is in Kafka. Without it, it is a journal under `data_dir`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kafka {
    /// `host:port` of one or more brokers, with commas between.
    pub brokers: String,
    /// The partitions of each topic, which is the most replicas that a service can use. It counts
    /// only when the topics are made.
    #[serde(default = "partitions")]
    pub partitions: u16,
    /// The copies of each partition, when the topics are made. By default 3, or as many as there
    /// are brokers.
    pub replication: Option<u16>,
    /// How long records are kept, when the topics are made.
    #[serde(default = "retention_days")]
    pub retention_days: u16,
    /// The most that one partition keeps, when the topics are made.
    #[serde(default = "retention_gb")]
    pub retention_gb: u16,
    /// Whether to use TLS. By default it is used if `sasl`, `ca_file` or `cert_file` is given.
    pub tls: Option<bool>,
    /// PEM certificates to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// A PEM certificate to show to the broker, followed by any intermediate ones.
    pub cert_file: Option<PathBuf>,
    /// Its key, in PEM and not encrypted.
    pub key_file: Option<PathBuf>,
    /// How to log in.
    pub sasl: Option<Sasl>,
    /// The user name for `sasl`.
    pub username: Option<String>,
    /// The environment variable that holds the password.
    pub password_env: Option<String>,
    /// A file that holds the password, in place of `password_env`.
    pub password_file: Option<PathBuf>,
    /// What the keys above name, once they are checked. With certificates, TLS is used.
    #[serde(skip)]
    pub certificates: Option<Certificates>,
    #[serde(skip)]
    pub login: Option<Login>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub enum Sasl {
    #[serde(rename = "plain")]
    Plain,
    #[serde(rename = "scram-sha-256")]
    ScramSha256,
    #[serde(rename = "scram-sha-512")]
    ScramSha512,
}

fn partitions() -> u16 {
    6
}

fn retention_days() -> u16 {
    7
}

fn retention_gb() -> u16 {
    10
}

impl Kafka {
    /// Checks the `[kafka]` table, and reads the files and secrets that it names.
    pub(crate) fn check(&mut self, document: &mut Document<'_>) {
        self.read_credentials(document);
        let host_and_port = |broker: &str| {
            let (host, port) = broker.trim().rsplit_once(':').unwrap_or_default();
            !host.is_empty() && !host.contains(['/', '@']) && port.parse::<u16>().is_ok()
        };
        if !self.brokers.split(',').all(host_and_port) {
            document.mistake(
                &["kafka", "brokers"],
                "must look like kafka1:9092,kafka2:9092",
            );
        }
        for (key, value) in [
            ("partitions", self.partitions),
            ("replication", self.replication.unwrap_or(1)),
            ("retention_days", self.retention_days),
            ("retention_gb", self.retention_gb),
        ] {
            if value == 0 {
                document.mistake(&["kafka", key], "must be at least 1");
            }
        }
    }

    fn read_credentials(&mut self, document: &mut Document<'_>) {
        let (env, file) = (self.password_env.as_deref(), self.password_file.as_deref());
        self.login = document.login("kafka", self.username.as_deref(), env, file);
        match (self.sasl, &self.username) {
            (Some(_), name) if name.is_none() || (env.is_none() && file.is_none()) => {
                let why = "needs `username`, and `password_env` or `password_file`";
                document.mistake(&["kafka", "sasl"], why);
            }
            (None, Some(_)) => {
                let why = "needs `sasl`: `plain`, `scram-sha-256` or `scram-sha-512`";
                document.mistake(&["kafka", "username"], why);
            }
            _ => {}
        }
        let files = [&self.ca_file, &self.cert_file, &self.key_file];
        let implied = self.sasl.is_some() || files.iter().any(|file| file.is_some());
        let tls = self.tls.unwrap_or(implied);
        let certificates = document.certificates("kafka", files, (!tls).then_some("`tls = true`"));
        self.certificates = tls.then_some(certificates);
    }
}
