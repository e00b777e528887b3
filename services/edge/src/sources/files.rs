//! Recordings, played as if they were being measured.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;
use takt_formats::{DateOrder, Recording, TimeUnit, Timing};
use takt_settings::Document;
use takt_wire::{Reading, Samples, time};

use crate::{Device, Feed};

/// Rows that fall due within this time share a batch.
const GATHER: Duration = Duration::from_millis(2);
const MAX_WAIT_S: f64 = 0.2;
const MAX_ROWS: usize = 4096;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    /// The recordings, in order. Their times are moved to when they are played.
    paths: Vec<PathBuf>,
    /// 1 is real time, and `inf` is as fast as the spool takes them.
    #[serde(default = "real_time")]
    speed: f64,
    /// Rows a second, for recordings without a time column.
    rate: Option<f64>,
    /// The time column, if it is not named `time`.
    time_column: Option<String>,
    /// The unit of a numeric time column.
    time_unit: Option<TimeUnit>,
    /// Whether the day or the month comes first in dates such as 01/02/2027.
    date_order: Option<DateOrder>,
}

fn real_time() -> f64 {
    1.0
}

impl Settings {
    pub fn open(mut self, document: &mut Document<'_>, path: &[&str]) -> Box<dyn Device> {
        if self.speed.is_nan() || self.speed <= 0.0 {
            document.mistake(
                &[path, &["speed"]].concat(),
                "must be above 0; `inf` is as fast as possible",
            );
        }
        for file in &mut self.paths {
            *file = document.resolve(&file);
            let found = file
                .metadata()
                .map_err(|error| format!("{}: {error}", file.display()));
            document.check(&[path, &["paths"]].concat(), found);
        }
        Box::new(self)
    }

    fn play(&self, name: &str, samples: &Samples, feed: &mut Feed) {
        let (times, started) = (&samples.time_ns, Instant::now());
        let due_s = |time_ns: i64| time::to_seconds(time_ns - times[0]) / self.speed;
        let mut next = 0;
        while next < times.len() && !feed.stopped() {
            let now = Instant::now();
            let played_s = (now - started).as_secs_f64();
            let due = times[next..]
                .iter()
                .take(MAX_ROWS)
                .take_while(|ns| due_s(**ns) <= played_s);
            let end = next + due.count();
            let mut reading = Reading::default();
            if end > next {
                reading = samples.slice(next..end).into();
                reading.begins = if next == 0 { name } else { "" }.into();
                reading.ends = end == times.len();
            }
            feed.send(reading, now);
            if let Some(time_ns) = times.get(end).filter(|_| end - next < MAX_ROWS) {
                let wait_s = (due_s(*time_ns) - played_s).clamp(0.0, MAX_WAIT_S);
                feed.wait(Duration::from_secs_f64(wait_s).max(GATHER));
            }
            next = end;
        }
    }
}

impl Device for Settings {
    fn run(self: Box<Self>, mut feed: Feed) -> anyhow::Result<()> {
        let timing = Timing {
            rate: self.rate,
            time_column: self.time_column.clone(),
            time_unit: self.time_unit,
            date_order: self.date_order,
        };
        let mut last_ns = 0;
        for file in self.paths.iter() {
            let mut samples = Recording::read(file, &timing)?.samples;
            // Played fast, recordings run ahead of the clock, and still must not overlap.
            let start_ns = takt_telemetry::clock().max(last_ns + time::SECOND);
            let shift_ns = start_ns - samples.time_ns.first().unwrap_or(&start_ns);
            samples
                .time_ns
                .iter_mut()
                .for_each(|time_ns| *time_ns += shift_ns);
            last_ns = *samples.time_ns.last().unwrap_or(&last_ns);
            self.play(
                &file.file_name().unwrap_or_default().to_string_lossy(),
                &samples,
                &mut feed,
            );
            if feed.stopped() {
                break;
            }
        }
        Ok(())
    }
}
