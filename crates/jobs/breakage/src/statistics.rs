//! Means, medians and moving extremes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub fn extremes(values: &[f32]) -> (f32, f32) {
    let widen = |(low, high): (f32, f32), value: &f32| (low.min(*value), high.max(*value));
    values.iter().fold((f32::MAX, f32::MIN), widen)
}

pub fn mean(values: &[f32]) -> f32 {
    (values.iter().map(|value| f64::from(*value)).sum::<f64>() / values.len().max(1) as f64) as f32
}

/// The value that has `share` of the others below it, or 0 if there are none.
pub fn quantile(values: impl IntoIterator<Item = f32>, share: f32) -> f32 {
    let mut values: Vec<f32> = values.into_iter().collect();
    match values.len() {
        0 => 0.0,
        count => {
            let rank = ((count as f32 * share) as usize).min(count - 1);
            *values.select_nth_unstable_by(rank, f32::total_cmp).1
        }
    }
}

pub fn median(values: impl IntoIterator<Item = f32>) -> f32 {
    quantile(values, 0.5)
}

/// The root of the mean square.
pub fn rms(values: impl IntoIterator<Item = f32>) -> f32 {
    let add = |(sum, count): (f32, f32), value: f32| (sum + value * value, count + 1.0);
    let (sum, count) = values.into_iter().fold((0.0, 0.0), add);
    (sum / count.max(1.0)).sqrt()
}

/// What `of` makes of each value and `reach` neighbours on either side.
pub fn moving(values: &[f32], reach: usize, of: impl Fn(&[f32]) -> f32) -> Vec<f32> {
    let at = |at: usize| of(&values[at.saturating_sub(reach)..values.len().min(at + reach + 1)]);
    (0..values.len()).map(at).collect()
}

pub fn smoothed(values: &[f32], reach: usize) -> Vec<f32> {
    moving(values, reach, mean)
}

/// The means of each `frame` samples.
pub fn frames(series: &[f32], frame: usize) -> Vec<f32> {
    series.chunks(frame.max(1)).map(mean).collect()
}

/// The longest ranges in which all flags are alike, each with its flag.
pub fn runs(flags: &[bool]) -> impl Iterator<Item = (Range<usize>, bool)> {
    let mut start = 0;
    flags.chunk_by(|a, b| a == b).map(move |run| {
        start += run.len();
        (start - run.len()..start, run[0])
    })
}

/// Makes one row of every so many.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Mean {
    pub row: Vec<f32>,
    count: usize,
}

impl Mean {
    pub fn take(&mut self, row: &[f32], rows: usize) -> Option<&[f32]> {
        if self.count == 0 {
            row.clone_into(&mut self.row);
        } else {
            for (mean, value) in self.row.iter_mut().zip(row) {
                *mean += (value - *mean) / (self.count + 1) as f32;
            }
        }
        self.count += 1;
        if self.count < rows {
            return None;
        }
        self.count = 0;
        Some(&self.row)
    }
}
