//! A FANUC control, through the user's own FOCAS library.
//!
//! Each sweep gives one row with the latest value of every tag. A setpoint waits for one item at most.

mod address;
mod item;
mod poller;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Context;
use schemars::JsonSchema;
use serde::Deserialize;
use takt_settings::Document;
use takt_wire::Reading;

use self::address::Address;
use self::poller::Poller;
use super::{library_path, within};
use crate::probe::{Found, Place};
use crate::writeback::{Heartbeat, Targets, WriteBack};
use crate::{Device, Feed, Interests};

const MAX_PATHS: i16 = 10;
const MAX_WAIT: Duration = Duration::from_millis(100);
const PROBE_TIME: Duration = Duration::from_millis(1500);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    /// The control's name or IP address.
    host: String,
    #[serde(default = "port")]
    port: u16,
    /// Your copy of FANUC's library. A name without a slash is looked for among the system's.
    #[serde(default = "library")]
    library: PathBuf,
    /// The control's paths to read. The tags of all but the first begin with `pathN_`.
    #[serde(default = "paths")]
    paths: Vec<i16>,
    /// How often a second to read the loads, if the control keeps up.
    #[serde(default = "load_hz")]
    load_hz: f64,
    /// How often a second to read what is not a load, the run state, the tool, the block or
    /// the feed override.
    #[serde(default = "slow_hz")]
    slow_hz: f64,
    /// How long the control may take to answer.
    #[serde(default = "timeout_s")]
    timeout_s: u16,
    /// How many of a T code's last digits choose an offset. Left out, 2 on a lathe and else 0.
    offset_digits: Option<u8>,
    /// Further tags and their addresses, on the first path. One may replace a standard tag.
    #[serde(default)]
    read: BTreeMap<String, Address>,
    /// The setpoints to write, by name, on the first path.
    #[serde(default)]
    write: Targets<Address>,
    /// Tells the ladder whether Takt is watching.
    heartbeat: Option<Heartbeat<Address>>,
}

fn port() -> u16 {
    8193
}

fn library() -> PathBuf {
    "libfwlib32.so".into()
}

fn paths() -> Vec<i16> {
    vec![1]
}

fn load_hz() -> f64 {
    20.0
}

fn slow_hz() -> f64 {
    2.0
}

fn timeout_s() -> u16 {
    2
}

struct Focas {
    settings: Settings,
    write_back: WriteBack<Address>,
}

impl Settings {
    pub fn open(mut self, document: &mut Document<'_>, path: &[&str]) -> Box<dyn Device> {
        self.library = library_path(document, &self.library);
        within(document, path, "load_hz", self.load_hz, 0.1..=1000.0);
        within(document, path, "slow_hz", self.slow_hz, 0.01..=100.0);
        within(
            document,
            path,
            "timeout_s",
            self.timeout_s.into(),
            1.0..=60.0,
        );
        let digits = self.offset_digits.unwrap_or(0);
        within(document, path, "offset_digits", digits.into(), 0.0..=4.0);
        let known = (1..=MAX_PATHS).filter(|path| self.paths.contains(path));
        if known.count() != self.paths.len() || self.paths.is_empty() {
            let rule = format!("must list different paths from 1 to {MAX_PATHS}");
            document.mistake(&[path, &["paths"]].concat(), rule);
        }
        let (targets, heartbeat) = (std::mem::take(&mut self.write), self.heartbeat.take());
        let write_back = WriteBack::open(targets, heartbeat, document, path);
        for address in write_back.addresses() {
            document.check(path, address.check_writable());
        }
        Box::new(Focas {
            settings: self,
            write_back,
        })
    }
}

impl Focas {
    fn session(&mut self, feed: &mut Feed) -> anyhow::Result<()> {
        let mut poller = Poller::connect(&self.settings, &feed.folder.join("focas.log"))?;
        let period = Duration::from_secs_f64(1.0 / self.settings.load_hz);
        let (mut next, mut told) = (Instant::now(), 0);
        let mut serve = |feed: &Feed, poller: &Poller, wait: Duration| {
            self.write_back
                .serve(feed, &mut poller.writer(), wait.min(MAX_WAIT));
        };
        while !feed.stopped() {
            let (taken, time_ns) = (Instant::now(), takt_telemetry::clock());
            next = (next + period).max(taken);
            poller.read_loads(|poller| serve(feed, poller, Duration::ZERO))?;
            let mut reading = Reading::default();
            poller.held.add_row(time_ns, &mut reading.samples);
            feed.send(reading, taken);
            loop {
                let asked = Instant::now();
                let more = poller.read_another()?;
                serve(feed, &poller, Duration::ZERO);
                if !more || Instant::now() + asked.elapsed() >= next {
                    break;
                }
            }
            for missing in &poller.missing[std::mem::replace(&mut told, poller.missing.len())..] {
                tracing::warn!("{}: doing without {missing}", feed.source());
            }
            while let Some(left) = next.checked_duration_since(Instant::now()) {
                serve(feed, &poller, left);
            }
        }
        Ok(())
    }
}

impl Device for Focas {
    fn interests(&self) -> Interests {
        self.write_back.interests()
    }

    fn run(mut self: Box<Self>, mut feed: Feed) -> anyhow::Result<()> {
        let place = format!("{}:{}", self.settings.host, self.settings.port);
        feed.persist(|feed| self.session(feed).context(place.clone()));
        Ok(())
    }
}

pub(crate) fn probe(place: Place) -> anyhow::Result<Found> {
    let mut settings: Settings = place.settings()?;
    let log = tempfile::tempdir()?;
    let connect = |settings: &Settings| Poller::connect(settings, &log.path().join("focas.log"));
    let paths = connect(&settings)?.paths_of_the_control(MAX_PATHS);
    settings.paths.clone_from(&paths);
    let mut poller = connect(&settings)?;
    let started = Instant::now();
    while started.elapsed() < PROBE_TIME || !poller.held.0.contains_key("poll_hz") {
        poller.read_loads(|_| ())?;
        poller.read_another()?;
    }
    let mut facts = Vec::new();
    for (path, system) in paths.iter().zip(&poller.systems) {
        facts.push(format!(
            "path {path}: FANUC {}i-{}, software {} {}",
            system.model, system.kind, system.series, system.version
        ));
    }
    facts.push("tags, with poll_hz as fast as it goes:".into());
    facts.extend(poller.held.lines());
    facts.extend(poller.missing.iter().map(|why| format!("missing {why}")));
    let mut settings = place.keys;
    settings.insert("paths".into(), toml::Value::try_from(paths)?);
    Ok(Found {
        facts,
        adapter: "focas",
        settings,
    })
}
