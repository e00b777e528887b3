//! One input's way to the target, kept so that what is still under way can be foretold.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::model::{Lags, Response, memory};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Lag {
    /// The lags, and what the input is expected to be from here on.
    now: Option<(Lags, f64)>,
    /// The lagged input within the dead time, oldest first. The oldest acts now.
    under_way: VecDeque<f64>,
}

impl Lag {
    /// Takes the input less its mean, and gives its effect now. It starts at rest.
    pub fn push(&mut self, response: &Response, input: f64) -> f64 {
        let (lags, expected) = self
            .now
            .get_or_insert_with(|| (response.at_rest(input), input));
        *expected = input + memory(response.smoothing) * (*expected - input);
        self.under_way.pop_front();
        self.under_way
            .resize(response.dead_time + 1, lags.push(input));
        response.gain * self.under_way[0]
    }

    /// Adds its effect in the periods from `first` ahead on.
    pub fn foretell(&self, response: &Response, first: usize, forecast: &mut [f64]) {
        let Some((mut lags, expected)) = self.now else {
            return;
        };
        let to_come = std::iter::repeat_with(|| lags.push(expected));
        let lagged = self.under_way.iter().copied().chain(to_come).skip(first);
        for (value, lagged) in forecast.iter_mut().zip(lagged) {
            *value += response.gain * lagged;
        }
    }
}
