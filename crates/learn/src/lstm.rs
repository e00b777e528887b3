//! One LSTM for every job: optional attention over the steps, the recurrence, and a dense head.
//!
//! Its ONNX file takes `sequences`, `[batch, steps, features]`, and gives `outputs`,
//! `[batch, outputs]`. Inputs and values to be predicted should be standardised.

use candle_core::{D, Device, Result, Tensor, Var};
use candle_nn::{loss, ops};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use crate::onnx::{Attribute, Graph};
use crate::recurrence::{last_output, values};
use crate::training::{Curve, Schedule, uniform};
use crate::{Failure, Progress};

/// Examples that are run at once outside training.
const BATCH: usize = 64;

/// No size is 0.
#[derive(Clone, Copy, Debug)]
pub struct Design {
    pub steps: usize,
    pub features: usize,
    /// Multiples of 16 are fastest.
    pub hidden: usize,
    /// Each step is first weighted by a softmax over the steps, computed from the whole sequence.
    pub attention: bool,
    /// The number of values, or of classes.
    pub outputs: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Examples<'a> {
    /// `[examples, steps, features]`, flat.
    pub sequences: &'a [f32],
    pub targets: Targets<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum Targets<'a> {
    /// `[examples, outputs]`, flat. The network starts out predicting 0, so with examples held out
    /// it is never worse on them than that.
    Values(&'a [f32]),
    /// One for each example. The network gives the probability of each class.
    Classes(&'a [usize]),
}

pub struct Lstm {
    design: Design,
    classifies: bool,
    attention: Option<Dense>,
    recurrence: Var,
    head: Dense,
    pub curve: Curve,
}

struct Dense {
    weights: Var,
    bias: Var,
}

impl Dense {
    fn new(inputs: usize, outputs: usize, bound: f32, rng: &mut ChaCha8Rng) -> Result<Self> {
        Ok(Self {
            weights: uniform(&[inputs, outputs], bound, rng)?,
            bias: uniform(&[outputs], 0.0, rng)?,
        })
    }

    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        x.matmul(&self.weights)?.broadcast_add(&self.bias)
    }
}

impl Lstm {
    /// With `held_out` examples it stops early, and keeps the weights that were best on them.
    pub fn train(
        design: Design,
        training: Examples<'_>,
        held_out: Option<Examples<'_>>,
        schedule: &Schedule,
        progress: &dyn Progress,
    ) -> std::result::Result<Self, Failure> {
        let classifies = matches!(training.targets, Targets::Classes(_));
        let mut lstm = Self::untrained(design, classifies, schedule.seed)?;
        let mut variables = vec![lstm.recurrence.clone()];
        for dense in lstm.attention.iter().chain([&lstm.head]) {
            variables.extend([dense.weights.clone(), dense.bias.clone()]);
        }
        let held_out = held_out.filter(|examples| !examples.sequences.is_empty());
        lstm.curve = schedule.fit(
            &variables,
            lstm.count(training),
            |places| lstm.loss(training, places),
            || {
                held_out
                    .map(|examples| lstm.mean_loss(examples))
                    .transpose()
            },
            "training the LSTM",
            progress,
        )?;
        Ok(lstm)
    }

    /// What its ONNX file gives, without the need for ONNX Runtime.
    pub fn predict(&self, sequences: &[f32]) -> std::result::Result<Vec<f32>, Failure> {
        let mut predicted = Vec::new();
        for batch in sequences.chunks(BATCH * self.sequence_length()) {
            let outputs = self.forward(batch.to_vec())?;
            predicted.extend(match self.classifies {
                true => values(&ops::softmax(&outputs, D::Minus1)?)?,
                false => values(&outputs)?,
            });
        }
        Ok(predicted)
    }

