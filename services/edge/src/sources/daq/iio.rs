//! A device of Linux's Industrial I/O, through its files.
//!
//! The kernel drops samples without a word when its buffer is full, so the device's timestamps are
//! read too, only to notice that.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use takt_settings::Document;
use takt_wire::time;

use super::word::Word;
use super::{RATES_HZ, Timeline, check_count};
use crate::sources::within;
use crate::{Device, Feed};

const DEVICES: &str = "/sys/bus/iio/devices";
const TIMESTAMP: &str = "timestamp";
/// A longer step between timestamps is a loss, and a shorter one is jitter.
const GAP_PERIODS: f64 = 2.5;
const BUFFER_BLOCKS: usize = 64;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    /// Its folder in `/sys/bus/iio/devices`, such as `iio:device0`, or a whole path.
    device: PathBuf,
    /// The file that its samples come from. Left out, the one of its name in `/dev`.
    node: Option<PathBuf>,
    /// Samples a second to ask for. Left out, the device keeps its rate.
    rate: Option<f64>,
    /// The trigger to use, for a device that needs one.
    trigger: Option<String>,
    /// Tags, and the channel of each, such as `accel_x` or `voltage0`.
    channels: BTreeMap<String, String>,
}

fn get(file: &Path) -> anyhow::Result<String> {
    let text = fs::read_to_string(file).with_context(|| file.display().to_string())?;
    Ok(text.trim().into())
}

fn get_number(file: &Path) -> anyhow::Result<f64> {
    get(file)?
        .parse()
        .with_context(|| file.display().to_string())
}

fn set(file: &Path, value: impl Display) -> anyhow::Result<()> {
    fs::write(file, value.to_string()).with_context(|| format!("{} to {value}", file.display()))
}

/// A device's buffer, which is switched off again when this is dropped.
struct Buffer {
    folder: PathBuf,
    /// Where its channels are described.
    scan: PathBuf,
}

impl Buffer {
    fn of(device: &Path) -> anyhow::Result<Self> {
        let (folder, scan) = match device.join("buffer0").is_dir() {
            true => ("buffer0", "buffer0"),
            false => ("buffer", "scan_elements"),
        };
        let (folder, scan) = (device.join(folder), device.join(scan));
        set(&folder.join("enable"), 0)?;
        Ok(Self { folder, scan })
    }

    /// Switches on these channels alone. Gives their places, and the size of a scan.
    fn choose(&self, channels: &[&str]) -> anyhow::Result<(Vec<Word>, usize)> {
        let mut offered = Vec::new();
        for entry in self.scan.read_dir()? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if let Some(channel) = name.strip_prefix("in_").and_then(|n| n.strip_suffix("_en")) {
                set(
                    &self.scan.join(&name),
                    u8::from(channels.contains(&channel)),
                )?;
                offered.push(channel.to_owned());
            }
        }
        offered.sort();
        let (mut by_index, mut indexes) = (BTreeMap::new(), Vec::new());
        for channel in channels {
            let known = offered.iter().any(|offer| offer == channel);
            ensure!(
                known,
                "there is no channel {channel:?}, but {}",
                offered.join(", ")
            );
            let about = |key| self.scan.join(format!("in_{channel}_{key}"));
            let (index, kind) = (get_number(&about("index"))? as u32, get(&about("type"))?);
            let word =
                Word::parse(&kind).with_context(|| format!("{channel} has the type {kind:?}"))?;
            by_index.insert(index, word);
            indexes.push(index);
        }
        let (mut end, mut widest) = (0usize, 1);
        for word in by_index.values_mut() {
            word.at = end.next_multiple_of(word.bytes);
            (end, widest) = (word.at + word.bytes, widest.max(word.bytes));
        }
        let words = indexes.iter().map(|index| by_index[index]).collect();
        Ok((words, end.next_multiple_of(widest)))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let _ = set(&self.folder.join("enable"), 0);
    }
}

