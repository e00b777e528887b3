//! One run of an operation, recorded within a bounded size.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::statistics::{Mean, frames};

/// An operation with more blocks than this is not checked for edits.
pub const MAX_BLOCKS: usize = 512;
const INTERVALS: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Example {
    /// For each signal, all of one length. A sample is the mean of `stride` rows.
    pub series: Vec<Vec<f32>>,
    pub stride: usize,
    /// The time between rows.
    pub period_ns: i64,
    /// The rows for which the control repeats each value.
    pub grain: usize,
    /// For each sample, whether the spindle's speed was changing. Empty if that is not known.
    pub ramping: Vec<bool>,
    /// For the hash of each block, the rows in which it was executed.
    pub blocks: BTreeMap<u32, u32>,
}

impl Example {
    pub fn samples(&self) -> usize {
        self.series.first().map_or(0, Vec::len)
    }

    /// Calls `take` with each sample and whether it was ramping, until it says to stop.
    pub fn rows(&self, mut take: impl FnMut(&[f32], bool) -> bool) {
        let mut row = Vec::new();
        for at in 0..self.samples() {
            row.clear();
            row.extend(self.series.iter().map(|series| series[at]));
            if !take(&row, self.ramping.get(at) == Some(&true)) {
                return;
            }
        }
    }

    /// Makes one sample of every `by`.
    pub fn coarsen(&mut self, by: usize) {
        for series in &mut self.series {
            *series = frames(series, by);
        }
        self.ramping = (self.ramping.chunks(by).map(|some| some.contains(&true))).collect();
        self.stride *= by;
    }
}

/// Makes an example of rows as they come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recorder {
    pub example: Example,
    most_samples: usize,
    open: Mean,
    ramping: bool,
}

impl Recorder {
    pub fn new(signals: usize, most_samples: usize) -> Self {
        Self {
            example: Example {
                series: vec![Vec::new(); signals],
                stride: 1,
                ..Example::default()
            },
            most_samples: most_samples.max(2) & !1,
            open: Mean::default(),
            ramping: false,
        }
    }

    pub fn take(&mut self, row: &[f32], ramping: Option<bool>, block: Option<u32>) {
        let example = &mut self.example;
        if let Some(block) = block.filter(|_| example.blocks.len() <= MAX_BLOCKS) {
            *example.blocks.entry(block).or_default() += 1;
        }
        self.ramping |= ramping == Some(true);
        let Some(sample) = self.open.take(row, example.stride) else {
            return;
        };
        if ramping.is_some() {
            example.ramping.resize(example.samples(), false);
            example.ramping.push(std::mem::take(&mut self.ramping));
        }
        for (series, value) in example.series.iter_mut().zip(sample) {
            series.push(*value);
        }
        if example.samples() == self.most_samples {
            example.coarsen(2);
            self.open = Mean::default();
        }
    }
}

/// Notices a control that renews its values more slowly than rows come.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grain {
    last: Vec<f32>,
    unchanged: u32,
    /// The latest intervals between changes, in rows.
    intervals: Vec<u32>,
    next: usize,
}

impl Grain {
    pub fn take(&mut self, row: &[f32]) {
        self.unchanged = self.unchanged.saturating_add(1);
        if self.last == row {
            return;
        }
        match self.intervals.get_mut(self.next) {
            Some(interval) => *interval = self.unchanged,
            None => self.intervals.push(self.unchanged),
        }
        (self.next, self.unchanged) = ((self.next + 1) % INTERVALS, 0);
        row.clone_into(&mut self.last);
    }

    /// The rows for which a value is repeated. A few shorter intervals are those cut by a stop.
    pub fn rows(&self) -> usize {
        let mut intervals = self.intervals.clone();
        intervals.sort_unstable();
        match intervals.len() {
            ..8 => 1,
            count => intervals[1 + count / 8] as usize,
        }
    }
}