    pub fn to_onnx(&self) -> std::result::Result<Vec<u8>, Failure> {
        let Design {
            steps,
            features,
            hidden,
            outputs,
            ..
        } = self.design;
        let mut graph = Graph::default();
        let mut x = graph.input("sequences", &[steps, features]);
        if let Some(attention) = &self.attention {
            let flat = graph.reshape(&x, &[steps * features]);
            let flat_scale = graph.constant(&[], &[self.attention_scale() as f32]);
            let flat = graph.op("Mul", &[&flat, &flat_scale], &[]);
            let scores = graph.dense(
                &flat,
                &values(&attention.weights)?,
                &values(&attention.bias)?,
            );
            let shares = graph.softmax(&scores);
            let shares = graph.reshape(&shares, &[steps, 1]);
            let count = graph.constant(&[], &[steps as f32]);
            let weights = graph.op("Mul", &[&shares, &count], &[]);
            x = graph.op("Mul", &[&x, &weights], &[]);
        }
        let by_step = graph.op("Transpose", &[&x], &[("perm", Attribute::Ints(&[1, 0, 2]))]);
        let part = |start, rows| values(&self.recurrence.narrow(0, start, rows)?.t()?);
        let input = graph.constant(&[1, 4 * hidden, features], &part(0, features)?);
        let recurrent = graph.constant(&[1, 4 * hidden, hidden], &part(features, hidden)?);
        // ONNX adds a second bias to the first.
        let biases = [part(features + hidden, 1)?, vec![0.0; 4 * hidden]].concat();
        let biases = graph.constant(&[1, 8 * hidden], &biases);
        let size = [("hidden_size", Attribute::Int(hidden as i64))];
        let [_, last] =
            graph.op_with_outputs("LSTM", &[&by_step, &input, &recurrent, &biases], &size);
        let last = graph.reshape(&last, &[hidden]);
        let mut y = graph.dense(
            &last,
            &values(&self.head.weights)?,
            &values(&self.head.bias)?,
        );
        if self.classifies {
            y = graph.softmax(&y);
        }
        graph.output("outputs", &y, &[outputs]);
        Ok(graph.into_bytes())
    }

    fn untrained(design: Design, classifies: bool, seed: u64) -> Result<Self> {
        let Design {
            steps,
            features,
            hidden,
            outputs,
            ..
        } = design;
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let bound = |inputs: usize| (inputs as f32).sqrt().recip();
        // The forget gates start open, so that early steps are heard from the first epoch.
        let biases = (0..4 * hidden).map(|gate| f32::from(gate / hidden == 2));
        let parts = [
            uniform(&[features, 4 * hidden], bound(features.max(4)), rng)?.detach(),
            uniform(&[hidden, 4 * hidden], bound(hidden), rng)?.detach(),
            Tensor::from_iter(biases, &Device::Cpu)?.unsqueeze(0)?,
        ];
        let attention = design
            .attention
            .then(|| Dense::new(steps * features, steps, 0.0, rng));
        Ok(Self {
            design,
            classifies,
            attention: attention.transpose()?,
            recurrence: Var::from_tensor(&Tensor::cat(&parts, 0)?)?,
            head: Dense::new(hidden, outputs, f32::from(classifies) * bound(hidden), rng)?,
            curve: Curve::default(),
        })
    }

    fn sequence_length(&self) -> usize {
        self.design.steps * self.design.features
    }

    /// Keeps one step of Adam from swinging the softmax, however long the sequence.
    fn attention_scale(&self) -> f64 {
        (self.sequence_length() as f64).sqrt().recip()
    }

    fn count(&self, examples: Examples<'_>) -> usize {
        let count = match examples.targets {
            Targets::Values(values) => values.len() / self.design.outputs,
            Targets::Classes(classes) => classes.len(),
        };
        assert_eq!(examples.sequences.len(), count * self.sequence_length());
        count
    }

    fn forward(&self, sequences: Vec<f32>) -> Result<Tensor> {
        let Design {
            steps, features, ..
        } = self.design;
        let shape = (sequences.len() / self.sequence_length(), steps, features);
        let mut x = Tensor::from_vec(sequences, shape, &Device::Cpu)?;
        if let Some(attention) = &self.attention {
            let scores = attention.apply(&(x.flatten_from(1)? * self.attention_scale())?)?;
            // Even attention leaves the sequence as it is.
            let weights = (ops::softmax(&scores, D::Minus1)? * steps as f64)?;
            x = x.broadcast_mul(&weights.unsqueeze(2)?)?;
        }
        self.head.apply(&last_output(&x, &self.recurrence)?)
    }

