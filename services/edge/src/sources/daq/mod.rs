//! Signals that a converter samples by its own clock.
//!
//! A sample's time comes from its index and the rate, never from when it was read. Lost samples end
//! a run: a gap is sent, and the next run takes its start from the wall clock.

pub(super) mod daqmx;
pub(super) mod iio;
pub(super) mod pcm;
mod word;

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use takt_wire::{Column, Reading, Samples, time};

use crate::Feed;

const RATES_HZ: RangeInclusive<f64> = 1.0..=2e6;
const MAX_CHANNELS: usize = 256;
/// Samples wait this long to share a batch.
const BLOCK_S: f64 = 0.025;
/// So many doubles, with the times among them, fit one message.
const MAX_BLOCK_VALUES: usize = 30_000;

/// Places blocks of samples in time, and sends them.
struct Timeline {
    tags: Vec<String>,
    rate_hz: f64,
    /// The time of the run's first sample, and how many have followed.
    run: Option<(i64, u64)>,
    last_ns: i64,
    /// When the last block's newest sample was measured, and when that block had been sent.
    taken: Instant,
    sent: Instant,
}

impl Timeline {
    fn new(tags: Vec<String>, rate_hz: f64) -> anyhow::Result<Self> {
        anyhow::ensure!(
            RATES_HZ.contains(&rate_hz),
            "the device says that it samples at {rate_hz} Hz"
        );
        Ok(Self {
            tags,
            rate_hz,
            run: None,
            last_ns: 0,
            taken: Instant::now(),
            sent: Instant::now(),
        })
    }

    fn block_rows(&self) -> usize {
        let most = MAX_BLOCK_VALUES / (self.tags.len() + 1);
        ((BLOCK_S * self.rate_hz).ceil() as usize).clamp(1, most.max(1))
    }

    fn lose(&mut self, feed: &mut Feed, why: &str) {
        if self.run.take().is_some() {
            tracing::warn!("{}: {why}", feed.source());
            feed.send(crate::feed::gap(why), Instant::now());
        }
    }

    /// `columns` has the values of each tag.
    fn send(&mut self, feed: &mut Feed, columns: Vec<Vec<f64>>) {
        let (reading, taken) = self.place(columns, Instant::now(), takt_telemetry::clock());
        feed.send(reading, taken);
        self.sent = Instant::now();
    }

    fn place(&mut self, columns: Vec<Vec<f64>>, now: Instant, now_ns: i64) -> (Reading, Instant) {
        let rows = columns.first().map_or(0, Vec::len) as u64;
        let span_s = rows as f64 / self.rate_hz;
        let span = Duration::from_secs_f64(span_s);
        // A block that did not have to be waited for had been lying in a buffer.
        self.taken = match self.run.is_none() || now - self.sent > span / 4 {
            true => now,
            false => now.min(self.taken + span),
        };
        let start_ns = (now_ns - time::from_seconds(span_s)).max(self.last_ns + 1);
        let (start_ns, before) = self.run.unwrap_or((start_ns, 0));
        self.run = Some((start_ns, before + rows));
        let period_ns = time::SECOND as f64 / self.rate_hz;
        let at = |index: u64| start_ns + (index as f64 * period_ns) as i64;
        let named = self.tags.iter().zip(columns);
        let samples = Samples {
            time_ns: (before..before + rows).map(at).collect(),
            columns: named
                .map(|(tag, values)| Column::of_numbers(tag, values))
                .collect(),
        };
        self.last_ns = *samples.time_ns.last().unwrap_or(&self.last_ns);
        (samples.into(), self.taken)
    }
}

fn check_count(channels: usize) -> Result<(), String> {
    match channels {
        1..=MAX_CHANNELS => Ok(()),
        _ => Err(format!("must have 1 to {MAX_CHANNELS} entries")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW_NS: i64 = 1_800_000_000 * time::SECOND;

    #[test]
    fn times_follow_the_index_and_a_backlog_keeps_its_age() {
        let mut timeline = Timeline::new(vec!["x".into()], 51_200.0).unwrap();
        let started = timeline.sent;
        let mut block = |sent_ms: u64, now_ms: u64| {
            let [sent, now] = [sent_ms, now_ms].map(|ms| started + Duration::from_millis(ms));
            timeline.sent = sent;
            let now_ns = NOW_NS + now_ms as i64 * time::MILLISECOND;
            let (reading, taken) = timeline.place(vec![vec![0.0; 5120]], now, now_ns);
            (
                reading.samples[0].time_ns[0] - NOW_NS,
                (now - taken).as_millis(),
            )
        };
        assert_eq!(block(0, 100), (0, 0));
        assert_eq!(block(100, 207), (100_000_000, 0));
        assert_eq!(block(3000, 3001), (200_000_000, 2694));
    }
}