impl Settings {
    pub fn open(mut self, document: &mut Document<'_>, path: &[&str]) -> Box<dyn Device> {
        self.device = Path::new(DEVICES).join(&self.device);
        self.node = self.node.map(|node| document.resolve(node));
        if let Some(rate) = self.rate {
            within(document, path, "rate", rate, RATES_HZ);
        }
        document.check(
            &[path, &["channels"]].concat(),
            check_count(self.channels.len()),
        );
        Box::new(self)
    }

    /// The file of a channel's attribute: its own, that of its type, or the device's.
    fn attribute(&self, channel: &str, key: &str) -> Option<PathBuf> {
        let kind = channel
            .split(|letter: char| !letter.is_ascii_alphabetic())
            .next()?;
        let names = [
            format!("in_{channel}_{key}"),
            format!("in_{kind}_{key}"),
            key.into(),
        ];
        names
            .map(|name| self.device.join(name))
            .into_iter()
            .find(|file| file.exists())
    }

    fn rate_hz(&self, channel: &str) -> anyhow::Result<f64> {
        let Some(file) = self.attribute(channel, "sampling_frequency") else {
            return self
                .rate
                .context("the device states no rate: give that of its trigger as `rate`");
        };
        self.rate.map_or(Ok(()), |rate| set(&file, rate))?;
        get_number(&file)
    }

    fn session(&self, feed: &mut Feed) -> anyhow::Result<()> {
        let buffer = Buffer::of(&self.device)?;
        if let Some(trigger) = &self.trigger {
            set(&self.device.join("trigger/current_trigger"), trigger)?;
        }
        let mut channels: Vec<&str> = self.channels.values().map(String::as_str).collect();
        let rate_hz = self.rate_hz(channels[0])?;
        let mut timeline = Timeline::new(self.channels.keys().cloned().collect(), rate_hz)?;
        let mut units = Vec::new();
        for channel in &channels {
            let number = |key, or| {
                self.attribute(channel, key)
                    .map_or(Ok(or), |file| get_number(&file))
            };
            units.push((number("offset", 0.0)?, number("scale", 1.0)?));
        }
        match buffer.scan.join("in_timestamp_en").exists() {
            true => channels.push(TIMESTAMP),
            false => tracing::warn!(
                "{}: without timestamps, lost samples go unnoticed",
                feed.source()
            ),
        }
        let (words, scan_bytes) = buffer.choose(&channels)?;
        let rows = timeline.block_rows();
        set(&buffer.folder.join("length"), BUFFER_BLOCKS * rows)?;
        // Only a hint, which old kernels lack.
        let _ = set(&buffer.folder.join("watermark"), rows);
        set(&buffer.folder.join("enable"), 1)?;
        let usual = Path::new("/dev").join(self.device.file_name().unwrap_or_default());
        let node = self.node.as_ref().unwrap_or(&usual);
        let mut file = File::open(node).with_context(|| node.display().to_string())?;

        let longest_ns = time::from_seconds(GAP_PERIODS / rate_hz);
        let stamp = |scan: &[u8]| words.get(units.len()).map(|word| word.signed(scan));
        let follows = |a: Option<i64>, b: Option<i64>| {
            a.zip(b)
                .is_none_or(|(a, b)| b.saturating_sub(a) <= longest_ns)
        };
        let (mut block, mut last) = (vec![0; rows * scan_bytes], None);
        while !feed.stopped() {
            file.read_exact(&mut block)
                .with_context(|| node.display().to_string())?;
            let scans: Vec<&[u8]> = block.chunks(scan_bytes).collect();
            for run in scans.chunk_by(|a, b| follows(stamp(a), stamp(b))) {
                if !follows(last, stamp(run[0])) {
                    timeline.lose(feed, "an overrun: the device's timestamps jump");
                }
                last = stamp(run[run.len() - 1]);
                let column = |(word, (offset, scale)): (&Word, &(f64, f64))| {
                    run.iter()
                        .map(|scan| (word.value(scan) + offset) * scale)
                        .collect()
                };
                timeline.send(feed, words.iter().zip(&units).map(column).collect());
            }
        }
        Ok(())
    }
}

impl Device for Settings {
    fn run(self: Box<Self>, mut feed: Feed) -> anyhow::Result<()> {
        feed.persist(|feed| self.session(feed));
        Ok(())
    }
}
