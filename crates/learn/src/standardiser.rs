//! Brings each feature to a mean of 0 and a standard deviation of 1.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standardiser {
    pub means: Vec<f64>,
    /// Above 0: a feature that never varied has 1.
    pub deviations: Vec<f64>,
}

impl Standardiser {
    /// The rows are all of one length. Values that are not finite are passed over.
    pub fn fit(rows: &[impl AsRef<[f64]>]) -> Self {
        let width = rows.first().map_or(0, |row| row.as_ref().len());
        // Welford's update, which loses nothing to a large offset.
        let mut moments = vec![(0.0, 0.0, 0.0); width];
        for row in rows {
            for ((count, mean, squares), value) in moments.iter_mut().zip(row.as_ref()) {
                if value.is_finite() {
                    let step = value - *mean;
                    *count += 1.0;
                    *mean += step / *count;
                    *squares += step * (value - *mean);
                }
            }
        }
        let finish = |(count, mean, squares): (f64, f64, f64)| {
            let deviation = (squares / count).sqrt();
            (
                mean,
                if deviation > 1e-12 * mean.abs() {
                    deviation
                } else {
                    1.0
                },
            )
        };
        let (means, deviations) = moments.into_iter().map(finish).unzip();
        Self { means, deviations }
    }

    pub fn apply(&self, row: &[f64]) -> Vec<f64> {
        let scales = self.means.iter().zip(&self.deviations);
        let scale = |(value, (mean, deviation))| (value - mean) / deviation;
        row.iter().zip(scales).map(scale).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_constants_and_bad_values_do_no_harm() {
        let rows = [[1e9 + 1.0, 0.1, f64::NAN], [1e9 + 5.0, 0.1, 2.0]];
        assert_eq!(
            Standardiser::fit(&rows).apply(&[1e9 + 7.0, 0.1, 2.0]),
            [2.0, 0.0, 0.0]
        );
    }
}
