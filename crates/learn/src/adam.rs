//! Adam with decoupled weight decay, in one pass over each variable.
//!
//! candle's own makes a dozen temporary tensors a step, which costs more than the gradients do.

use std::cell::RefCell;

use candle_core::backprop::GradStore;
use candle_core::{CpuStorage, InplaceOp2, Layout, Result, Var, bail};

const MEAN_DECAY: f32 = 0.9;
const SQUARE_DECAY: f32 = 0.999;

pub(crate) struct Adam<'a> {
    variables: &'a [Var],
    moments: Vec<RefCell<Moments>>,
    weight_decay: f32,
    steps: i32,
}

/// What Adam remembers of one array of weights.
pub(crate) struct Moments {
    means: Vec<f32>,
    squares: Vec<f32>,
}

/// One step's factors, the same for every weight.
#[derive(Clone, Copy)]
pub(crate) struct Stride {
    shrink: f32,
    rate: f32,
}

struct Update<'a>(&'a RefCell<Moments>, Stride);

impl Stride {
    /// `step` counts from 1. The rate is corrected for the moments' having started at 0.
    pub fn new(step: i32, rate: f32, weight_decay: f32) -> Self {
        let warmed = |decay: f32| 1.0 - decay.powi(step);
        Self {
            shrink: 1.0 - rate * weight_decay,
            rate: rate * warmed(SQUARE_DECAY).sqrt() / warmed(MEAN_DECAY),
        }
    }
}

impl Moments {
    pub fn new(weights: usize) -> Self {
        Self {
            means: vec![0.0; weights],
            squares: vec![0.0; weights],
        }
    }

    pub fn step(&mut self, weights: &mut [f32], slopes: &[f32], stride: Stride) {
        let moments = self.means.iter_mut().zip(&mut self.squares);
        for ((weight, slope), (mean, square)) in weights.iter_mut().zip(slopes).zip(moments) {
            // The small terms keep the moments of a silent unit from turning subnormal, which is slow.
            *mean = MEAN_DECAY * *mean + (1.0 - MEAN_DECAY) * slope + 1e-20;
            *square = SQUARE_DECAY * *square + (1.0 - SQUARE_DECAY) * (slope * slope + 1e-16);
            *weight = stride.shrink * *weight - stride.rate * *mean / square.sqrt();
        }
    }
}

impl<'a> Adam<'a> {
    pub fn new(variables: &'a [Var], weight_decay: f64) -> Self {
        let zeros = |variable: &Var| RefCell::new(Moments::new(variable.elem_count()));
        Self {
            variables,
            moments: variables.iter().map(zeros).collect(),
            weight_decay: weight_decay as f32,
            steps: 0,
        }
    }

    pub fn step(&mut self, gradients: &GradStore, learning_rate: f64) -> Result<()> {
        self.steps += 1;
        let stride = Stride::new(self.steps, learning_rate as f32, self.weight_decay);
        for (variable, moments) in self.variables.iter().zip(&self.moments) {
            if let Some(gradient) = gradients.get(variable) {
                variable.inplace_op2(&gradient.contiguous()?, &Update(moments, stride))?;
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
        let Self(moments, stride) = self;
        moments
            .borrow_mut()
            .step(&mut weights[at.start_offset()..], slopes, *stride);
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
