//! Contrastive divergence, in one step, for a machine with noisy rectified hidden units.
//!
//! The first machine's visible units are Gaussian with unit variance. Those of the others are
//! rectified, as are the hidden units that they stand for.

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::{Batch, Feed, Layer, biased, rectify, through};

/// No step is longer than this share of the weights. Unbounded units would otherwise diverge at
/// rates such as 0.1, the sooner the wider the layer.
const LONGEST_STEP: f32 = 0.1;

pub(super) struct Machine {
    pub layer: Layer,
    visible_biases: DVector<f32>,
    gaussian: bool,
    gradient: DMatrix<f32>,
}

impl Machine {
    pub fn new(inputs: usize, units: usize, gaussian: bool, random: &mut ChaCha8Rng) -> Self {
        Self {
            layer: Layer::random(inputs, units, 1.0, random),
            visible_biases: DVector::zeros(inputs),
            gaussian,
            gradient: DMatrix::zeros(units, inputs),
        }
    }

    /// The mean of the visible units, given the hidden ones.
    pub fn reconstruct(&self, hidden: &Batch) -> Batch {
        let mut visible = biased(self.layer.backward(hidden), &self.visible_biases);
        if !self.gaussian {
            rectify(&mut visible);
        }
        visible
    }

    /// `fading` falls from 1 to 0 over the training, so that the weights settle.
    pub fn step(&mut self, seen: &Batch, rate: f32, fading: f32, random: &mut ChaCha8Rng) {
        let mut hidden = self.layer.linear(seen);
        let sampled = hidden.map(|drive| {
            let deviation = (1.0 + (-drive).exp()).sqrt().recip();
            (drive + deviation * random.sample::<f32, _>(StandardNormal)).max(0.0)
        });
        rectify(&mut hidden);
        let dreamt = self.reconstruct(&sampled);
        let dreamt_hidden = self.layer.rectified(&dreamt);

        let share = (seen.ncols() as f32).recip();
        self.gradient.gemm(share, &hidden, &seen.transpose(), 0.0);
        self.gradient
            .gemm(-share, &dreamt_hidden, &dreamt.transpose(), 1.0);
        let longest = LONGEST_STEP * self.layer.weights.norm() / self.gradient.norm();
        let rate = fading * rate.min(longest);
        let slopes = self.gradient.as_slice();
        for (weight, slope) in self.layer.weights.as_mut_slice().iter_mut().zip(slopes) {
            *weight += rate * slope;
        }
        self.layer.biases += rate * (hidden - dreamt_hidden).column_mean();
        self.visible_biases += rate * (seen - dreamt).column_mean();
    }
}

/// Trains the layer that goes on top of `below`.
pub(super) fn layer(below: &[Layer], inputs: usize, units: usize, feed: &mut Feed<'_>) -> Layer {
    let mut machine = Machine::new(inputs, units, below.is_empty(), &mut feed.random);
    let (batches, rate) = (feed.recipe.pretrain_batches, feed.recipe.pretrain_rate);
    for done in 0..batches {
        let seen = through(below, feed.next().0);
        let fading = 1.0 - done as f32 / batches as f32;
        machine.step(&seen, rate, fading, &mut feed.random);
    }
    // The next machine, and fine-tuning, expect inputs of about unit size.
    let mut layer = machine.layer;
    let units = layer.rectified(&through(below, feed.batch().0));
    let size = units.norm() / (units.len() as f32).sqrt();
    if size > 0.0 {
        layer.weights /= size;
        layer.biases /= size;
    }
    layer
}
