//! A source's `opcua` table.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use takt_settings::Document;

use super::link::{Security, Server};
use super::readings::{Clock, Kind, Node, Plan};
use super::{Address, Client};
use crate::Device;
use crate::writeback::{Heartbeat, Targets, WriteBack};

const MAX_PERIOD_MS: u32 = 3_600_000;
const MAX_VALUES_A_SECOND: usize = 1_000_000;
/// Leaves room for an array's index within the limit of the wire format.
const MAX_NAME_BYTES: usize = 240;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    /// The server, such as `opc.tcp://plc:4840`.
    url: String,
    /// How messages are protected. There is no falling back to less.
    #[serde(default)]
    security: Security,
    /// The folder of this client's certificate, and of the servers' that it trusts.
    #[serde(default = "pki_dir")]
    pki_dir: PathBuf,
    /// Left out, the session is anonymous.
    username: Option<String>,
    /// The environment variable that holds the password.
    password_env: Option<String>,
    /// A file that holds the password, in place of `password_env`.
    password_file: Option<PathBuf>,
    /// Allows a password with `security = "none"`, where others on the network can get it.
    #[serde(default)]
    expose_password: bool,
    /// How often the server samples the `tags`, and so how often they make a row.
    #[serde(default = "period_ms")]
    period_ms: u32,
    /// Whose time a value bears.
    #[serde(default)]
    time: Clock,
    /// Nodes whose values hold until they change, by the names of their tags.
    #[serde(default)]
    tags: BTreeMap<String, Address>,
    /// Nodes whose every change is one measurement, such as a laboratory's result.
    #[serde(default)]
    events: BTreeMap<String, Address>,
    /// Nodes whose every change is an array of consecutive samples.
    #[serde(default)]
    waveforms: BTreeMap<String, Waveform>,
    /// The nodes that take setpoints, by the setpoints' names. No other is written to.
    #[serde(default)]
    write: Targets<Address>,
    heartbeat: Option<Heartbeat<Address>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Waveform {
    /// The node. Its time is that of the array's last sample.
    address: Address,
    /// Samples a second.
    rate: f64,
}

pub(super) fn pki_dir() -> PathBuf {
    "pki".into()
}

pub(super) fn period_ms() -> u32 {
    100
}

impl Settings {
    pub fn open(self, document: &mut Document<'_>, path: &[&str]) -> Box<dyn Device> {
        let plan = self.plan(document, path);
        document.check(&[path, &["url"]].concat(), Server::check_url(&self.url));
        let server = Server {
            login: self.login(document, path),
            pki_dir: document.resolve(self.pki_dir),
            url: self.url,
            security: self.security,
        };
        Box::new(Client {
            server,
            plan,
            write_back: WriteBack::open(self.write, self.heartbeat, document, path),
        })
    }

    fn login(&self, document: &mut Document<'_>, path: &[&str]) -> Option<(String, String)> {
        let (env, file) = (self.password_env.as_deref(), self.password_file.as_deref());
        let password = document.password(path, env, file);
        if password.is_some() && self.username.is_none() {
            document.mistake(path, "a password needs a `username`");
        }
        if password.is_some() && self.security == Security::None && !self.expose_password {
            document.mistake(
                &[path, &["security"]].concat(),
                "\"none\" would expose the password; choose \"sign\" or \"encrypt\", or set \
                 `expose_password = true`",
            );
        }
        Some((self.username.clone()?, password.unwrap_or_default()))
    }

    fn plan(&self, document: &mut Document<'_>, path: &[&str]) -> Plan {
        let tags = self.tags.iter().map(|it| ("tags", it, Kind::Tag));
        let events = self.events.iter().map(|it| ("events", it, Kind::Event));
        let waveforms = self.waveforms.iter().map(|(name, it)| {
            let kind = Kind::Waveform { rate: it.rate };
            ("waveforms", (name, &it.address), kind)
        });
        let (mut nodes, mut names) = (Vec::new(), HashSet::new());
        for (table, (name, address), kind) in tags.chain(events).chain(waveforms) {
            let mut mistake = |why: &str| document.mistake(&[path, &[table, name]].concat(), why);
            if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
                mistake(&format!("a name has 1 to {MAX_NAME_BYTES} bytes"));
            }
            if !names.insert(name) {
                mistake("another node has this name");
            }
            if matches!(kind, Kind::Waveform { rate } if !(1.0..=1e7).contains(&rate)) {
                mistake("rate must be from 1 to 10,000,000");
            }
            nodes.push(Node {
                name: name.clone(),
                address: address.clone(),
                kind,
            });
        }
        if nodes.is_empty() {
            let why = "nothing is read: add `tags`; `takt-edge probe` lists the server's nodes";
            document.mistake(path, why);
        }
        let least_ms = (self.tags.len() * 1000)
            .div_ceil(MAX_VALUES_A_SECOND)
            .max(1) as u32;
        if !(least_ms..=MAX_PERIOD_MS).contains(&self.period_ms) {
            let why = format!("must be from {least_ms} to {MAX_PERIOD_MS} for these tags");
            document.mistake(&[path, &["period_ms"]].concat(), why);
        }
        Plan {
            nodes,
            period: Duration::from_millis(self.period_ms.into()),
            clock: self.time,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mistakes(keys: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("edge.toml");
        std::fs::write(folder.path().join("secret"), "hunter2").unwrap();
        std::fs::write(&file, keys).unwrap();
        let open = |document: &mut Document<'_>| {
            let settings: Settings = document.read(&[], &[])?;
            Some(settings.open(document, &[]))
        };
        let refused = Document::load(&file, open).err();
        refused.map(|it| it.to_string()).unwrap_or_default()
    }

    #[test]
    fn a_password_is_exposed_only_on_request() {
        let keys = "url = 'opc.tcp://plc'\ntags.a = 'i=1'\nusername = 'takt'\n\
                    password_file = 'secret'\nsecurity = 'none'\n";
        assert!(mistakes(keys).contains("would expose the password"));
        assert_eq!(mistakes(&format!("{keys}expose_password = true")), "");
    }

    #[test]
    fn every_mistake_is_named_at_once_and_no_password_with_them() {
        let found = mistakes(
            "url = 'opc.tcp://takt:hunter2@plc'\nperiod_ms = 0\ntags.a = 'i=1'\ntags.b = 'Weight'\n\
             events.a = 'i=2'\nwaveforms.c = { address = 'i=3', rate = nan }",
        );
        for key in ["url", "period_ms", "tags.b", "events.a", "waveforms.c"] {
            assert!(found.contains(&format!(" {key}: ")), "{key} in {found}");
        }
        assert!(!found.contains("hunter2"));
    }
}
