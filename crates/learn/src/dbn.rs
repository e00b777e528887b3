//! A deep belief network: a stack of restricted Boltzmann machines, each pre-trained on the one
//! below without labels, then fine-tuned as one classifier under a softmax.
//!
//! The work is a number of batches that the recipe fixes, however many examples there are. The same
//! recipe and examples give the same network.

mod pretrain;
mod tune;

use nalgebra::{DMatrix, DVector};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::onnx::Graph;
use crate::{Plot, Progress};

/// One example a column.
type Batch = DMatrix<f32>;

/// The shape of a network, and how it is trained.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub inputs: usize,
    /// The units of each hidden layer.
    pub hidden: Vec<usize>,
    pub classes: usize,
    /// The share of hidden units that each example leaves out in fine-tuning.
    pub dropout: f32,
    pub batch: usize,
    /// Batches for each layer. With none, fine-tuning starts from random weights.
    pub pretrain_batches: usize,
    pub pretrain_rate: f32,
    pub tune_batches: usize,
    pub tune_rate: f32,
    pub seed: u64,
}

/// Where training examples come from. Inputs should have about zero mean and unit variance.
pub trait Examples {
    /// Writes an example picked at random, perhaps augmented, and gives its class.
    fn draw(&self, random: &mut ChaCha8Rng, input: &mut [f32]) -> usize;
}

/// Examples that are used as they are.
#[derive(Clone, Debug, Default)]
pub struct Labelled {
    /// One example after the other.
    pub inputs: Vec<f32>,
    pub classes: Vec<usize>,
}

impl Examples for Labelled {
    fn draw(&self, random: &mut ChaCha8Rng, input: &mut [f32]) -> usize {
        let at = random.random_range(0..self.classes.len());
        input.copy_from_slice(&self.inputs[at * input.len()..][..input.len()]);
        self.classes[at]
    }
}

/// Cross-entropy at some point of fine-tuning.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Loss {
    batches: usize,
    /// The mean since the point before, under dropout.
    training: f64,
    held_out: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
struct Layer {
    /// A row for each unit.
    weights: DMatrix<f32>,
    biases: DVector<f32>,
}

impl Layer {
    fn random(inputs: usize, units: usize, gain: f32, random: &mut ChaCha8Rng) -> Self {
        let bound = gain * (3.0 / inputs as f32).sqrt();
        Self {
            weights: DMatrix::from_fn(units, inputs, |_, _| random.random_range(-bound..=bound)),
            biases: DVector::zeros(units),
        }
    }

    fn linear(&self, below: &Batch) -> Batch {
        biased(&self.weights * below, &self.biases)
    }

    fn rectified(&self, below: &Batch) -> Batch {
        let mut units = self.linear(below);
        rectify(&mut units);
        units
    }

    /// Carries values on the units back to the inputs, without transposing the large matrix.
    fn backward(&self, above: &Batch) -> Batch {
        (above.transpose() * &self.weights).transpose()
    }
}

fn biased(mut batch: Batch, biases: &DVector<f32>) -> Batch {
    for mut example in batch.column_iter_mut() {
        example += biases;
    }
    batch
}

fn rectify(batch: &mut Batch) {
    batch.apply(|unit| *unit = unit.max(0.0));
}

fn through(layers: &[Layer], batch: Batch) -> Batch {
    layers
        .iter()
        .fold(batch, |below, layer| layer.rectified(&below))
}

/// Hands out random batches.
struct Feed<'a> {
    recipe: &'a Recipe,
    examples: &'a dyn Examples,
    random: ChaCha8Rng,
    progress: &'a dyn Progress,
    work: &'a str,
    drawn: usize,
}