    fn loss(&self, examples: Examples<'_>, places: &[usize]) -> Result<Tensor> {
        let outputs = self.forward(gather(examples.sequences, self.sequence_length(), places))?;
        match examples.targets {
            Targets::Values(all) => {
                let targets = gather(all, self.design.outputs, places);
                loss::mse(
                    &outputs,
                    &Tensor::from_vec(targets, outputs.shape(), &Device::Cpu)?,
                )
            }
            Targets::Classes(all) => {
                let classes = places.iter().map(|place| all[*place] as u32);
                loss::cross_entropy(&outputs, &Tensor::from_iter(classes, &Device::Cpu)?)
            }
        }
    }

    fn mean_loss(&self, examples: Examples<'_>) -> Result<f64> {
        let places: Vec<usize> = (0..self.count(examples)).collect();
        let mut total = 0.0;
        for batch in places.chunks(BATCH) {
            total +=
                f64::from(self.loss(examples, batch)?.to_scalar::<f32>()?) * batch.len() as f64;
        }
        Ok(total / places.len() as f64)
    }
}

fn gather(rows: &[f32], width: usize, places: &[usize]) -> Vec<f32> {
    let rows: Vec<&[f32]> = places
        .iter()
        .map(|place| &rows[place * width..][..width])
        .collect();
    rows.concat()
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use takt_model::{Network, runtime};

    use super::*;

    const DESIGN: Design = Design {
        steps: 8,
        features: 2,
        hidden: 16,
        attention: false,
        outputs: 2,
    };

    fn sequences(seed: u64) -> Vec<f32> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        (0..1500 * 16)
            .map(|_| rng.random_range(-1.5..1.5))
            .collect()
    }

    /// Both need memory: an early value, and a sum across steps.
    fn recalled(sequences: &[f32]) -> Vec<f32> {
        sequences
            .chunks(16)
            .flat_map(|x| [x[4], (x[9] + x[15]) / 2.0])
            .collect()
    }

    fn trained(attention: bool, targets: Targets<'_>, seed: u64) -> Lstm {
        let examples = Examples {
            sequences: &sequences(1),
            targets,
        };
        let schedule = Schedule {
            epochs: 25,
            learning_rate: 0.02,
            seed,
            ..Schedule::default()
        };
        Lstm::train(
            Design {
                attention,
                ..DESIGN
            },
            examples,
            None,
            &schedule,
            &(),
        )
        .unwrap()
    }

    /// The runtime's outputs for new sequences, once they are seen to be the trainer's.
    fn run_in_both(lstm: &Lstm) -> Vec<f32> {
        runtime::allow_download();
        let network = Network::load(&lstm.to_onnx().unwrap()).unwrap();
        let (run, own) = (
            network.run(&sequences(2)).unwrap(),
            lstm.predict(&sequences(2)).unwrap(),
        );
        assert_eq!(run.len(), own.len());
        assert!(run.iter().zip(own).all(|(a, b)| (a - b).abs() < 1e-3));
        run
    }

    #[test]
    fn it_learns_values_and_the_runtime_agrees_with_the_trainer() {
        for attention in [false, true] {
            let lstm = trained(attention, Targets::Values(&recalled(&sequences(1))), 0);
            let errors = run_in_both(&lstm).into_iter().zip(recalled(&sequences(2)));
            let squared = errors.map(|(a, b)| (a - b).powi(2)).sum::<f32>() / 3000.0;
            assert!(squared < 0.03, "{squared} with attention {attention}");
        }
    }

    #[test]
    fn it_learns_classes_and_the_runtime_agrees_with_the_trainer() {
        let classes = |seed| -> Vec<usize> {
            sequences(seed)
                .chunks(16)
                .map(|x| usize::from(x[12] > x[15]))
                .collect()
        };
        let chances = run_in_both(&trained(false, Targets::Classes(&classes(1)), 0));
        let right = chances
            .chunks(2)
            .zip(classes(2))
            .filter(|(chances, class)| chances[*class] > 0.5);
        assert!(right.count() >= 1400);
    }

    #[test]
    fn the_seed_alone_decides_the_weights() {
        let targets = recalled(&sequences(1));
        let onnx = |seed| {
            trained(true, Targets::Values(&targets), seed)
                .to_onnx()
                .unwrap()
        };
        let first = onnx(1);
        assert!(first == onnx(1) && first != onnx(2));
    }
}
