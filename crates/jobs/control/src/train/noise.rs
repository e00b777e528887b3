//! What no input explains: a drift that forgets slowly, seen through white noise.
//!
//! Plant data wander, so a plain regression finds causes everywhere. Fits are therefore made on what
//! a Kalman filter for this noise could not foresee. That also serves readings at uneven times.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Noise {
    /// The drift's time constant, in periods.
    pub memory: f64,
    /// The variance that the drift gains in a period, in units of the white noise's.
    pub restlessness: f64,
}

struct Stage {
    keep: f64,
    gain: f64,
    scale: f64,
}

/// The filter, for one set of reading times.
pub(super) struct Whitener {
    stages: Vec<Stage>,
    /// The sum of the logarithms of the surprises' variances.
    pub log_variance: f64,
}

impl Whitener {
    /// `intervals` has the periods before each reading: infinite where there is a break.
    pub fn new(noise: Noise, intervals: &[f64]) -> Self {
        let steady = noise.restlessness * noise.memory / 2.0;
        let (mut variance, mut log_variance) = (0.0, 0.0);
        let (mut interval_before, mut keep) = (0.0, 1.0);
        let stage = |&interval: &f64| {
            if interval != interval_before {
                (interval_before, keep) = (interval, (-interval / noise.memory).exp());
            }
            let spread: f64 = 1.0 + steady + keep * keep * (variance - steady);
            variance = 1.0 - spread.recip();
            log_variance += spread.ln();
            Stage {
                keep,
                gain: variance,
                scale: spread.sqrt().recip(),
            }
        };
        let stages = intervals.iter().map(stage).collect();
        Self {
            stages,
            log_variance,
        }
    }

    /// The surprise in each value, scaled to one variance.
    pub fn whiten(&self, values: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut drift = 0.0;
        let surprise = |(stage, value): (&Stage, f64)| {
            let error = value - stage.keep * drift;
            drift = stage.keep * (1.0 - stage.gain) * drift + stage.gain * value;
            error * stage.scale
        };
        self.stages.iter().zip(values).map(surprise).collect()
    }

    /// The transpose of [`Self::whiten`]. With it, one pass serves every dead time.
    pub fn transposed(&self, whitened: &[f64]) -> Vec<f64> {
        let mut later = 0.0;
        let mut values = whitened.to_vec();
        for (stage, value) in self.stages.iter().zip(&mut values).rev() {
            *value = *value * stage.scale + later * stage.gain;
            later = stage.keep * (later - *value);
        }
        values
    }
}

/// The time constant of the running average that best foretells a series `ahead` periods on, and
/// the root mean square of that average's error on the very next value.
pub(super) fn best_average(at: &[usize], values: &[f64], ahead: usize) -> (f64, f64) {
    let errors = |memory: f64, ahead: usize| {
        let (mut average, mut known, mut squares) = (values[0], 1, 0.0);
        for (now, value) in at.iter().zip(values) {
            while known < at.len() && at[known] + ahead <= *now {
                let elapsed = (at[known] - at[known - 1]) as f64;
                let share = (elapsed / (elapsed + memory)).max(1.0 / (known + 1) as f64);
                average += share * (values[known] - average);
                known += 1;
            }
            squares += (value - average).powi(2);
        }
        (squares / at.len() as f64).sqrt()
    };
    let memories = (0..12).map(|doublings| f64::from(1 << doublings) - 1.0);
    let tried = memories.map(|memory| (memory, errors(memory, ahead)));
    let (memory, _) = tried.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
    (memory, errors(memory, 1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dot;

    #[test]
    fn the_transpose_is_that_of_the_whitening() {
        let noise = Noise {
            memory: 7.0,
            restlessness: 0.3,
        };
        let whitener = Whitener::new(noise, &[f64::INFINITY, 1.0, 5.0, f64::INFINITY, 2.0]);
        let (left, right) = ([1.0, -2.0, 0.5, 3.0, 4.0], [0.3, 0.1, -5.0, 2.0, 1.0]);
        let forward = dot(&whitener.whiten(left.into_iter()), &right);
        assert!((forward - dot(&left, &whitener.transposed(&right))).abs() < 1e-12);
    }
}
