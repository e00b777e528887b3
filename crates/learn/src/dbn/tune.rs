//! Fine-tuning: back-propagation of the cross-entropy, with dropout and Adam.
//!
//! The gradients are written out here, so that a step passes over the millions of weights once and
//! allocates none of their size.

use nalgebra::DMatrix;
use rand::RngExt;

use super::{Batch, Dbn, Feed, Labelled, Layer, Loss};
use crate::adam::{Moments, Stride};
use crate::classes::{cross_entropy, softmax};

const CURVE_POINTS: usize = 12;

struct Learner {
    gradient: DMatrix<f32>,
    weights: Moments,
    biases: Moments,
}

impl Learner {
    fn new(layer: &Layer) -> Self {
        Self {
            gradient: layer.weights.clone(),
            weights: Moments::new(layer.weights.len()),
            biases: Moments::new(layer.biases.len()),
        }
    }

    fn step(&mut self, layer: &mut Layer, input: &Batch, error: &Batch, stride: Stride) {
        self.gradient.gemm(1.0, error, &input.transpose(), 0.0);
        self.weights.step(
            layer.weights.as_mut_slice(),
            self.gradient.as_slice(),
            stride,
        );
        let slopes = error.column_sum();
        self.biases
            .step(layer.biases.as_mut_slice(), slopes.as_slice(), stride);
    }
}

/// Turns logits into the slope of the batch's mean cross-entropy, and gives that mean.
fn differentiate(logits: &mut Batch, classes: &[usize]) -> f64 {
    let (mut loss, count) = (0.0, classes.len() as f64);
    for (mut example, &class) in logits.column_iter_mut().zip(classes) {
        let logits: Vec<f64> = example.iter().map(|&logit| logit.into()).collect();
        loss += cross_entropy(&logits, class, 1.0) / count;
        for (at, probability) in softmax(&logits, 1.0).into_iter().enumerate() {
            let slope = probability - f64::from(at == class);
            // Rounding keeps the slopes of a sure class from turning subnormal.
            example[at] = ((slope * 1e6).round() / 1e6 / count) as f32;
        }
    }
    loss
}

pub(super) fn run(network: &mut Dbn, feed: &mut Feed<'_>, held_out: &Labelled) {
    let recipe = feed.recipe;
    let layers = network.hidden.iter().chain([&network.top]);
    let mut learners: Vec<_> = layers.map(Learner::new).collect();
    let boost = (1.0 - recipe.dropout).recip();
    let mut losses = Vec::new();
    for batches in 1..=recipe.tune_batches {
        let (batch, classes) = feed.next();
        let mut inputs = vec![batch];
        for (depth, layer) in network.hidden.iter().enumerate() {
            let mut units = layer.rectified(&inputs[depth]);
            let mut kept = || f32::from(feed.random.random::<f32>() >= recipe.dropout);
            units.apply(|unit| *unit *= boost * kept());
            inputs.push(units);
        }
        let mut error = network.top.linear(&inputs[network.hidden.len()]);
        losses.push(differentiate(&mut error, &classes));

        let stride = Stride::new(batches as i32, recipe.tune_rate, 0.0);
        for (depth, (learner, input)) in learners.iter_mut().zip(&inputs).enumerate().rev() {
            let layer = network.hidden.get_mut(depth).unwrap_or(&mut network.top);
            let gate = |error: f32, unit: f32| if unit > 0.0 { boost * error } else { 0.0 };
            let below = (depth > 0).then(|| layer.backward(&error).zip_map(input, gate));
            learner.step(layer, input, &error, stride);
            error = below.unwrap_or(error);
        }

        if losses.len() * CURVE_POINTS >= recipe.tune_batches || batches == recipe.tune_batches {
            let logits = network.logits(&held_out.inputs);
            let each = logits.iter().zip(&held_out.classes);
            let total: f64 = each.map(|(l, &class)| cross_entropy(l, class, 1.0)).sum();
            network.losses.push(Loss {
                batches,
                training: losses.iter().sum::<f64>() / losses.len() as f64,
                held_out: (!logits.is_empty()).then(|| total / logits.len() as f64),
            });
            losses.clear();
        }
    }
}