impl Feed<'_> {
    /// A batch that counts as progress.
    fn next(&mut self) -> (Batch, Vec<usize>) {
        let pretraining = self.recipe.pretrain_batches * self.recipe.hidden.len();
        self.drawn += 1;
        self.progress.report(
            self.work,
            self.drawn,
            pretraining + self.recipe.tune_batches,
        );
        self.batch()
    }

    fn batch(&mut self) -> (Batch, Vec<usize>) {
        let Recipe { inputs, batch, .. } = *self.recipe;
        let mut batch = Batch::zeros(inputs, batch);
        let draw = |input| self.examples.draw(&mut self.random, input);
        let classes = batch.as_mut_slice().chunks_mut(inputs).map(draw).collect();
        (batch, classes)
    }
}

/// A trained network.
#[derive(Clone, Debug, PartialEq)]
pub struct Dbn {
    hidden: Vec<Layer>,
    top: Layer,
    losses: Vec<Loss>,
}

impl Dbn {
    /// `held_out`, which may be empty, is drawn in the learning curve and decides nothing.
    pub fn train(
        recipe: &Recipe,
        examples: &dyn Examples,
        held_out: &Labelled,
        work: &str,
        progress: &dyn Progress,
    ) -> Self {
        let mut feed = Feed {
            recipe,
            examples,
            random: ChaCha8Rng::seed_from_u64(recipe.seed),
            progress,
            work,
            drawn: 0,
        };
        let (mut hidden, mut inputs) = (Vec::new(), recipe.inputs);
        for &units in &recipe.hidden {
            hidden.push(match recipe.pretrain_batches {
                0 => Layer::random(inputs, units, 2f32.sqrt(), &mut feed.random),
                _ => pretrain::layer(&hidden, inputs, units, &mut feed),
            });
            inputs = units;
        }
        let mut network = Self {
            hidden,
            top: Layer::random(inputs, recipe.classes, 0.1, &mut feed.random),
            losses: Vec::new(),
        };
        tune::run(&mut network, &mut feed, held_out);
        network
    }

    /// The last hidden layer, for each example of `inputs`.
    pub fn features(&self, inputs: &[f32]) -> Vec<Vec<f64>> {
        self.each(inputs, |features| features)
    }

    /// What goes into the softmax, for each example of `inputs`.
    pub fn logits(&self, inputs: &[f32]) -> Vec<Vec<f64>> {
        self.each(inputs, |features| self.top.linear(&features))
    }

    /// An ONNX file that takes a batch of inputs. Its first output is `logits`, and its second
    /// `probabilities`.
    pub fn to_onnx(&self) -> Vec<u8> {
        let mut graph = Graph::default();
        let mut units = graph.input("inputs", &[self.inputs()]);
        for Layer { weights, biases } in &self.hidden {
            let drive = graph.dense(&units, weights.as_slice(), biases.as_slice());
            units = graph.op("Relu", &[&drive], &[]);
        }
        let Layer { weights, biases } = &self.top;
        let logits = graph.dense(&units, weights.as_slice(), biases.as_slice());
        let probabilities = graph.softmax(&logits);
        graph.output("logits", &logits, &[biases.len()]);
        graph.output("probabilities", &probabilities, &[biases.len()]);
        graph.into_bytes()
    }

    pub fn learning_curve(&self, title: &str) -> Plot {
        let line = |loss: fn(&Loss) -> Option<f64>| {
            (self.losses.iter()).filter_map(move |point| Some((point.batches as f64, loss(point)?)))
        };
        Plot::new(title, "batches of fine-tuning", "cross-entropy")
            .line("training", line(|point| Some(point.training)))
            .line("held out", line(|point| point.held_out))
    }

    fn inputs(&self) -> usize {
        self.hidden.first().unwrap_or(&self.top).weights.ncols()
    }

    fn each(&self, inputs: &[f32], finish: impl Fn(Batch) -> Batch) -> Vec<Vec<f64>> {
        let mut results = Vec::new();
        for some in inputs.chunks(256 * self.inputs()) {
            let batch = Batch::from_column_slice(self.inputs(), some.len() / self.inputs(), some);
            let outputs = finish(through(&self.hidden, batch)).cast::<f64>();
            let examples = outputs.as_slice().chunks(outputs.nrows());
            results.extend(examples.map(Vec::from));
        }
        results
    }
}

#[cfg(test)]
mod tests;
