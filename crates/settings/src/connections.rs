//! The sections that say what to connect to and where to listen.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::Document;

const EMBEDDED: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 1883);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mqtt {
    /// An MQTT 5 broker: `mqtt://host:1883`, or `mqtts://host:8883` for TLS.
    pub url: Option<String>,
    /// In `plant.toml` without `url`: the loopback address of the embedded broker, by default
    /// `127.0.0.1:1883`.
    pub listen: Option<SocketAddr>,
    /// The user name at the broker.
    pub username: Option<String>,
    /// The environment variable that holds the password.
    pub password_env: Option<String>,
    /// A file that holds the password, in place of `password_env`.
    pub password_file: Option<PathBuf>,
    /// PEM certificates to trust for `mqtts`, in place of the system's.
    pub ca_file: Option<PathBuf>,
}

/// All that it takes to connect. It holds a secret, so it cannot be printed.
#[derive(Clone)]
pub struct Broker {
    pub host: String,
    pub port: u16,
    /// The address at which `takt run` provides this broker itself.
    pub embedded: Option<SocketAddr>,
    pub tls: bool,
    pub ca_pem: Option<Vec<u8>>,
    pub login: Option<(String, String)>,
}

impl Broker {
    pub fn embedded(address: SocketAddr) -> Self {
        Self {
            host: match address {
                SocketAddr::V4(address) => address.ip().to_string(),
                SocketAddr::V6(address) => format!("[{}]", address.ip()),
            },
            port: address.port(),
            embedded: Some(address),
            tls: false,
            ca_pem: None,
            login: None,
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
            tls,
            ca_pem: None,
            login: None,
        })
    }
}

impl Document<'_> {
    /// The secret named by the keys `password_env` or `password_file` of the table at `path`.
    pub fn password(
        &mut self,
        path: &[&str],
        env: Option<&str>,
        file: Option<&Path>,
    ) -> Option<String> {
        let (key, secret) = match (env, file) {
            (None, None) => return None,
            (Some(_), Some(_)) => (
                "password_file",
                Err("give this or `password_env`, not both".into()),
            ),
            (Some(name), None) => {
                let unset = |_| format!("the environment variable {name} is not set");
                ("password_env", std::env::var(name).map_err(unset))
            }
            (None, Some(file)) => {
                let text = std::fs::read_to_string(self.resolve(file));
                let line = text.map(|text| text.trim_end_matches(['\r', '\n']).into());
                (
                    "password_file",
                    line.map_err(|error| format!("{}: {error}", file.display())),
                )
            }
        };
        self.check(&[path, &[key]].concat(), secret)
    }
}

impl Mqtt {
    /// Checks the `[mqtt]` table, and reads the files and secrets that it names.
    pub fn broker(&self, document: &mut Document<'_>) -> Option<Broker> {
        let broker = match (&self.url, self.listen) {
            (Some(_), Some(_)) => {
                document.check(&["mqtt"], Err("give `url` or `listen`, not both"))
            }
            (Some(url), None) => document.check(&["mqtt", "url"], Broker::at(url)),
            (None, Some(address)) if !address.ip().is_loopback() => {
                let why = "the embedded broker has no access control, so it listens on loopback \
                           only; to reach other machines, set `url` to a broker of your own";
                document.check(&["mqtt", "listen"], Err(why))
            }
            (None, listen) => Some(Broker::embedded(listen.unwrap_or(EMBEDDED))),
        };
        let (env, file) = (self.password_env.as_deref(), self.password_file.as_deref());
        let password = document.password(&["mqtt"], env, file);
        if self.username.is_none() && password.is_some() {
            document.mistake(&["mqtt"], "a password needs a `username`");
        }
        if self.username.is_some() && self.url.is_none() {
            document.mistake(&["mqtt", "username"], "the embedded broker has no logins");
        }
        let ca_pem = self.ca_file.as_ref().and_then(|file| {
            let pem = match &broker {
                Some(broker) if !broker.tls => Err("is only for a `url` with mqtts://".into()),
                _ => std::fs::read(document.resolve(file))
                    .map_err(|e| format!("{}: {e}", file.display())),
            };
            document.check(&["mqtt", "ca_file"], pem)
        });
        Some(Broker {
            login: self
                .username
                .clone()
                .map(|name| (name, password.unwrap_or_default())),
            ca_pem,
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
    pub(crate) fn check(&self, document: &mut Document<'_>) {
        let host_and_port = |broker: &str| {
            let (host, port) = broker.trim().rsplit_once(':').unwrap_or_default();
            !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok()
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
}
