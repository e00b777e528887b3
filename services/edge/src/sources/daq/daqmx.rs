//! A device of NI's, through the user's own NI-DAQmx.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::ensure;
use schemars::JsonSchema;
use serde::Deserialize;
use takt_settings::Document;
use takt_vendor::daqmx::{self, Input, Task};
use takt_wire::{Column, Samples};

use super::{RATES_HZ, Timeline, check_count};
use crate::sources::{library_path, within};
use crate::{Device, Feed};

const READ_TIMEOUT_S: f64 = 0.5;
const SILENCE: Duration = Duration::from_secs(3);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    /// NI's library. A name without a slash is looked for among the system's.
    #[serde(default = "library")]
    library: PathBuf,
    /// Samples a second to ask for. The device may choose a higher rate, which is then used.
    rate: f64,
    /// The inputs, by their tags.
    channels: BTreeMap<String, Channel>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Channel {
    /// One input, such as `cDAQ1Mod1/ai0`.
    physical: String,
    /// The largest magnitude expected: in volts, or in g for an accelerometer.
    #[serde(default = "range")]
    range: f64,
    /// An accelerometer's sensitivity. The tag is then in g.
    mv_per_g: Option<f64>,
    /// The IEPE current for an accelerometer, or 0 for none.
    #[serde(default = "excitation_ma")]
    excitation_ma: f64,
    /// How the input is wired. Left out, as is usual for the device.
    terminal: Option<Terminal>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Terminal {
    Rse,
    Nrse,
    Differential,
    Pseudodifferential,
}

fn library() -> PathBuf {
    "libnidaqmx.so".into()
}

fn range() -> f64 {
    5.0
}

fn excitation_ma() -> f64 {
    2.0
}

impl Channel {
    fn input(&self) -> Input<'_> {
        Input {
            physical: &self.physical,
            terminal: match self.terminal {
                None => daqmx::Terminal::Default,
                Some(Terminal::Rse) => daqmx::Terminal::Referenced,
                Some(Terminal::Nrse) => daqmx::Terminal::Unreferenced,
                Some(Terminal::Differential) => daqmx::Terminal::Differential,
                Some(Terminal::Pseudodifferential) => daqmx::Terminal::PseudoDifferential,
            },
            range: self.range,
            millivolts_per_g: self.mv_per_g,
            excitation_amperes: self.excitation_ma / 1e3,
        }
    }
}

impl Settings {
    pub fn open(mut self, document: &mut Document<'_>, path: &[&str]) -> Box<dyn Device> {
        self.library = library_path(document, &self.library);
        within(document, path, "rate", self.rate, RATES_HZ);
        document.check(
            &[path, &["channels"]].concat(),
            check_count(self.channels.len()),
        );
        for (tag, channel) in &self.channels {
            let path = &[path, &["channels", tag]].concat();
            within(document, path, "range", channel.range, 1e-6..=1e6);
            within(
                document,
                path,
                "mv_per_g",
                channel.mv_per_g.unwrap_or(1.0),
                1e-3..=1e6,
            );
            within(
                document,
                path,
                "excitation_ma",
                channel.excitation_ma,
                0.0..=20.0,
            );
            if channel.physical.contains([':', ',']) {
                document.mistake(path, "`physical` must name one input, and not a range");
            }
        }
        Box::new(self)
    }

    /// Runs one task, until the feed is stopped or samples are lost.
    fn acquire(&self, feed: &mut Feed) -> anyhow::Result<()> {
        let inputs: Vec<_> = self.channels.values().map(Channel::input).collect();
        let (task, rate_hz) = Task::start(&self.library, &inputs, self.rate)?;
        let mut timeline = Timeline::new(self.channels.keys().cloned().collect(), rate_hz)?;
        tracing::info!("{}: sampling at {rate_hz} Hz", feed.source());
        let mut buffer = vec![0.0; timeline.block_rows() * inputs.len()];
        let (mut can_tell, mut overloaded) = (true, false);
        while !feed.stopped() {
            let values = match task.read(&mut buffer, READ_TIMEOUT_S) {
                // An overrun at the very start would come again at once.
                Err(error) if error.is_overrun() && timeline.run.is_some() => {
                    timeline.lose(feed, &format!("an overrun: {error}"));
                    break;
                }
                values => values?,
            };
            if values.is_empty() {
                ensure!(
                    timeline.sent.elapsed() < SILENCE,
                    "the device sends no samples"
                );
                continue;
            }
            let column = |input| {
                values[input..]
                    .iter()
                    .step_by(inputs.len())
                    .copied()
                    .collect()
            };
            timeline.send(feed, (0..inputs.len()).map(column).collect());
            let now = can_tell.then(|| task.overloaded()).flatten();
            can_tell = now.is_some();
            if let Some(now) = now.filter(|now| *now != overloaded) {
                overloaded = now;
                let change = Samples {
                    time_ns: vec![timeline.last_ns],
                    columns: vec![Column::of_numbers("overload", vec![now.into()])],
                };
                feed.send(change.into(), Instant::now());
            }
        }
        Ok(())
    }
}

impl Device for Settings {
    fn run(self: Box<Self>, mut feed: Feed) -> anyhow::Result<()> {
        feed.persist(|feed| {
            while !feed.stopped() {
                self.acquire(feed)?;
            }
            Ok(())
        });
        Ok(())
    }
}
