//! A client of an MTConnect adapter, which speaks SHDR.

mod sampler;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use takt_formats::shdr::{self, Line};
use takt_settings::Document;
use takt_wire::{Cell, Reading};

use self::sampler::Sampler;
use super::{socket_address, within};
use crate::probe::{Found, Place};
use crate::{Device, Feed};

const CONNECT: Duration = Duration::from_secs(3);
const GLANCE: Duration = Duration::from_millis(50);
/// Each answer lets the rows of a quiet machine go on.
const PING: Duration = Duration::from_millis(200);
/// What the standard allows an adapter that answers no pings.
const LEGACY_SILENCE: Duration = Duration::from_secs(600);
const MAX_LINE_BYTES: usize = 1 << 20;
/// Lines that come in a burst share a batch, up to this many readings.
const MAX_WAITING: usize = 2;
/// An adapter sends every key once within this time of a connection.
const FIRST_VALUES: Duration = Duration::from_secs(2);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    /// The adapter's name or IP address.
    host: String,
    #[serde(default = "port")]
    port: u16,
    /// Tags, and the adapter's key for each. Left out, the first 512 keys are tags as they are.
    #[serde(default)]
    tags: BTreeMap<String, String>,
    /// Rows a second. An adapter sends only changes, and each row has the values that then held.
    #[serde(default = "rate")]
    rate: f64,
}

fn port() -> u16 {
    7878
}

fn rate() -> f64 {
    10.0
}

struct Link {
    socket: BufReader<TcpStream>,
    line: Vec<u8>,
    /// The line that ends the asset which is being passed over.
    asset_end: Option<String>,
    /// The adapter's own, once it has answered a ping.
    heartbeat: Option<Duration>,
    heard: Instant,
    pinged: Instant,
    answered: bool,
    /// A wall clock that is never set.
    started: (Instant, i64),
    sampler: Sampler,
}

impl Link {
    fn open(settings: &Settings) -> anyhow::Result<Self> {
        let address = socket_address(&settings.host, settings.port)?;
        let socket = TcpStream::connect_timeout(&address, CONNECT)?;
        socket.set_read_timeout(Some(GLANCE))?;
        socket.set_write_timeout(Some(GLANCE))?;
        socket.set_nodelay(true)?;
        let now = Instant::now();
        Ok(Self {
            socket: BufReader::new(socket),
            line: Vec::new(),
            asset_end: None,
            heartbeat: None,
            heard: now,
            pinged: now,
            answered: true,
            started: (now, takt_telemetry::clock()),
            sampler: Sampler::new(&settings.tags, settings.rate),
        })
    }

    fn clock(&self, instant: Instant) -> i64 {
        self.started.1 + (instant - self.started.0).as_nanos() as i64
    }

    /// Takes in one line. False if none came in a short while.
    fn listen(&mut self) -> anyhow::Result<bool> {
        if self.answered && self.pinged.elapsed() >= PING {
            (self.pinged, self.answered) = (Instant::now(), false);
            // If the link is dead, reading says so.
            let _ = self.socket.get_mut().write_all(b"* PING\n");
        }
        let room = (MAX_LINE_BYTES - self.line.len()) as u64;
        match (&mut self.socket)
            .take(room)
            .read_until(b'\n', &mut self.line)
        {
            Ok(_) if self.line.ends_with(b"\n") => {}
            Ok(_) if self.line.len() == MAX_LINE_BYTES => bail!("a line is longer than 1 MiB"),
            Ok(_) => bail!("the adapter closed the connection"),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                let limit = self.heartbeat.map_or(LEGACY_SILENCE, |beat| 2 * beat);
                ensure!(
                    self.heard.elapsed() < limit,
                    "the adapter has fallen silent"
                );
                if self.heartbeat.is_none() && self.heard.elapsed() > PING {
                    self.sampler.flush();
                }
                return Ok(false);
            }
            Err(error) => return Err(error.into()),
        }
        self.heard = Instant::now();
        let line = std::mem::take(&mut self.line);
        self.take_in(String::from_utf8_lossy(&line).trim());
        Ok(true)
    }

    fn take_in(&mut self, text: &str) {
        let now_ns = self.clock(self.heard);
        match shdr::parse(text) {
            Line::Pong(heartbeat_ms) => {
                let heartbeat_ms = heartbeat_ms.unwrap_or(u64::MAX).clamp(500, 60_000);
                self.heartbeat = Some(Duration::from_millis(heartbeat_ms));
                self.answered = true;
                self.sampler.vouch(self.clock(self.pinged));
            }
            _ if self.asset_end.is_some() => drop(self.asset_end.take_if(|end| end == text)),
            Line::Asset(end) => self.asset_end = Some(end),
            Line::Values(_, values) if values.is_empty() => {}
            Line::Values(time_ns, values) => self.sampler.values(time_ns, now_ns, values),
            Line::Series(time_ns, key, rate_hz, values) => {
                self.sampler.series(time_ns, now_ns, &key, rate_hz, &values);
            }
            Line::Other => {}
        }
    }

    fn send(&mut self, feed: &mut Feed) {
        let late = Duration::from_nanos(self.sampler.late_ns() as u64);
        let taken = self.heard.checked_sub(late).unwrap_or(self.started.0);
        for reading in self.sampler.out.drain(..) {
            feed.send(reading, taken);
        }
    }
}

