//! Fine-tuning: back-propagation of the cross-entropy, with dropout and Adam.
//!
//! The gradients are written out here, so that a step passes over the millions of weights once and
//! allocates none of their size.

use nalgebra::DMatrix;
use rand::RngExt;

use super::{Batch, Dbn, Feed, Labelled, Layer, Loss};
use crate::classes::{cross_entropy, softmax};

const CURVE_POINTS: usize = 12;
const MOMENTUM: f32 = 0.9;
const SQUARE_MOMENTUM: f32 = 0.999;

struct Adam {
    means: Vec<f32>,
    squares: Vec<f32>,
}

impl Adam {
    fn new(values: usize) -> Self {
        Self {
            means: vec![0.0; values],
            squares: vec![0.0; values],
        }
    }

    fn step(&mut self, values: &mut [f32], slopes: &[f32], rate: f32) {
        let moments = self.means.iter_mut().zip(&mut self.squares);
        for ((value, slope), (mean, square)) in values.iter_mut().zip(slopes).zip(moments) {
            // The small terms keep the moments of a silent unit from turning subnormal, which is slow.
            *mean = MOMENTUM * *mean + (1.0 - MOMENTUM) * slope + 1e-20;
            *square = SQUARE_MOMENTUM * *square + (1.0 - SQUARE_MOMENTUM) * (slope * slope + 1e-16);
            *value -= rate * *mean / square.sqrt();
        }
    }
}

struct Learner {
    gradient: DMatrix<f32>,
    weights: Adam,
    biases: Adam,
}

impl Learner {
    fn new(layer: &Layer) -> Self {
        Self {
            gradient: layer.weights.clone(),
            weights: Adam::new(layer.weights.len()),
            biases: Adam::new(layer.biases.len()),
        }
    }

    fn step(&mut self, layer: &mut Layer, input: &Batch, error: &Batch, rate: f32) {
        self.gradient.gemm(1.0, error, &input.transpose(), 0.0);
        self.weights
            .step(layer.weights.as_mut_slice(), self.gradient.as_slice(), rate);
        let slopes = error.column_sum();
        self.biases
            .step(layer.biases.as_mut_slice(), slopes.as_slice(), rate);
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

        let warmed = |momentum: f32| 1.0 - momentum.powi(batches as i32);
        let rate = recipe.tune_rate * warmed(SQUARE_MOMENTUM).sqrt() / warmed(MOMENTUM);
        for (depth, (learner, input)) in learners.iter_mut().zip(&inputs).enumerate().rev() {
            let layer = network.hidden.get_mut(depth).unwrap_or(&mut network.top);
            let gate = |error: f32, unit: f32| if unit > 0.0 { boost * error } else { 0.0 };
            let below = (depth > 0).then(|| layer.backward(&error).zip_map(input, gate));
            learner.step(layer, input, &error, rate);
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
