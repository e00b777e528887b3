//! An Amptek DP5 or one of its family, which measures one spectrum after another.
//!
//! Counts are cleared only after they have been read, and the unit's configuration is never written.

mod unit;

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use takt_settings::Document;
use takt_wire::{Reading, Spectrum, time};

use self::unit::{CLEAR, DISABLE, ENABLE, Unit};
use super::{socket_address, within};
use crate::probe::{Found, Place};
use crate::{Device, Feed};

const POLL: Duration = Duration::from_millis(250);
const FULL_CHANNEL: u32 = 0xFF_FFFF;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    /// The unit's name or IP address.
    host: String,
    #[serde(default = "port")]
    port: u16,
    /// How long each measurement lasts, unless a preset in the unit ends it sooner.
    #[serde(default = "measure_s")]
    measure_s: f64,
    /// The width of a channel. The unit does not know it; left out, spectra are uncalibrated.
    gain_kev: Option<f64>,
    /// The energy of channel 0.
    #[serde(default)]
    offset_kev: f64,
}

fn port() -> u16 {
    10_001
}

fn measure_s() -> f64 {
    30.0
}

impl Settings {
    pub fn open(self, document: &mut Document<'_>, path: &[&str]) -> Box<dyn Device> {
        within(document, path, "measure_s", self.measure_s, 0.1..=86_400.0);
        within(document, path, "offset_kev", self.offset_kev, -10.0..=10.0);
        if let Some(gain_kev) = self.gain_kev {
            within(document, path, "gain_kev", gain_kev, 0.0001..=0.5);
        }
        Box::new(self)
    }

    fn connect(&self) -> anyhow::Result<Unit> {
        Unit::at(socket_address(&self.host, self.port)?)
    }

    fn measure(&self, unit: &Unit, feed: &mut Feed) -> anyhow::Result<()> {
        for command in [DISABLE, CLEAR, ENABLE] {
            unit.command(command)?;
        }
        let (started, mut real_time_ms) = (Instant::now(), 0);
        let length = Duration::from_secs_f64(self.measure_s);
        while let Some(left) = length.checked_sub(started.elapsed()) {
            feed.send(Reading::default(), Instant::now());
            feed.rest(left.min(POLL), "a spectrometer takes no setpoints");
            if feed.stopped() {
                return unit.command(DISABLE);
            }
            let status = unit.status()?;
            let restarted = status.real_time_ms() < real_time_ms;
            ensure!(
                !restarted,
                "it was cleared or restarted during a measurement"
            );
            real_time_ms = status.real_time_ms();
            if !status.acquiring() {
                ensure!(real_time_ms > 0, "it does not acquire; is it configured?");
                break;
            }
        }
        unit.command(DISABLE)?;
        let (taken, time_ns) = (Instant::now(), takt_telemetry::clock());
        let (counts, status) = (unit.spectrum()?, unit.status()?);
        let mut spectrum = Spectrum {
            time_ns,
            sample: format!("{}-{:.3}", status.serial(), time::to_timestamp(time_ns)),
            counts: counts.iter().map(|count| *count as f32).collect(),
            gain_kev: self.gain_kev,
            offset_kev: self.offset_kev,
            live_time_s: Some(status.live_time_s()).filter(|live_s| *live_s > 0.0),
            ..Spectrum::default()
        };
        if counts.contains(&FULL_CHANNEL) {
            spectrum.unreadable = "a channel overflowed; shorten measure_s".into();
        }
        let mut reading = Reading::default();
        reading.spectra.push(spectrum);
        feed.send(reading, taken);
        Ok(())
    }
}

impl Device for Settings {
    fn run(self: Box<Self>, mut feed: Feed) -> anyhow::Result<()> {
        let place = format!("{}:{}", self.host, self.port);
        let mut kept = None;
        let mut session = |feed: &mut Feed| {
            // The unit would ignore a new socket for a while.
            let unit = kept.take().map_or_else(|| self.connect(), Ok)?;
            let unit = kept.insert(unit);
            while !feed.stopped() {
                self.measure(unit, feed)?;
            }
            anyhow::Ok(())
        };
        feed.persist(|feed| session(feed).context(place.clone()));
        Ok(())
    }
}

pub(crate) fn probe(place: Place) -> anyhow::Result<Found> {
    let unit = place.settings::<Settings>()?.connect()?;
    let (status, (counts, _)) = (unit.status()?, unit.glimpse()?);
    let state = if status.acquiring() {
        "acquiring"
    } else {
        "stopped"
    };
    let facts = vec![
        format!(
            "Amptek {}, serial number {}, firmware {}",
            status.model(),
            status.serial(),
            status.firmware()
        ),
        format!(
            "detector at {} K and {} V",
            status.detector_kelvin(),
            status.high_volts()
        ),
        format!(
            "{state}: {} channels, {} counts in {:.1} s of live time",
            counts.len(),
            status.accepted_counts(),
            status.live_time_s()
        ),
        "the unit knows no calibration: add gain_kev and offset_kev".into(),
    ];
    let mut settings = place.keys;
    settings.insert("measure_s".into(), measure_s().into());
    Ok(Found {
        facts,
        adapter: "dp5",
        settings,
    })
}
