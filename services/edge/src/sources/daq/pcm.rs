//! Raw interleaved samples from a pipe.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use schemars::JsonSchema;
use serde::Deserialize;
use takt_settings::Document;

use super::word::{Coding, Word};
use super::{RATES_HZ, Timeline, check_count};
use crate::sources::within;
use crate::{Device, Feed};

/// A pipe cannot say that it lost samples. One that stalls for this long is taken to have.
const STALL: Duration = Duration::from_secs(1);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    /// A named pipe, which is opened again when it ends; a file; or `-` for standard input.
    path: Option<PathBuf>,
    /// In place of `path`: a program and its arguments. It is started again when it ends.
    command: Option<Vec<String>>,
    format: Format,
    /// Frames a second.
    rate: f64,
    /// The tag of each channel, in the order of a frame.
    channels: Vec<String>,
    /// What one count is worth, such as g.
    #[serde(default = "one")]
    scale: f64,
}

fn one() -> f64 {
    1.0
}

/// How a sample is stored. `s24le` takes three bytes.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    S16le,
    S16be,
    S24le,
    S24be,
    S32le,
    S32be,
    F32le,
    F64le,
}

impl Format {
    fn word(self, channel: usize) -> Word {
        use Format::*;
        let (bytes, coding) = match self {
            S16le | S16be => (2, Coding::Signed),
            S24le | S24be => (3, Coding::Signed),
            S32le | S32be => (4, Coding::Signed),
            F32le => (4, Coding::Float),
            F64le => (8, Coding::Float),
        };
        Word {
            at: channel * bytes,
            bytes,
            big_endian: matches!(self, S16be | S24be | S32be),
            coding,
            bits: 8 * bytes as u32,
            shift: 0,
        }
    }
}

impl Settings {
    pub fn open(mut self, document: &mut Document<'_>, path: &[&str]) -> Box<dyn Device> {
        within(document, path, "rate", self.rate, RATES_HZ);
        if !self.scale.is_normal() {
            document.mistake(&[path, &["scale"]].concat(), "must be finite, and not 0");
        }
        let channels = [path, &["channels"]].concat();
        document.check(&channels, check_count(self.channels.len()));
        for (place, tag) in self.channels.iter().enumerate() {
            if self.channels[..place].contains(tag) {
                document.mistake(&channels, format!("{tag:?} is named twice"));
            }
        }
        self.command.take_if(|command| command.is_empty());
        if self.path.is_some() == self.command.is_some() {
            document.mistake(path, "needs either `path` or `command`");
        }
        if let Some(file) = self.path.as_mut().filter(|file| file.as_os_str() != "-") {
            *file = document.resolve(&file);
        }
        Box::new(self)
    }

    fn session(&self, timeline: &mut Timeline, feed: &mut Feed) -> anyhow::Result<()> {
        timeline.run = None;
        match (&self.path, self.command.as_deref()) {
            (Some(path), _) if path.as_os_str() == "-" => {
                return self.pump(std::io::stdin(), timeline, feed);
            }
            (Some(path), _) => {
                let file = File::open(path).with_context(|| path.display().to_string())?;
                self.pump(&file, timeline, feed)?;
                if !file.metadata()?.is_file() && !feed.stopped() {
                    bail!("{} was closed by its writer", path.display());
                }
            }
            (None, Some([program, arguments @ ..])) => {
                let mut command = Command::new(program);
                command
                    .args(arguments)
                    .stdin(Stdio::null())
                    .stdout(Stdio::piped());
                let mut child = command.spawn().with_context(|| program.clone())?;
                let pipe = child.stdout.take().context("it has no output")?;
                let pumped = self.pump(pipe, timeline, feed);
                let _ = child.kill();
                child.wait()?;
                pumped?;
                if !feed.stopped() {
                    bail!("{program} ended");
                }
            }
            (None, _) => {}
        }
        Ok(())
    }

    /// Until the input ends or the feed is stopped.
    fn pump(
        &self,
        mut input: impl Read,
        timeline: &mut Timeline,
        feed: &mut Feed,
    ) -> anyhow::Result<()> {
        let frame_bytes = self.format.word(self.channels.len()).at;
        let block_bytes = timeline.block_rows() * frame_bytes;
        let stall = STALL + Duration::from_secs_f64(timeline.block_rows() as f64 / self.rate);
        let mut block = Vec::with_capacity(block_bytes);
        while !feed.stopped() {
            let asked = Instant::now();
            block.clear();
            (&mut input)
                .take(block_bytes as u64)
                .read_to_end(&mut block)?;
            if block.len() < frame_bytes {
                break;
            }
            if asked.elapsed() > stall {
                timeline.lose(feed, "the samples paused for over a second");
            }
            let column = |channel| {
                let (word, frames) = (self.format.word(channel), block.chunks_exact(frame_bytes));
                frames.map(|frame| self.scale * word.value(frame)).collect()
            };
            timeline.send(feed, (0..self.channels.len()).map(column).collect());
        }
        Ok(())
    }
}

impl Device for Settings {
    fn run(self: Box<Self>, mut feed: Feed) -> anyhow::Result<()> {
        let mut timeline = Timeline::new(self.channels.clone(), self.rate)?;
        feed.persist(|feed| self.session(&mut timeline, feed));
        Ok(())
    }
}
