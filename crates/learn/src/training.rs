//! The loop that trains a candle network: Adam on shuffled minibatches, with early stopping.
//!
//! All chance comes from one seed, so the same data gives the same weights on one machine.

use candle_core::{Device, Tensor, Var};
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::adam::Adam;
use crate::{Failure, Plot, Progress};

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// The most passes over the examples.
    pub epochs: usize,
    pub batch: usize,
    /// It falls to a tenth over the last third of the epochs.
    pub learning_rate: f64,
    pub weight_decay: f64,
    /// Training stops after this many epochs without a lower held-out loss.
    pub patience: usize,
    pub seed: u64,
}

impl Default for Schedule {
    fn default() -> Self {
        Self {
            epochs: 60,
            batch: 32,
            learning_rate: 0.01,
            weight_decay: 0.0,
            patience: 10,
            seed: 0,
        }
    }
}

/// The loss after each epoch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Curve {
    pub training: Vec<f64>,
    /// Empty if nothing was held out.
    pub held_out: Vec<f64>,
}

impl Curve {
    pub fn plot(&self, title: &str) -> Plot {
        let by_epoch = |losses: &[f64]| (1..).map(f64::from).zip(losses.to_vec());
        let plot = Plot::new(title, "epoch", "loss").line("training", by_epoch(&self.training));
        match self.held_out.is_empty() {
            true => plot,
            false => plot.line("held out", by_epoch(&self.held_out)),
        }
    }
}

/// A variable of `f32`, drawn evenly from `-bound` to `bound`. candle's own draws take no seed.
pub(crate) fn uniform(
    shape: &[usize],
    bound: f32,
    rng: &mut ChaCha8Rng,
) -> candle_core::Result<Var> {
    let draws = (0..shape.iter().product()).map(|_| bound * rng.random_range(-1.0..1.0f32));
    Var::from_vec(draws.collect(), shape, &Device::Cpu)
}

impl Schedule {
    /// Lowers `loss`, which gives the mean loss of the examples at some places below `examples`.
    ///
    /// If `held_out` gives a loss, the variables are left as they were when it was lowest, which
    /// may be as they came.
    pub(crate) fn fit(
        &self,
        variables: &[Var],
        examples: usize,
        mut loss: impl FnMut(&[usize]) -> candle_core::Result<Tensor>,
        mut held_out: impl FnMut() -> candle_core::Result<Option<f64>>,
        work: &str,
        progress: &dyn Progress,
    ) -> Result<Curve, Failure> {
        if examples == 0 {
            return Err(format!("{work}: there are no examples to train on").into());
        }
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        // Initial weights may come from the same seed.
        rng.set_stream(1);
        let mut adam = Adam::new(variables, self.weight_decay);
        let mut order: Vec<usize> = (0..examples).collect();
        let mut curve = Curve::default();
        let mut best = held_out()?
            .map(|loss| Best::take(variables, loss, 0))
            .transpose()?;
        for epoch in 1..=self.epochs {
            progress.report(work, epoch - 1, self.epochs);
            order.shuffle(&mut rng);
            let mut total = 0.0;
            for batch in order.chunks(self.batch) {
                let loss = loss(batch)?;
                total += f64::from(loss.to_scalar::<f32>()?) * batch.len() as f64;
                adam.step(&loss.backward()?, self.rate_in(epoch))?;
            }
            if !total.is_finite() {
                return Err(format!(
                    "{work}: the loss is not finite; look for huge values in the data"
                )
                .into());
            }
            curve.training.push(total / examples as f64);
            if let (Some(best), Some(loss)) = (&mut best, held_out()?) {
                curve.held_out.push(loss);
                if loss < best.loss {
                    *best = Best::take(variables, loss, epoch)?;
                } else if epoch - best.epoch >= self.patience {
                    break;
                }
            }
        }
        for (variable, weights) in variables
            .iter()
            .zip(best.iter().flat_map(|best| &best.weights))
        {
            variable.set(weights)?;
        }
        progress.report(work, self.epochs, self.epochs);
        Ok(curve)
    }

    fn rate_in(&self, epoch: usize) -> f64 {
        let left = 1.0 - (epoch - 1) as f64 / self.epochs as f64;
        self.learning_rate * (3.0 * left).clamp(0.1, 1.0)
    }
}

struct Best {
    loss: f64,
    epoch: usize,
    weights: Vec<Tensor>,
}

impl Best {
    fn take(variables: &[Var], loss: f64, epoch: usize) -> Result<Self, Failure> {
        if loss.is_nan() {
            return Err("the held-out examples have values that are not finite".into());
        }
        let copies = variables.iter().map(|variable| variable.detach().copy());
        let weights = copies.collect::<candle_core::Result<_>>()?;
        Ok(Self {
            loss,
            epoch,
            weights,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn training_stops_early_and_goes_back_to_the_best_held_out_loss() {
        // Training pulls towards 10, and the held-out loss is lowest at 1.
        let x = [Var::new(0f32, &Device::Cpu).unwrap()];
        let value = || x[0].to_scalar::<f32>().map(f64::from);
        let schedule = Schedule {
            learning_rate: 0.1,
            patience: 3,
            ..Schedule::default()
        };
        let loss = |_: &[usize]| (x[0].as_tensor() - 10.0)?.sqr();
        let held_out = || Ok(Some((value()? - 1.0).abs()));
        let curve = schedule.fit(&x, 1, loss, held_out, "", &()).unwrap();
        assert_eq!(curve.held_out.len(), 13);
        assert!((value().unwrap() - 1.0).abs() < 0.05);
    }
}
