//! Cpk of a controlled quantity, from its measurements and never from predictions.
//!
//! It uses their plain standard deviation. That from moving ranges would flatter a process that
//! wanders slowly, which is the kind that a controller is bought for.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

const FEWEST: usize = 30;
const MOST: usize = 125;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Capability {
    pub target: Option<f64>,
    pub tolerance: Option<f64>,
    /// The measurements less the target, oldest first.
    errors: VecDeque<f64>,
}

impl Capability {
    /// Another target is another product, so its figures start anew.
    pub fn aim(&mut self, target: Option<f64>, tolerance: Option<f64>) {
        if target != self.target {
            self.errors.clear();
        }
        (self.target, self.tolerance) = (target, tolerance);
    }

    pub fn add(&mut self, measured: f64) {
        self.errors
            .extend(self.target.map(|target| measured - target));
        if self.errors.len() > MOST {
            self.errors.pop_front();
        }
    }

    pub fn cpk(&self) -> Option<f64> {
        let tolerance = self.tolerance.filter(|_| self.errors.len() >= FEWEST)?;
        let count = self.errors.len() as f64;
        let mean = self.errors.iter().sum::<f64>() / count;
        let squares: f64 = self.errors.iter().map(|error| (error - mean).powi(2)).sum();
        let deviation = (squares / (count - 1.0)).sqrt();
        // A gauge that is stuck says nothing about the process.
        (deviation > 1e-9 * tolerance).then(|| (tolerance - mean.abs()) / (3.0 * deviation))
    }
}
