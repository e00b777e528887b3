//! One tag on its way from samples to one value a period.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// At this many, every second waiting sample gives way.
const MAX_WAITING: usize = 1024;
/// Fewer samples than this show no outlier.
const MIN_FOR_OUTLIERS: usize = 5;
/// Four standard deviations, in median absolute deviations.
const OUTLIER_DEVIATIONS: f64 = 4.0 * 1.4826;

/// A tag's value in one period, with its quality.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Cell {
    Good(f64),
    Bad,
    Stale,
    /// Nothing is known of the batch or tray that is in the machine.
    Unlisted,
    #[default]
    Missing,
}

impl Cell {
    pub fn of(value: f64) -> Self {
        if value.is_finite() {
            Self::Good(value)
        } else {
            Self::Bad
        }
    }

    pub fn value(self) -> Option<f64> {
        match self {
            Self::Good(value) => Some(value),
            _ => None,
        }
    }

    /// The value, or what is wrong with the tag.
    pub fn check(self, tag: &str) -> Result<f64, String> {
        match self {
            Self::Good(value) => Ok(value),
            Self::Bad => Err(format!("{tag} has a bad value")),
            Self::Stale => Err(format!("{tag} is stale")),
            Self::Unlisted => Err(format!("{tag} was not reported for the lot in the machine")),
            Self::Missing => Err(format!("{tag} has not been reported")),
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Track {
    /// Samples that no period has taken yet.
    waiting: VecDeque<(i64, f64)>,
    pub newest: Option<(i64, f64)>,
    /// The last two intervals between samples.
    spacings_ns: Option<[i64; 2]>,
    /// The interval at which it last repeated a value. A tag reported on change never does.
    heartbeat_ns: Option<i64>,
    /// The hash of its source, and when the bridge last heard from that.
    pub source: u64,
    pub heard_ns: i64,
    /// It last came well behind the other tags, so waiting for it would hold them all up.
    pub tardy: bool,
    held: Cell,
}

impl Track {
    /// Notes that the tag spoke. False if the sample is older than the one before.
    pub fn note(&mut self, time_ns: i64, value: f64) -> bool {
        if let Some((before_ns, before)) = self.newest {
            let spacing_ns = time_ns - before_ns;
            if spacing_ns < 0 {
                return false;
            }
            let [last_ns, _] = self.spacings_ns.unwrap_or([spacing_ns; 2]);
            self.spacings_ns = Some([spacing_ns, last_ns]);
            if value == before {
                self.heartbeat_ns = Some(spacing_ns);
            }
        }
        self.newest = Some((time_ns, value));
        true
    }

    /// After its clock was set back, only its value still holds.
    pub fn forget_time(&mut self) {
        self.waiting.clear();
        (self.newest, self.spacings_ns) = (None, None);
    }

    pub fn push(&mut self, time_ns: i64, value: f64) {
        if self.waiting.len() == MAX_WAITING {
            self.waiting = self.waiting.iter().copied().step_by(2).collect();
        }
        self.waiting.push_back((time_ns, value));
    }

    /// Whether the tag's rhythm promises another sample between `after_ns` and `until_ns`.
    pub fn is_due(&self, after_ns: i64, until_ns: i64, period_ns: i64) -> bool {
        let Some((newest_ns, _)) = self.newest.filter(|_| !self.tardy) else {
            return false;
        };
        let [last_ns, before_ns] = self.spacings_ns.unwrap_or([period_ns; 2]);
        if 2 * last_ns < period_ns {
            // A fast tag that has come to the last tenth of the period has said enough.
            let nearly_ns = until_ns - period_ns / 4 - period_ns / 10;
            return (after_ns - period_ns..nearly_ns - last_ns).contains(&newest_ns);
        }
        let steady = (last_ns - before_ns).abs() <= last_ns / 2;
        steady && newest_ns <= after_ns && (after_ns..=until_ns).contains(&(newest_ns + last_ns))
    }

    /// The samples up to `until_ns`.
    pub fn take(&mut self, until_ns: i64) -> impl Iterator<Item = f64> {
        let taken = self
            .waiting
            .partition_point(|(time_ns, _)| *time_ns <= until_ns);
        self.waiting.drain(..taken).map(|(_, value)| value)
    }

    /// The mean of the period's samples. Without any, the value before holds.
    pub fn mean(&mut self, until_ns: i64, scratch: &mut Vec<f64>) -> Cell {
        if let Some(cell) = robust_mean(self.take(until_ns), scratch) {
            self.held = cell;
        }
        self.held
    }

    /// The period's last good sample. Without any sample, the value before holds.
    pub fn last(&mut self, until_ns: i64) -> Cell {
        let later = |before: f64, value: f64| if value.is_nan() { before } else { value };
        if let Some(value) = self.take(until_ns).reduce(later) {
            self.held = Cell::of(value);
        }
        self.held
    }

    /// Whether a tag that is known to report regularly has stopped doing so.
    pub fn is_overdue(&self, time_ns: i64, period_ns: i64, stale_after: Option<u32>) -> bool {
        let trained_ns = stale_after.map(|periods| period_ns.saturating_mul(periods.into()));
        let beats_ns = self.heartbeat_ns.map(|beat_ns| beat_ns.saturating_mul(3));
        let (Some(limit_ns), Some((newest_ns, _))) = (trained_ns.max(beats_ns), self.newest) else {
            return false;
        };
        time_ns - newest_ns > limit_ns.max(5 * period_ns)
    }
}

/// The mean of the good samples, less their outliers. `None` if there is no sample at all.
pub(super) fn robust_mean(samples: impl Iterator<Item = f64>, good: &mut Vec<f64>) -> Option<Cell> {
    good.clear();
    good.extend(samples);
    good.first()?;
    good.retain(|value| value.is_finite());
    if good.len() >= MIN_FOR_OUTLIERS {
        let middle = good.len() / 2;
        let median = *good.select_nth_unstable_by(middle, f64::total_cmp).1;
        let off = |value: &f64| (value - median).abs();
        let nearer = |a: &f64, b: &f64| off(a).total_cmp(&off(b));
        let deviation = off(good.select_nth_unstable_by(middle, nearer).1);
        // A coarse signal has no deviation to judge by.
        good.retain(|value| deviation == 0.0 || off(value) <= OUTLIER_DEVIATIONS * deviation);
    }
    Some(Cell::of(good.iter().sum::<f64>() / good.len() as f64))
}
