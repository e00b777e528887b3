//! Adam with decoupled weight decay, in one pass over each variable.
//!
//! candle's own makes a dozen temporary tensors a step, which costs more than the gradients do.

use std::cell::RefCell;

use candle_core::backprop::GradStore;
use candle_core::{CpuStorage, InplaceOp2, Layout, Result, Var, bail};

const MEAN_DECAY: f32 = 0.9;
const SQUARE_DECAY: f32 = 0.999;
const EPSILON: f32 = 1e-8;

pub(crate) struct Adam<'a> {
    variables: &'a [Var],
    moments: Vec<RefCell<Moments>>,
    weight_decay: f32,
    steps: i32,
}

struct Moments {
    means: Vec<f32>,
    squares: Vec<f32>,
}

struct Update<'a> {
    moments: &'a RefCell<Moments>,
    shrink: f32,
    /// Each corrects its moment for having started at 0.
    mean_scale: f32,
    square_scale: f32,
}

impl<'a> Adam<'a> {
    pub fn new(variables: &'a [Var], weight_decay: f64) -> Self {
        let zeros = |variable: &Var| {
            RefCell::new(Moments {
                means: vec![0.0; variable.elem_count()],
                squares: vec![0.0; variable.elem_count()],
            })
        };
        Self {
            variables,
            moments: variables.iter().map(zeros).collect(),
            weight_decay: weight_decay as f32,
            steps: 0,
        }
    }

    pub fn step(&mut self, gradients: &GradStore, learning_rate: f64) -> Result<()> {
        self.steps += 1;
        let rate = learning_rate as f32;
        for (variable, moments) in self.variables.iter().zip(&self.moments) {
            let update = Update {
                moments,
                shrink: 1.0 - rate * self.weight_decay,
                mean_scale: rate / (1.0 - MEAN_DECAY.powi(self.steps)),
                square_scale: 1.0 / (1.0 - SQUARE_DECAY.powi(self.steps)),
            };
            if let Some(gradient) = gradients.get(variable) {
                variable.inplace_op2(&gradient.contiguous()?, &update)?;
            }
        }
        Ok(())
    }
}

impl InplaceOp2 for Update<'_> {
    fn name(&self) -> &'static str {
        "adam"
    }

    fn cpu_fwd(
        &self,
        weights: &mut CpuStorage,
        at: &Layout,
        slopes: &CpuStorage,
        from: &Layout,
    ) -> Result<()> {
        let CpuStorage::F32(weights) = weights else {
            bail!("only f32 variables are trained")
        };
        let slopes = &slopes.as_slice::<f32>()?[from.start_offset()..];
        let Moments { means, squares } = &mut *self.moments.borrow_mut();
        let weights = weights[at.start_offset()..].iter_mut().zip(slopes);
        for ((weight, slope), (mean, square)) in weights.zip(means.iter_mut().zip(squares)) {
            *mean += (1.0 - MEAN_DECAY) * (slope - *mean);
            *square += (1.0 - SQUARE_DECAY) * (slope * slope - *square);
            let step = self.mean_scale * *mean / ((self.square_scale * *square).sqrt() + EPSILON);
            *weight = self.shrink * *weight - step;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;
    use candle_nn::{AdamW, Optimizer, ParamsAdamW};

    use super::*;

    #[test]
    fn it_takes_the_steps_of_candles_own() {
        let start = || [Var::new(&[1f32, -2.0, 0.3], &Device::Cpu).unwrap()];
        let slopes = |[x]: &[Var; 1]| x.sin().unwrap().sum_all().unwrap().backward().unwrap();
        let (ours, theirs) = (start(), start());
        let mut fused = Adam::new(&ours, 0.1);
        let settings = ParamsAdamW {
            lr: 0.05,
            weight_decay: 0.1,
            ..ParamsAdamW::default()
        };
        let mut plain = AdamW::new(theirs.to_vec(), settings).unwrap();
        for _ in 0..30 {
            fused.step(&slopes(&ours), 0.05).unwrap();
            plain.step(&slopes(&theirs)).unwrap();
        }
        let [ours, theirs] = [&ours, &theirs].map(|[x]| x.to_vec1::<f32>().unwrap());
        assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < 1e-4));
    }
}