impl Settings {
    pub fn open(self, document: &mut Document<'_>, path: &[&str]) -> Box<dyn Device> {
        within(document, path, "rate", self.rate, 0.1..=1000.0);
        Box::new(self)
    }

    fn session(&self, feed: &mut Feed) -> anyhow::Result<()> {
        let (mut link, mut checked) = (Link::open(self)?, false);
        while !feed.stopped() {
            let heard = link.listen().inspect_err(|_| {
                link.sampler.flush();
                link.send(feed);
            })?;
            if !link.socket.buffer().contains(&b'\n') || link.sampler.out.len() >= MAX_WAITING {
                link.send(feed);
            }
            if !checked && link.started.0.elapsed() > FIRST_VALUES {
                checked = true;
                let unheard = |(tag, _): &(&String, _)| !link.sampler.held.0.contains_key(*tag);
                for (tag, key) in self.tags.iter().filter(unheard) {
                    tracing::warn!(
                        "{}: {tag}: no single value of the key {key:?} has come",
                        feed.source()
                    );
                }
            }
            if heard {
                feed.send(Reading::default(), link.heard);
            }
        }
        Ok(())
    }
}

impl Device for Settings {
    fn run(self: Box<Self>, mut feed: Feed) -> anyhow::Result<()> {
        let place = format!("{}:{}", self.host, self.port);
        feed.persist(|feed| self.session(feed).context(place.clone()));
        Ok(())
    }
}

pub(crate) fn probe(place: Place) -> anyhow::Result<Found> {
    let (mut link, mut lines) = (Link::open(&place.settings()?)?, 0);
    while link.started.0.elapsed() < FIRST_VALUES {
        match link.listen() {
            Ok(heard) => lines += u32::from(heard),
            Err(error) if lines == 0 => return Err(error),
            Err(_) => break,
        }
        link.sampler.out.clear();
    }
    let held = &link.sampler.held;
    ensure!(
        !held.0.is_empty(),
        "it took the connection, but sent no values"
    );
    let mut facts = vec![
        format!(
            "an MTConnect adapter: {lines} lines in {:.1?}",
            link.started.0.elapsed()
        ),
        match link.heartbeat {
            Some(heartbeat) => format!("it answers pings, with a heartbeat of {heartbeat:?}"),
            None => {
                "it answers no pings, so Takt cannot tell a quiet machine from a dead link".into()
            }
        },
        "keys:".into(),
    ];
    facts.extend(held.lines());
    let mut tags = toml::Table::new();
    for (key, cell) in &held.0 {
        let ends = |endings: &[&str]| endings.iter().any(|end| key.to_lowercase().ends_with(end));
        let tag = match cell {
            _ if ends(&["execution"]) => "execution",
            _ if ends(&[
                "currenttool",
                "tool_number",
                "toolnumber",
                "tool_id",
                "tool",
            ]) =>
            {
                "tool"
            }
            Cell::Number(_) | Cell::Bad if ends(&["load"]) => key,
            _ => continue,
        };
        tags.entry(tag).or_insert(key.as_str().into());
    }
    let mut settings = place.keys;
    settings.insert("tags".into(), tags.into());
    Ok(Found {
        facts,
        adapter: "shdr",
        settings,
    })
}
