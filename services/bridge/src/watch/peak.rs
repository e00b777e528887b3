//! The highest recent value, in constant space.

use serde::{Deserialize, Serialize};
use takt_wire::time;

const SPAN_NS: i64 = 30 * time::SECOND;

/// A value counts for one span at least and for two at most.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Peak([Option<(i64, f64)>; 2]);

impl Peak {
    pub fn add(&mut self, value: f64, now_ns: i64) {
        let span = now_ns / SPAN_NS;
        match &mut self.0[span.rem_euclid(2) as usize] {
            Some((held, highest)) if *held == span => *highest = highest.max(value),
            slot => *slot = Some((span, value)),
        }
    }

    pub fn get(&self, now_ns: i64) -> Option<f64> {
        let recent = |(span, value): (i64, f64)| (now_ns / SPAN_NS - span <= 1).then_some(value);
        self.0
            .into_iter()
            .flatten()
            .filter_map(recent)
            .reduce(f64::max)
    }
}
